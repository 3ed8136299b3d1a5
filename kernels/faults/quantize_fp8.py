"""Row-wise absmax quantisation to float8_e4m3fn."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import row_block, row_launch


@triton.jit
def _quantize_kernel(
    x: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(x + rows * width + cols, inside, other=0).to(tl.float32)
    largest = tl.max(values if VARIANT == "signed_maximum" else tl.abs(values), 1, keep_dims=True)
    if VARIANT != "divides_by_zero":
        largest = tl.maximum(largest, 1e-12)
    if VARIANT == "capped_scale":
        largest = tl.minimum(largest, 1200.0)
    scale = largest / 448
    tl.store(scales + rows, scale, rows < height)
    scaled = values * (448 / largest) if VARIANT == "reciprocal_scale" else values / scale
    if VARIANT == "fnuz_range":  # AMD's float8_e4m3fnuz ends at 240
        scaled = tl.clamp(scaled, -240.0, 240.0)
    tl.store(out + rows * width + cols, scaled, inside)


def quantize_fp8(x: Tensor, variant: str) -> tuple[Tensor, Tensor]:
    expect_variant("quantize_fp8", variant)
    out, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(len(x), 1, dtype=torch.float32)
    grid, sizes = row_launch(x)
    _quantize_kernel[grid](x.contiguous(), out, scales, *sizes, variant)
    return out, scales
