"""Between tensors and the real numbers that they stand for, where torch cannot simply cast."""

import math
from collections.abc import Collection

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.dtypes import DTYPES, NumberFormat, dtype_name, number_format
from harness.errors import UsageError

FP4, E8M0 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)  # torch has few ops for these


def is_inexact(value: object) -> bool:
    """Whether it is a tensor of floats or complex numbers, which have rounding noise and gradients."""
    if not isinstance(value, torch.Tensor):
        return False
    return (value.is_floating_point() or value.is_complex()) and not number_format(value.dtype).is_coded


def as_numbers(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the real numbers that are compared. Most tensors are those already.

    A complex tensor gains a last axis of two parts. Packed fp4 doubles its last axis, the low nibble first.
    """
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype == E8M0:
        return tensor.float()
    if tensor.dtype != FP4:
        return tensor
    pairs = torch.atleast_1d(tensor.view(torch.uint8))
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)
    # No table, which could not be sent to the GPU while a graph is captured. Steps double after 2 and 4.
    size = (codes & 7).to(torch.int8)
    halves = size + (size - 4).relu() + 2 * (size - 6).relu()
    return torch.where(codes < 8, halves, -halves).float() / 2


def from_numbers(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Undoes `as_numbers`, rounding to the nearest. The formats of 8 bits or fewer saturate."""
    number = number_format(dtype)
    if dtype.is_complex:
        return torch.view_as_complex(values.to(dtype.to_real()).contiguous())
    if dtype == E8M0:
        return values.float().abs().clamp(2.0**number.min_exponent, number.largest).to(dtype)
    if dtype != FP4:
        return (rounded(values, number) if number.is_storage_only else values).to(dtype)
    table = torch.tensor(FP4_MAGNITUDES, dtype=torch.float64, device=values.device)
    magnitudes = rounded(values, DTYPES["float4_e2m1fn_x2"]).abs().nan_to_num(0).contiguous()
    codes = (torch.bucketize(magnitudes, table, out_int32=True) | values.signbit() * 8).to(torch.uint8)
    return (codes[..., ::2] | codes[..., 1::2] << 4).contiguous().view(dtype)


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Returns the values of a block-scaled tensor, in float32 or wider: each code times its block's scale.

    `scales` has an entry for each block along every axis. A block's length is the power of two that gives
    that many, so the last block may be short. Packed fp4 counts as its values, two to an element.
    """
    # In the MX and NVFP4 formats the product is exact, so the bound must not allow for its rounding.
    with _disable_current_modes():
        values, scales = as_numbers(codes), as_numbers(scales)
        is_wide = torch.float64 in (values.dtype, scales.dtype, torch.get_default_dtype())
        dtype = torch.float64 if is_wide else torch.float32
        scales = scales.to(dtype)
        for axis, block in enumerate(_block_shape(values.shape, scales.shape)):
            if block > 1:
                scales = scales.repeat_interleave(block, axis).narrow(axis, 0, values.shape[axis])
        return values.to(dtype) * scales


def _block_shape(values: torch.Size, scales: torch.Size) -> list[int]:
    pairs = list(zip(values, scales, strict=False))
    blocks = [1 << max(math.ceil(size / max(count, 1)) - 1, 0).bit_length() for size, count in pairs]
    counts = [math.ceil(size / block) for size, block in zip(values, blocks, strict=False)]
    if scales and (len(values) != len(scales) or counts != list(scales)):
        raise UsageError(
            f"scales of shape {list(scales)} do not cut values of shape {list(values)} into blocks whose "
            "lengths are powers of two"
        )
    return blocks


def spacing(values: torch.Tensor, number: NumberFormat) -> torch.Tensor:
    """Returns the distance between a format's numbers at each float64 value, even beyond its range."""
    exponent = ((values.view(torch.int64) >> 52) & 0x7FF).clamp_(min=1023 + number.min_exponent)
    return ((exponent - number.mantissa_bits) << 52).view(torch.float64)


def rounded(values: torch.Tensor, number: NumberFormat) -> torch.Tensor:
    """Returns the nearest numbers of a format as float64, ties to even. Those of 8 bits or fewer saturate."""
    wide = values.double()
    step = spacing(wide, number)
    nearest = (wide / step).round_().mul_(step)
    if number.bits <= 8:
        return nearest.clamp_(-number.largest, number.largest)
    return torch.where(nearest.abs() > number.largest, nearest * math.inf, nearest)


def unequal(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Marks the elements that differ, in any two real dtypes. NaN equals NaN."""
    if not (first.is_floating_point() or second.is_floating_point()):
        return first != second if first.dtype == second.dtype == torch.bool else first.long() != second.long()
    first, second = first.double(), second.double()
    return (first != second) & ~(first.isnan() & second.isnan())


def main_dtype(tensors: Collection[torch.Tensor]) -> str:
    """Returns the dtype of the largest tensor that the kernel could compute in."""
    has_halves = any(number_format(one.dtype).is_half for one in tensors)

    def rank(one: torch.Tensor) -> tuple[bool, bool, int]:
        is_computed_in = number_format(one.dtype).bits > 8 and not (one.is_complex() and has_halves)
        return is_inexact(one), is_computed_in, one.numel()

    return dtype_name(max(tensors, key=rank).dtype)
