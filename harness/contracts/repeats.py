"""Measures how runs of a kernel on the same inputs differ."""

from collections.abc import Mapping

import torch

from harness.codes import as_numbers
from harness.contracts.guards import POISONS
from harness.inputs.copies import all_equal, as_bits
from harness.measure.places import EVERYWHERE, describe_place
from harness.verdict.repeats import Difference

Returned = Mapping[str, torch.Tensor | None]


def repeats_exactly(first: Returned, second: Returned) -> bool:
    given = [{name: value for name, value in run.items() if value is not None} for run in (first, second)]
    return given[0].keys() == given[1].keys() and all_equal(
        (given[0][name], given[1][name]) for name in given[0]
    )


def differences(first: Returned, second: Returned, third: Returned) -> list[Difference]:
    runs = {name: (value, second.get(name), third.get(name)) for name, value in first.items()}
    return [_difference(name, *values) for name, values in runs.items() if not _same(*values[:2])]


def _difference(
    name: str, first: torch.Tensor | None, second: torch.Tensor | None, third: torch.Tensor | None
) -> Difference:
    if first is None or second is None or first.shape != second.shape or first.dtype != second.dtype:
        return Difference(name)
    differing = (as_bits(first) != as_bits(second)).contiguous()
    poisoned = _holds(as_bits(first), POISONS[0]) & _holds(as_bits(second), POISONS[1])
    one, other = as_numbers(first).double(), as_numbers(second).double()
    return Difference(
        name,
        elements=int(differing.count_nonzero()),
        unwritten=_describe_unwritten(differing & poisoned),
        follows_poison=bool((one.isnan() & ~other.isnan()).any()),
        settles=_same(second, third),
        is_slight=bool((one - other).norm() < 0.01 * other.norm()),
    )


def _describe_unwritten(mask: torch.Tensor) -> str:
    if (count := int(mask.count_nonzero())) <= 1:
        return f"element {mask.nonzero()[0].tolist()} was never written" if count else ""
    place = describe_place(mask)
    return f"{count} elements were never written {'' if place == EVERYWHERE else place}".rstrip()


def _holds(bits: torch.Tensor, poison: int) -> torch.Tensor:
    return bits == int.from_bytes(bytes([poison]) * bits.itemsize, "little", signed=bits.itemsize > 1)


def _same(first: torch.Tensor | None, second: torch.Tensor | None) -> bool:
    return first is second if first is None or second is None else all_equal([(first, second)])
