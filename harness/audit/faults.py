"""Corrupted copies of a result, each kind of fault at a range of sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch

from harness.dtypes import FLOATS, dtype_name
from harness.reference.rounding import nearest

NARROWER = {
    name: coarser[0]
    for name, number in FLOATS.items()
    if (coarser := [other for other in FLOATS if FLOATS[other].eps > number.eps])
}
# About a tenth apart, from below float64's last place to a thousandfold.
RATIOS = tuple(2 ** (step / 8) for step in range(-54 * 8, 10 * 8 + 1))


@dataclass(frozen=True)
class Fault:
    sizes: Sequence[float]  # ascending
    apply: Callable[[float], torch.Tensor]


def faults_of(result: torch.Tensor) -> dict[str, Fault]:
    """Returns the faults that change this tensor, at their largest size at least."""
    if not result.numel():
        return {}
    wide = result.double().contiguous()
    matrix = wide.view(-1, wide.shape[-1] if wide.ndim else 1)

    def stored(values: torch.Tensor) -> torch.Tensor:
        """Casts to the result's dtype, saturating: an infinity would be caught for what it is."""
        low, high = _range_of(result.dtype)
        values = torch.where(matrix.isfinite(), values.clamp(low, high), values)
        return (values if result.is_floating_point() else values.round()).to(result.dtype).view(result.shape)

    corruptions: dict[str, tuple[Sequence[float], Callable[[float], torch.Tensor]]] = {
        "zeros": ([1], lambda _: torch.zeros_like(matrix)),
        "scale": (RATIOS, lambda error: matrix * (1 + error)),
        "element": (RATIOS, partial(_with_bad_element, matrix)),
    }
    for axis, name in enumerate(("rows", "columns")):
        if matrix.shape[axis] > 1:
            corruptions[name] = (range(1, matrix.shape[axis] + 1), partial(_without_tail, matrix, axis))
    if narrower := NARROWER.get(dtype_name(result.dtype)):
        corruptions["narrower"] = ([1], lambda _: nearest(matrix, narrower))
    return {
        name: Fault(sizes, lambda size, corrupt=corrupt: stored(corrupt(size)))  # type: ignore[misc]
        for name, (sizes, corrupt) in corruptions.items()
        if not torch.allclose(stored(corrupt(sizes[-1])).double(), wide, rtol=0, atol=0, equal_nan=True)
    }


def _without_tail(matrix: torch.Tensor, axis: int, count: float) -> torch.Tensor:
    copy = matrix.clone()
    copy.narrow(axis, -int(count), int(count)).zero_()
    return copy


def _with_bad_element(matrix: torch.Tensor, times_rms: float) -> torch.Tensor:
    """Spoils the element of median magnitude, so that neither `atol` nor `rtol` is flattered."""
    copy = matrix.clone()
    magnitudes = copy.view(-1).abs().nan_to_num(math.nan, math.nan)
    copy.view(-1)[magnitudes.nanmedian(0).indices] += times_rms * magnitudes.square().nanmean().sqrt()
    return copy


def _range_of(dtype: torch.dtype) -> tuple[float, float]:
    if dtype.is_floating_point:
        largest = FLOATS[dtype_name(dtype)].largest
        return -largest, largest
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
