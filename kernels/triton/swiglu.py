"""silu(gate) * up. The activation, and grad * up, are rounded to the inputs' dtype as eager rounds them."""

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
    locate,
    store_tile,
    tile_grid,
    tile_shape,
)


@triton.jit
def _rounded(values: tl.tensor, like: tl.tensor) -> tl.tensor:
    return values.to(like.dtype.element_ty).to(tl.float32)


@triton.jit
def _forward_kernel(
    gate: tl.tensor,
    gate_strides: tl.tuple,
    up: tl.tensor,
    up_strides: tl.tuple,
    out: tl.tensor,
    out_strides: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    _, rows, cols = locate(height, width, ROWS, COLS)
    g = load_tile(gate, gate_strides, rows, cols, height, width).to(tl.float32)
    u = load_tile(up, up_strides, rows, cols, height, width).to(tl.float32)
    store_tile(out, out_strides, rows, cols, height, width, _rounded(g * tl.sigmoid(g), gate) * u)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    grad_strides: tl.tuple,
    gate: tl.tensor,
    gate_strides: tl.tuple,
    up: tl.tensor,
    up_strides: tl.tuple,
    grad_gate: tl.tensor,
    grad_up: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    _, rows, cols = locate(height, width, ROWS, COLS)
    dy = load_tile(grad, grad_strides, rows, cols, height, width).to(tl.float32)
    g = load_tile(gate, gate_strides, rows, cols, height, width).to(tl.float32)
    u = load_tile(up, up_strides, rows, cols, height, width).to(tl.float32)
    sigmoid = tl.sigmoid(g)
    slope = sigmoid * (1 + g * (1 - sigmoid))
    store_tile(grad_gate, (width, 1), rows, cols, height, width, _rounded(dy * u, gate) * slope)
    store_tile(grad_up, (width, 1), rows, cols, height, width, dy * _rounded(g * sigmoid, gate))


def swiglu_forward(gate: Tensor, up: Tensor, out: Tensor) -> Tensor:
    """Of matrices. `out` may be `gate`."""
    height, width = gate.shape
    tile = tile_shape(width)
    _forward_kernel[tile_grid(height, width, tile)](
        gate, gate.stride(), up, up.stride(), out, out.stride(), height, width, *tile, num_warps=TILE_WARPS
    )
    return out


def swiglu_backward(grad: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    height, width = gate.shape
    grad_gate, grad_up, tile = gate.new_empty(gate.shape), up.new_empty(up.shape), tile_shape(width)
    _backward_kernel[tile_grid(height, width, tile)](
        grad,
        grad.stride(),
        gate,
        gate.stride(),
        up,
        up.stride(),
        grad_gate,
        grad_up,
        height,
        width,
        *tile,
        num_warps=TILE_WARPS,
    )
    return grad_gate, grad_up


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return swiglu_forward(gate, up, gate.new_empty(gate.shape))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return swiglu_backward(grad, *ctx.saved_tensors)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    expect_shape("up", up, *gate.shape)
    expect_one_float_dtype(gate=gate, up=up)
    return _SwiGLU.apply(as_rows(gate), as_rows(up)).view(gate.shape)


def swiglu_(gate: Tensor, up: Tensor) -> Tensor:
    """Overwrites gate with the result. For inference only."""
    expect_shape("up", up, *gate.shape)
    expect_one_float_dtype(gate=gate, up=up)
    if torch.is_grad_enabled() and (gate.requires_grad or up.requires_grad):
        raise ValueError("the in-place form has no gradient")
    rows = as_rows(gate)
    copied = rows.data_ptr() != gate.data_ptr()
    overlaps = any(size > 1 and stride == 0 for size, stride in zip(rows.shape, rows.stride(), strict=True))
    if gate.numel() and (copied or overlaps):
        raise ValueError(f"cannot write in place to a gate with strides {gate.stride()}")
    swiglu_forward(rows, as_rows(up), rows)
    torch.autograd.graph.increment_version(gate)
    return gate
