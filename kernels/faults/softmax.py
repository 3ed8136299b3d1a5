"""Softmax over the last axis, from whole rows or online in chunks."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import LOG2_E, row_block, row_launch

BLOCK_CAP = 4096


@triton.jit
def _online_statistics(
    row: tl.tensor, exists: tl.tensor, width: tl.tensor, CHUNK: tl.constexpr, VARIANT: tl.constexpr
) -> tl.tuple:
    largest = tl.full(row.shape, 0.0 if VARIANT == "maximum_starts_at_zero" else -float("inf"), tl.float32)
    total = tl.zeros(row.shape, tl.float32)
    for start in range(0, width, CHUNK):
        cols = start + tl.arange(0, CHUNK)[None, :]
        values = tl.load(row + cols, exists & (cols < width), other=-float("inf")).to(tl.float32)
        raised = tl.maximum(largest, tl.max(values, 1, keep_dims=True))
        # Until a finite value is seen, the exponents would be -inf minus -inf.
        shift = raised if VARIANT == "online_unguarded" else tl.where(raised == -float("inf"), 0.0, raised)
        total = total * tl.exp(largest - shift) + tl.sum(tl.exp(values - shift), 1, keep_dims=True)
        largest = raised
    return largest, total


@triton.jit
def _forward_kernel(
    x: tl.tensor,
    row_stride: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    row = x + (rows.to(tl.int32) if VARIANT == "offsets_in_32_bits" else rows) * row_stride
    padding = 0.0 if VARIANT == "pads_with_zero" else -float("inf")
    values = tl.load(row + cols, inside, other=padding).to(tl.float32)
    if VARIANT == "online" or VARIANT == "online_unguarded" or VARIANT == "maximum_starts_at_zero":
        largest, total = _online_statistics(row, rows < height, width, (COLS + 7) // 8, VARIANT)
        result = tl.exp(values - largest) / total
    else:
        if VARIANT != "no_maximum":
            values -= tl.max(values, 1, keep_dims=True)
        weights = tl.exp2(values * LOG2_E) if VARIANT == "fast_exponential" else tl.exp(values)
        total = tl.sum(weights, 1, keep_dims=True)
        if VARIANT == "rounded_weights":
            weights = weights.to(x.dtype.element_ty).to(tl.float32)
        result = tl.exp(values - tl.log(total)) if VARIANT == "log_domain" else weights / total
    tl.store(out + rows * width + cols, result, inside)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    out: tl.tensor,
    grad_x: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    p = tl.load(out + rows * width + cols, inside, other=0).to(tl.float32)
    dy = tl.load(grad + rows * width + cols, inside, other=0).to(tl.float32)
    tl.store(grad_x + rows * width + cols, p * (dy - tl.sum(p * dy, 1, keep_dims=True)), inside)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, variant: str) -> Tensor:
        out = x.new_empty(x.shape)
        grid, (height, width, rows, cols) = row_launch(x)
        if variant == "capped_block":
            cols = min(cols, BLOCK_CAP)
        _forward_kernel[grid](x, x.stride(0), out, height, width, rows, cols, variant)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (out,) = ctx.saved_tensors
        grad_x = out.new_empty(out.shape)
        grid, sizes = row_launch(out)
        _backward_kernel[grid](grad.contiguous(), out, grad_x, *sizes)
        return grad_x, None


def softmax(x: Tensor, variant: str) -> Tensor:
    expect_variant("softmax", variant)
    if x.stride(1) != 1 and variant != "unit_column_stride":
        x = x.contiguous()
    return _Softmax.apply(x, variant)
