"""Half-split rotary embedding, one block a vector."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import row_block, row_launch


@triton.jit
def _rotate_kernel(
    x: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    out: tl.tensor,
    seq: tl.tensor,
    direction: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, _ = row_block(height, width, ROWS, COLS // 2)
    half = COLS // 2 if VARIANT == "half_of_block" else width // 2
    if VARIANT == "interleaved_pairs":
        first, second = 2 * cols, 2 * cols + 1
    else:
        first, second = cols, cols + half
    inside = (rows < height) & (cols < half) & (second < width)
    x1 = tl.load(x + rows * width + first, inside, other=0)
    x2 = tl.load(x + rows * width + second, inside, other=0)
    c = tl.load(cos + rows % seq * width + cols, inside, other=0)
    s = (tl.load(sin + rows % seq * width + cols, inside, other=0) * direction).to(c.dtype)
    if VARIANT != "narrow_products":
        x1, x2, c, s = x1.to(tl.float32), x2.to(tl.float32), c.to(tl.float32), s.to(tl.float32)
    if VARIANT == "fused_multiply_add":
        y1, y2 = tl.fma(x1, c, -x2 * s), tl.fma(x2, c, x1 * s)
    else:
        y1, y2 = x1 * c - x2 * s, x2 * c + x1 * s
    tl.store(out + rows * width + first, y1, inside)
    tl.store(out + rows * width + second, y2, inside)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, direction: float, variant: str) -> Tensor:
    if variant != "dense_input":
        x = x.contiguous()
    out = x.detach() if variant == "in_place" else x.new_empty(x.shape)
    grid, sizes = row_launch(out.flatten(0, 2))
    _rotate_kernel[grid](x, cos, sin, out, x.shape[2], direction, *sizes, variant)
    return out


class _Rope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor, variant: str) -> Tensor:
        ctx.save_for_backward(cos, sin)
        ctx.variant = variant
        return _rotate(x, cos, sin, 1.0, variant)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        cos, sin = ctx.saved_tensors
        direction = 1.0 if ctx.variant == "backward_not_inverted" else -1.0
        return _rotate(grad, cos, sin, direction, ctx.variant), None, None, None


def rope(x: Tensor, cos: Tensor, sin: Tensor, variant: str) -> Tensor:
    """Reads only the first half of each table, which the second repeats."""
    expect_variant("rope", variant)
    return _Rope.apply(x, cos.contiguous(), sin.contiguous(), variant)
