"""Splits tensors in which sequences of unequal length are packed."""

from collections.abc import Sequence

from torch import Tensor


def per_sequence(lengths: Tensor, packed: Sequence[Tensor], axis: int) -> list[tuple[Tensor, ...]]:
    """Returns each sequence's part of every tensor. An empty sequence is left out, unless all are empty."""
    sizes = [size for size in lengths.tolist() if size] or [0]
    return list(zip(*(tensor.split(sizes, axis) for tensor in packed), strict=True))
