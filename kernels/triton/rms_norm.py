"""RMSNorm of any width, with gradients of x and weight. No atomics, so runs repeat bit for bit."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import (
    TILE_WARPS,
    as_rows,
    expect_one_float_dtype,
    expect_shape,
    load_tile,
    span,
    store_tile,
    tile_shape,
)


@triton.jit
def _load_gain(
    weight: tl.tensor, stride: tl.tensor, cols: tl.tensor, width: tl.tensor, GEMMA: tl.constexpr
) -> tl.tensor:
    gain = tl.load(weight + cols * stride, cols < width, other=0).to(tl.float32)[None, :]
    return gain + 1 if GEMMA else gain


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    x_strides: tl.tuple,
    weight: tl.tensor,
    weight_stride: tl.tensor,
    out: tl.tensor,
    inverse_rms: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    GEMMA: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)
    squares = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, width, COLS):
        values = load_tile(x, x_strides, rows, span(start, COLS), height, width).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares, 1) / width + eps)
    tl.store(inverse_rms + rows, scale, rows < height)

    for start in range(0, width, COLS):
        cols = span(start, COLS)
        values = load_tile(x, x_strides, rows, cols, height, width)
        normed = (values.to(tl.float32) * scale[:, None]).to(values.dtype)
        gain = _load_gain(weight, weight_stride, cols, width, GEMMA)
        store_tile(out, (width, 1), rows, cols, height, width, normed.to(tl.float32) * gain)


@triton.jit
def _grad_x_kernel(
    grad: tl.tensor,
    grad_strides: tl.tuple,
    x: tl.tensor,
    x_strides: tl.tuple,
    weight: tl.tensor,
    weight_stride: tl.tensor,
    inverse_rms: tl.tensor,
    grad_x: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    GEMMA: tl.constexpr,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)
    scale = tl.load(inverse_rms + rows, rows < height, other=0)[:, None]
    products = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, width, COLS):
        cols = span(start, COLS)
        gain = _load_gain(weight, weight_stride, cols, width, GEMMA)
        normed = load_tile(x, x_strides, rows, cols, height, width) * scale
        products += load_tile(grad, grad_strides, rows, cols, height, width) * gain * normed
    # Scaling a row changes nothing, so the gradient loses its component along the row.
    along = tl.sum(products, 1)[:, None] / width

    for start in range(0, width, COLS):
        cols = span(start, COLS)
        gain = _load_gain(weight, weight_stride, cols, width, GEMMA)
        normed = load_tile(x, x_strides, rows, cols, height, width) * scale
        across = load_tile(grad, grad_strides, rows, cols, height, width) * gain - normed * along
        store_tile(grad_x, (width, 1), rows, cols, height, width, across * scale)


@triton.jit
def _grad_weight_kernel(
    grad: tl.tensor,
    grad_strides: tl.tuple,
    x: tl.tensor,
    x_strides: tl.tuple,
    inverse_rms: tl.tensor,
    grad_weight: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    cols = span(tl.program_id(0).to(tl.int64) * COLS, COLS)
    total = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, height, ROWS):
        rows = span(start, ROWS)
        scale = tl.load(inverse_rms + rows, rows < height, other=0)[:, None]
        normed = load_tile(x, x_strides, rows, cols, height, width) * scale
        total += load_tile(grad, grad_strides, rows, cols, height, width) * normed
    tl.store(grad_weight + cols, tl.sum(total, 0), cols < width)


def _forward(x: Tensor, weight: Tensor, eps: float, gemma: bool) -> tuple[Tensor, Tensor]:
    height, width = x.shape
    out, inverse_rms = x.new_empty(x.shape), x.new_empty(height, dtype=torch.float32)
    tile = tile_shape(width)
    _forward_kernel[(triton.cdiv(height, tile[0]),)](
        x,
        x.stride(),
        weight,
        weight.stride(0),
        out,
        inverse_rms,
        height,
        width,
        eps,
        gemma,
        *tile,
        num_warps=TILE_WARPS,
    )
    return out, inverse_rms


def _grad_x(grad: Tensor, x: Tensor, weight: Tensor, inverse_rms: Tensor, gemma: bool) -> Tensor:
    grad_x, tile = x.new_empty(x.shape), tile_shape(x.shape[1])
    _grad_x_kernel[(triton.cdiv(x.shape[0], tile[0]),)](
        grad,
        grad.stride(),
        x,
        x.stride(),
        weight,
        *weight.stride(),
        inverse_rms,
        grad_x,
        *x.shape,
        gemma,
        *tile,
        num_warps=TILE_WARPS,
    )
    return grad_x


def _grad_weight(grad: Tensor, x: Tensor, inverse_rms: Tensor) -> Tensor:
    grad_weight, tile = x.new_empty(x.shape[1]), tile_shape(x.shape[1])
    _grad_weight_kernel[(triton.cdiv(x.shape[1], tile[1]),)](
        grad, grad.stride(), x, x.stride(), inverse_rms, grad_weight, *x.shape, *tile, num_warps=TILE_WARPS
    )
    return grad_weight


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float, gemma: bool) -> Tensor:
        out, inverse_rms = _forward(x, weight, eps, gemma)
        ctx.save_for_backward(x, weight, inverse_rms)
        ctx.gemma = gemma
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, inverse_rms = ctx.saved_tensors
        grad_x = _grad_x(grad, x, weight, inverse_rms, ctx.gemma) if ctx.needs_input_grad[0] else None
        grad_weight = _grad_weight(grad, x, inverse_rms) if ctx.needs_input_grad[1] else None
        return grad_x, grad_weight, None, None


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5, gemma: bool = False) -> Tensor:
    rows = as_rows(x)
    expect_shape("weight", weight, rows.shape[1])
    expect_one_float_dtype(x=x, weight=weight)
    return _RMSNorm.apply(rows, weight, float(eps), gemma).view(x.shape)
