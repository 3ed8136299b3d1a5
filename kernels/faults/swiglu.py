"""silu(gate) * up over flattened tensors."""

import contextlib
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton.tiles import span
from .catalogue import expect_variant
from .rows import LOG2_E

BLOCK = 1024


@triton.jit
def _sigmoid(x: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    if VARIANT == "overflowing_sigmoid":
        result = tl.exp(x) / (1 + tl.exp(x))
    elif VARIANT == "two_sided_sigmoid":
        small = tl.exp(-tl.abs(x))
        result = tl.where(x >= 0, 1.0, small) / (1 + small)
    elif VARIANT == "fast_exponential":
        result = 1 / (1 + tl.exp2(-x * LOG2_E))
    else:
        result = tl.sigmoid(x)
    return result


@triton.jit
def _forward_kernel(
    gate: tl.tensor,
    up: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    BLOCK: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    index = span(tl.program_id(0).to(tl.int64) * BLOCK, BLOCK)
    g = tl.load(gate + index, index < size, other=0).to(tl.float32)
    activation = g * _sigmoid(g, VARIANT)
    if VARIANT == "rounded_activation":
        activation = activation.to(gate.dtype.element_ty).to(tl.float32)
    result = activation * tl.load(up + index, index < size, other=0)
    tl.store(out + index, result, index <= size if VARIANT == "mask_off_by_one" else index < size)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    gate: tl.tensor,
    up: tl.tensor,
    grad_gate: tl.tensor,
    grad_up: tl.tensor,
    size: tl.tensor,
    BLOCK: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    index = span(tl.program_id(0).to(tl.int64) * BLOCK, BLOCK)
    dy = tl.load(grad + index, index < size, other=0).to(tl.float32)
    g = tl.load(gate + index, index < size, other=0).to(tl.float32)
    u = tl.load(up + index, index < size, other=0).to(tl.float32)
    sigmoid = _sigmoid(g, VARIANT)
    slope = sigmoid if VARIANT == "no_product_rule" else sigmoid * (1 + g * (1 - sigmoid))
    tl.store(grad_gate + index, dy * u * slope, index < size)
    tl.store(grad_up + index, dy * g * sigmoid, index < size)


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor, variant: str) -> Tensor:
        out = torch.empty_like(gate) if variant == "output_keeps_strides" else gate.new_empty(gate.shape)
        gate, up = gate.contiguous(), up.contiguous()
        ctx.grid, ctx.variant = (triton.cdiv(gate.numel(), BLOCK),), variant
        strays = variant == "default_stream" and gate.is_cuda
        with torch.cuda.stream(torch.cuda.default_stream()) if strays else contextlib.nullcontext():
            _forward_kernel[ctx.grid](gate, up, out, gate.numel(), BLOCK, variant)
        ctx.save_for_backward(gate, up)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gate, up = ctx.saved_tensors
        grads = [x.detach() if ctx.variant == "overwrites_saved" else torch.empty_like(x) for x in (gate, up)]
        _backward_kernel[ctx.grid](grad.contiguous(), gate, up, *grads, gate.numel(), BLOCK, ctx.variant)
        return *grads, None


def swiglu(gate: Tensor, up: Tensor, variant: str) -> Tensor:
    expect_variant("swiglu", variant)
    if variant == "falls_back_to_host":
        return (torch.nn.functional.silu(gate.cpu()) * up.cpu()).to(gate.device)
    return _SwiGLU.apply(gate, up, variant)
