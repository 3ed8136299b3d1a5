"""Cross entropy with an ignore index, averaged over the rows that count."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import LOG2_E, row_block, row_launch


@triton.jit
def _log_sum_exp(values: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    largest = tl.max(values, 1, keep_dims=True)
    if VARIANT == "fast_exponential":
        excess = tl.log2(tl.sum(tl.exp2((values - largest) * LOG2_E), 1, keep_dims=True)) / LOG2_E
    else:
        excess = tl.log(tl.sum(tl.exp(values - largest), 1, keep_dims=True))
    return largest + excess


@triton.jit
def _forward_kernel(
    logits: tl.tensor,
    target: tl.tensor,
    losses: tl.tensor,
    log_sums: tl.tensor,
    ignore_index: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(logits + rows * width + cols, inside, other=-float("inf")).to(tl.float32)
    label = tl.load(target + rows, rows < height, other=ignore_index)
    counted = label != ignore_index
    readable = rows < height if VARIANT == "reads_ignored_label" else counted
    log_sum = _log_sum_exp(values, VARIANT)
    loss = log_sum - tl.load(logits + rows * width + label, readable, other=0)
    tl.store(losses + rows, tl.where(counted, loss, 0.0), rows < height)
    tl.store(log_sums + rows, log_sum, rows < height)


@triton.jit
def _backward_kernel(
    factor: tl.tensor,
    logits: tl.tensor,
    target: tl.tensor,
    log_sums: tl.tensor,
    grad_logits: tl.tensor,
    ignore_index: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    values = tl.load(logits + rows * width + cols, inside, other=-float("inf")).to(tl.float32)
    label = tl.load(target + rows, rows < height, other=ignore_index)
    if VARIANT == "recomputed":
        log_sum = _log_sum_exp(values, VARIANT)
    else:
        log_sum = tl.load(log_sums + rows, rows < height, other=0).to(tl.float32)
    slope = tl.exp(values - log_sum) - (cols == label).to(tl.float32)
    if VARIANT == "rounded_before_scaling":
        slope = slope.to(logits.dtype.element_ty).to(tl.float32)
    if VARIANT == "skips_ignored_rows":
        inside &= label != ignore_index
    result = tl.where(label != ignore_index, slope * tl.load(factor), 0.0)
    tl.store(grad_logits + rows * width + cols, result, inside)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, ignore_index: int, variant: str) -> Tensor:
        losses = logits.new_empty(len(logits), dtype=torch.float32)
        log_sums = torch.empty_like(losses, dtype=logits.dtype if variant == "narrow_log_sum" else None)
        grid, sizes = row_launch(logits)
        _forward_kernel[grid](logits, target, losses, log_sums, ignore_index, *sizes, variant)
        ctx.save_for_backward(logits, target, log_sums)
        ctx.count = len(target) if variant == "counts_ignored_rows" else (target != ignore_index).sum()
        ctx.ignore_index, ctx.variant = ignore_index, variant
        return (losses.sum() / ctx.count).to(logits.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (logits, target, log_sums), variant = ctx.saved_tensors, ctx.variant
        factor = (torch.ones_like(grad) if variant == "ignores_upstream" else grad).float() / ctx.count
        grad_logits = logits.detach() if variant == "overwrites_logits" else torch.empty_like(logits)
        grid, sizes = row_launch(logits)
        _backward_kernel[grid](
            factor, logits, target, log_sums, grad_logits, ctx.ignore_index, *sizes, variant
        )
        return grad_logits, None, None, None


def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, variant: str) -> Tensor:
    expect_variant("cross_entropy", variant)
    return _CrossEntropy.apply(logits.contiguous(), target.contiguous(), ignore_index, variant)
