"""References for the block-scaled formats: MXFP8 and MXFP4, as in the OCP's MX specification, and NVFP4."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

import harness
from harness.codes import E8M0, FP4, dequantize
from harness.dtypes import number_format

MX_BLOCK, NVFP4_BLOCK = 32, 16
E8M0_BIAS, E8M0_NAN = 127, 255
FP4_LARGEST, E4M3_LARGEST = 6.0, 448.0


def quantize_mx(x: Tensor, code_dtype: torch.dtype, scale_rounding: str) -> tuple[Tensor, Tensor]:
    """Returns each code as its value, and the e8m0 scales. Nothing here rounds but the codes themselves."""
    number = number_format(code_dtype)
    top_fraction, top_exponent = math.frexp(number.largest)
    # A block whose largest magnitude has a fraction past this gets the next scale up.
    limits = {"floor": 1.0, "rceil": top_fraction, "even": 1 - number.eps / 4}
    if scale_rounding not in limits:
        raise harness.UsageError(f"`scale_rounding` is {scale_rounding!r}; choose from {', '.join(limits)}")
    largest = _largest_in_blocks(x, MX_BLOCK)
    fraction, exponent = torch.frexp(largest)
    exponent = exponent - top_exponent
    if scale_rounding != "floor":
        limit = limits[scale_rounding]
        exponent = exponent + (fraction >= limit if scale_rounding == "even" else fraction > limit)
    exponent = exponent.clamp(-E8M0_BIAS, E8M0_BIAS)

    def power_of_two(exponent: Tensor) -> Tensor:
        return torch.where(largest.isfinite(), exponent + E8M0_BIAS, E8M0_NAN).to(torch.uint8).view(E8M0)

    return harness.round_to(dequantize(x, power_of_two(-exponent)), code_dtype), power_of_two(exponent)


def quantize_nvfp4(
    x: Tensor, tensor_scale: Tensor | None = None, min_scale: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Returns each code and each block's scale as its value."""
    outer = x.new_ones((), dtype=torch.float32) if tensor_scale is None else tensor_scale
    largest = _largest_in_blocks(x, NVFP4_BLOCK)
    # By reciprocals, as kernels do, so that a quotient which is exactly a tie may fall either way.
    scales = (largest * (FP4_LARGEST * outer).reciprocal()).clamp(min_scale, E4M3_LARGEST)
    scales = torch.where(largest.isfinite(), harness.round_to(scales, torch.float8_e4m3fn), math.nan)
    reciprocals = torch.where(scales == 0, 0, (scales * outer).reciprocal())
    return harness.round_to(dequantize(x, reciprocals), FP4), scales


def matmul(
    a: Tensor,
    b: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    dtype: torch.dtype,
    alpha: Tensor | None = None,
) -> Tensor:
    product = dequantize(a, a_scales) @ dequantize(b, b_scales).T
    return (product if alpha is None else product * alpha).to(dtype)


def _largest_in_blocks(x: Tensor, block: int) -> Tensor:
    return F.pad(x.float().abs(), (0, -x.shape[-1] % block)).unflatten(-1, (-1, block)).amax(-1)
