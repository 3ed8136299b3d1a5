"""References for the ops of the fault library that are not in the catalogue."""

from torch import Tensor


def gather_rows(table: Tensor, ids: Tensor) -> Tensor:
    return table[ids]
