"""LayerNorm, one block a row."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import row_block, row_launch


@triton.jit
def _statistics(
    x: tl.tensor, inside: tl.tensor, width: tl.tensor, eps: tl.tensor, VARIANT: tl.constexpr
) -> tl.tuple:
    mean = tl.sum(x, 1, keep_dims=True) / width
    centred = x - mean if VARIANT == "padding_in_variance" else tl.where(inside, x - mean, 0.0)
    if VARIANT == "one_pass_variance":
        variance = tl.sum(x * x, 1, keep_dims=True) / width - mean * mean
    elif VARIANT == "unbiased_variance":
        variance = tl.sum(centred * centred, 1, keep_dims=True) / (width - 1)
    else:
        variance = tl.sum(centred * centred, 1, keep_dims=True) / width
    return mean, tl.rsqrt(variance + eps)


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    eps: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(x + rows * width + cols, inside, other=0).to(tl.float32)
    mean, scale = _statistics(values, inside, width, eps, VARIANT)
    tl.store(saved + 2 * rows, mean, rows < height)
    tl.store(saved + 2 * rows + 1, scale, rows < height)
    gain = tl.load(weight + cols, cols < width, other=0)
    centred = values - mean
    result = centred * (scale * gain) if VARIANT == "folded_gain" else centred * scale * gain
    tl.store(out + rows * width + cols, result + tl.load(bias + cols, cols < width, other=0), inside)


@triton.jit
def _add_partial(
    partials: tl.tensor, terms: tl.tensor, cols: tl.tensor, width: tl.tensor, VARIANT: tl.constexpr
) -> None:
    total = tl.sum(terms, 0, keep_dims=True)
    if VARIANT == "atomic_affine_grads":
        tl.atomic_add(partials + cols, total, cols < width)
    elif VARIANT == "unlocked_accumulation":
        tl.store(partials + cols, tl.load(partials + cols, cols < width, other=0) + total, cols < width)
    else:
        tl.store(partials + tl.program_id(0).to(tl.int64) * width + cols, total, cols < width)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    x: tl.tensor,
    weight: tl.tensor,
    saved: tl.tensor,
    grad_x: tl.tensor,
    weight_partials: tl.tensor,
    bias_partials: tl.tensor,
    eps: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(x + rows * width + cols, inside, other=0).to(tl.float32)
    padding: tl.constexpr = None if VARIANT == "undefined_padding" else 0
    dy = tl.load(grad + rows * width + cols, inside, other=padding).to(tl.float32)
    if VARIANT == "recomputed":
        mean, scale = _statistics(values, inside, width, eps, VARIANT)
    else:
        mean = tl.load(saved + 2 * rows, rows < height, other=0).to(tl.float32)
        scale = tl.load(saved + 2 * rows + 1, rows < height, other=0).to(tl.float32)
    normed = tl.where(inside, (values - mean) * scale, 0.0)
    weighted = dy * tl.load(weight + cols, cols < width, other=0)
    removed = normed * tl.sum(weighted * normed, 1, keep_dims=True)
    if VARIANT != "mean_held_constant":
        removed += tl.sum(weighted, 1, keep_dims=True)
    tl.store(grad_x + rows * width + cols, (weighted - removed / width) * scale, inside)
    _add_partial(weight_partials, dy * normed, cols, width, VARIANT)
    _add_partial(bias_partials, dy, cols, width, VARIANT)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, variant: str) -> Tensor:
        out = torch.empty_like(x)
        saved = x.new_empty(len(x), 2, dtype=x.dtype if variant == "narrow_statistics" else torch.float32)
        grid, sizes = row_launch(x)
        _forward_kernel[grid](x, weight, bias, out, saved, eps, *sizes, variant)
        ctx.save_for_backward(x, weight, saved)
        ctx.eps, ctx.variant = eps, variant
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, saved = ctx.saved_tensors
        if ctx.variant != "dense_upstream":
            grad = grad.contiguous()
        grid, sizes = row_launch(x)
        grad_x, partials = torch.empty_like(x), x.new_zeros(2, *grid, x.shape[1], dtype=torch.float32)
        _backward_kernel[grid](grad, x, weight, saved, grad_x, *partials, ctx.eps, *sizes, ctx.variant)
        return grad_x, *partials.sum(1), None, None


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, variant: str) -> Tensor:
    expect_variant("layer_norm", variant)
    return _LayerNorm.apply(x.contiguous(), weight.contiguous(), bias.contiguous(), eps, variant)
