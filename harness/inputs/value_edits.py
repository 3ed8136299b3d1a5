"""Changes that probes make to drawn values. Each is given a float32 or wider copy to change."""

import math
from collections.abc import Callable

import torch

from harness.case.changes import Edit, EditUpstream, EditValues
from harness.codes import WIDE_UNSIGNED, as_numbers
from harness.dtypes import number_format
from harness.inputs.copies import as_bits
from harness.inputs.draw import as_int64, narrow

SIGNED_REACH = 3.0  # times its largest value, that an input of one sign is spread to on either side


def _zero_rows(values: torch.Tensor, _: float) -> None:
    values.view(-1, values.shape[-1])[::2] = 0


def _full_rows(values: torch.Tensor, _: float) -> None:
    values.view(-1, values.shape[-1])[::2] = 1


def _ascending(values: torch.Tensor, _: float) -> None:
    values.copy_(values.sort().values)


def _around(values: torch.Tensor, threshold: float) -> None:
    """Puts each value within an eighth of the threshold or of its negative, on either side."""
    nearness = values.mul(7).sin_().div_(8).add_(1)
    values.copy_(nearness.mul_(threshold).copysign(values))


def _spikes(values: torch.Tensor, factor: float) -> None:
    rows = values.view(-1, values.shape[-1])
    row = torch.arange(len(rows), device=values.device)
    rows[row, (row * 7 + 3) % rows.shape[1]] *= factor


def _masked_start(values: torch.Tensor, share: float) -> None:
    values[..., : int(values.shape[-1] * share)] = -math.inf


def _repeat(values: torch.Tensor, distinct: float) -> None:
    flat = values.view(-1)
    flat.copy_(flat[torch.arange(len(flat), device=values.device) % int(distinct)])


def _both_signs(values: torch.Tensor, reach: float) -> None:
    """Spreads values of one sign around zero. Zeros stay and equal values stay equal, as in a triangle."""
    top = values.abs().max()
    values.copy_(values.abs().mul(2).sub_(top).mul_(reach).where(values != 0, 0))


def _redraw(values: torch.Tensor, seed: float) -> None:
    """Moves each value by up to a half, so that ones stay positive."""
    noise = torch.rand(values.shape, generator=torch.Generator().manual_seed(int(seed)), device="cpu")
    values.add_(noise.to(values.device) - 0.5)


EDITS: dict[Edit, Callable[[torch.Tensor, float], object]] = {
    "scale": torch.Tensor.mul_,
    "shift": torch.Tensor.add_,
    "around": _around,
    "zero-rows": _zero_rows,
    "full-rows": _full_rows,
    "spikes": _spikes,
    "masked-start": _masked_start,
    "repeat": _repeat,
    "ascending": _ascending,
    "both-signs": _both_signs,
    "redraw": _redraw,
}


def apply_edit(values: torch.Tensor, change: EditValues | EditUpstream) -> torch.Tensor:
    if values.numel() == 0:
        return values
    numbers, amount = values if values.is_complex() else as_numbers(values), change.amount
    is_narrow = numbers.is_floating_point() and not number_format(numbers.dtype).is_wide
    working = torch.float32 if is_narrow else numbers.dtype
    if working in WIDE_UNSIGNED:
        working, amount = torch.int64, as_int64(int(amount))
    copy = numbers.to(working, copy=True, memory_format=torch.contiguous_format)
    EDITS[change.edit](torch.atleast_1d(copy), amount)
    return narrow(copy, values.dtype).view(values.shape)


def resized(sample: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """A given tensor at another shape: cropped, or repeated in a shuffled order along each longer axis."""
    for axis, size in enumerate(shape):
        have = sample.shape[axis]
        if size != have:
            generator = torch.Generator().manual_seed(axis)
            extra = torch.randint(max(have, 1), (max(size - have, 0),), generator=generator)
            picked = torch.cat([torch.arange(min(size, have)), extra])
            bits = sample if sample.is_complex() else as_bits(sample)  # torch cannot index every dtype
            sample = bits.index_select(axis, picked.to(sample.device)).view(sample.dtype)
    return sample


def has_one_sign_by_chance(values: torch.Tensor) -> bool:
    """Whether it is a float with no negative value that is neither labels, a constant nor probabilities."""
    if not number_format(values.dtype).is_arithmetic or values.numel() < 2 or values.is_complex():
        return False
    wide = values.detach().double()
    low, high = wide.aminmax()
    if not 0 <= low < high < math.inf or wide.equal(wide.round()):
        return False
    sums = (wide.sum(axis) for axis in range(wide.ndim))
    return not any(((each - 1).abs() < 4 * number_format(values.dtype).eps + 1e-5).all() for each in sums)


def looks_like_rand(values: torch.Tensor) -> bool:
    """Whether it may have come from `torch.rand`, which says nothing of the op's domain."""
    return has_one_sign_by_chance(values) and bool(values.min() < 0.25 and 0.75 < values.max() <= 1)
