"""RMSNorm, one block a row."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import row_block, row_launch


@triton.jit
def _inverse_rms(x: tl.tensor, width: tl.tensor, eps: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    if VARIANT != "narrow_squares":
        x = x.to(tl.float32)
    count = x.shape[1] if VARIANT == "padded_mean" else width
    mean_square = tl.sum((x * x).to(tl.float32), 1, keep_dims=True) / count
    if VARIANT == "no_eps":
        scale = tl.rsqrt(mean_square)
    elif VARIANT == "eps_outside_root":
        scale = 1 / (tl.sqrt(mean_square) + eps)
    elif VARIANT == "divided_root":
        scale = 1 / tl.sqrt(mean_square + eps)
    else:
        scale = tl.rsqrt(mean_square + eps)
    return scale


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    eps: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(x + rows * width + cols, inside, other=0)
    scale = _inverse_rms(values, width, eps, VARIANT)
    tl.store(scales + rows, scale, rows < height)
    normed = values * scale
    if VARIANT == "rounded_before_weight":
        normed = normed.to(values.dtype).to(tl.float32)
    result = normed * tl.load(weight + cols, cols < width, other=0)
    if VARIANT == "truncating_cast" and values.dtype == tl.bfloat16:
        result = (result.to(tl.uint32, bitcast=True) >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True)
    tl.store(out + rows * width + cols, result, inside)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    scales: tl.tensor,
    grad_x: tl.tensor,
    partials: tl.tensor,
    eps: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(x + rows * width + cols, inside, other=0)
    dy = tl.load(grad + rows * width + cols, inside, other=0).to(tl.float32)
    if VARIANT == "recomputed":
        scale = _inverse_rms(values, width, eps, VARIANT)
    else:
        scale = tl.load(scales + rows, rows < height, other=0)
    normed = values * scale
    weighted = dy * tl.load(weight + cols, cols < width, other=0)
    along = tl.sum(weighted * normed, 1, keep_dims=True)
    if VARIANT == "narrow_projection":
        along = along.to(values.dtype).to(tl.float32)
    if VARIANT != "scale_held_constant":
        weighted -= normed * along / width
    tl.store(grad_x + rows * width + cols, weighted * scale, inside)

    if VARIANT == "atomic_weight_grad" or VARIANT == "narrow_atomics":
        terms = (dy * normed).to(partials.dtype.element_ty)
        tl.atomic_add(partials + tl.broadcast_to(cols, (ROWS, COLS)), terms, inside)
    else:
        mine = partials + tl.program_id(0).to(tl.int64) * width + cols
        tl.store(mine, tl.sum(dy * normed, 0, keep_dims=True), cols < width)


@functools.cache
def _workspace(height: int, device: torch.device) -> Tensor:
    return torch.empty(height, dtype=torch.float32, device=device)


class _RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float, variant: str) -> Tensor:
        out = torch.empty_like(x)
        if variant == "shared_workspace":
            scales = _workspace(len(x), x.device)
        else:
            scales = x.new_empty(len(x), dtype=torch.float32)
        grid, sizes = row_launch(x)
        _forward_kernel[grid](x, weight, out, scales, eps, *sizes, variant)
        ctx.save_for_backward(x, weight, scales)
        ctx.eps, ctx.variant = eps, variant
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, scales), variant = ctx.saved_tensors, ctx.variant
        if variant == "skips_frozen_input" and not ctx.needs_input_grad[0]:
            return None, None, None, None
        grad = grad.contiguous()
        grad_x = grad if variant == "overwrites_upstream" else torch.empty_like(x)
        grid, sizes = row_launch(x)
        partials = x.new_zeros(
            *grid, x.shape[1], dtype=x.dtype if variant == "narrow_atomics" else torch.float32
        )
        _backward_kernel[grid](grad, x, weight, scales, grad_x, partials, ctx.eps, *sizes, variant)
        return grad_x, None if variant == "no_weight_grad" else partials.sum(0), None, None


def rms_norm(x: Tensor, weight: Tensor, eps: float, variant: str) -> Tensor:
    expect_variant("rms_norm", variant)
    return _RMSNorm.apply(x.contiguous(), weight.contiguous(), eps, variant)
