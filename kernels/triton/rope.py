"""Half-split rotary embedding. The backward pass is the same kernel with the rotation transposed."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import TILE_WARPS, expect_shape, load_tile, locate, store_tile, tile_grid, tile_shape


@triton.jit
def _load_halves(
    base: tl.tensor, strides: tl.tuple, rows: tl.tensor, cols: tl.tensor, height: tl.tensor, half: tl.tensor
) -> tl.tuple:
    first = load_tile(base, strides, rows, cols, height, half)
    second = load_tile(base, strides, rows, cols + half, height, 2 * half)
    return first.to(tl.float32), second.to(tl.float32)


@triton.jit
def _rotate_kernel(
    x: tl.tensor,
    x_strides: tl.tuple,
    cos: tl.tensor,
    cos_strides: tl.tuple,
    sin: tl.tensor,
    sin_strides: tl.tuple,
    out: tl.tensor,
    heads: tl.tensor,
    seq: tl.tensor,
    half: tl.tensor,
    TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    head, rows, cols = locate(seq, half, ROWS, COLS)
    x += head // heads * x_strides[0] + head % heads * x_strides[1]
    x1, x2 = _load_halves(x, x_strides, rows, cols, seq, half)
    cos1, cos2 = _load_halves(cos, cos_strides, rows, cols, seq, half)
    sin1, sin2 = _load_halves(sin, sin_strides, rows, cols, seq, half)
    if TRANSPOSED:
        sin1, sin2 = -sin2, -sin1
    out += head * seq * 2 * half
    store_tile(out, (2 * half, 1), rows, cols, seq, half, x1 * cos1 - x2 * sin1)
    store_tile(out + half, (2 * half, 1), rows, cols, seq, half, x2 * cos2 + x1 * sin2)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, transposed: bool) -> Tensor:
    batch, heads, seq, head_dim = x.shape
    half = head_dim // 2
    out, tile = x.new_empty(x.shape), tile_shape(half)
    _rotate_kernel[tile_grid(seq, half, tile, batch * heads)](
        x,
        x.stride(),
        cos,
        cos.stride(),
        sin,
        sin.stride(),
        out,
        heads,
        seq,
        half,
        transposed,
        *tile,
        num_warps=TILE_WARPS,
    )
    return out


class _Rope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.save_for_backward(cos, sin)
        return _rotate(x, cos, sin, transposed=False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.saved_tensors
        return _rotate(grad, cos, sin, transposed=True), None, None


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """x is (batch, heads, seq, head_dim) in any memory order; the tables are (seq, head_dim)."""
    if x.ndim != 4 or x.shape[3] % 2:
        raise ValueError(f"x has shape {tuple(x.shape)}, expected four axes of which the last is even")
    if cos.requires_grad or sin.requires_grad:
        raise ValueError("there is no gradient for cos and sin")
    expect_shape("cos", cos, *x.shape[2:])
    expect_shape("sin", sin, *x.shape[2:])
    return _Rope.apply(x, cos, sin)
