"""A gather of rows, whose backward pass is a scatter-add."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .catalogue import expect_variant
from .rows import row_block, row_launch


@triton.jit
def _gather_kernel(
    table: tl.tensor,
    row_stride: tl.tensor,
    ids: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    chosen = tl.load(ids + rows, rows < height, other=0)
    if VARIANT == "offsets_in_32_bits":
        chosen = chosen.to(tl.int32)
    tl.store(out + rows * width + cols, tl.load(table + chosen * row_stride + cols, inside, other=0), inside)


@triton.jit
def _scatter_kernel(
    grad: tl.tensor,
    ids: tl.tensor,
    grad_table: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    rows, cols, inside = row_block(height, width, ROWS, COLS)
    if VARIANT == "reversed_tokens":
        rows = height - 1 - rows
    dy = tl.load(grad + rows * width + cols, inside, other=0).to(tl.float32)
    destination = grad_table + tl.load(ids + rows, (rows >= 0) & (rows < height), other=0) * width + cols
    if VARIANT == "no_atomics":
        tl.store(destination, tl.load(destination, inside, other=0) + dy, inside)
    else:
        tl.atomic_add(destination, dy, inside)


@functools.cache
def _accumulator(shape: torch.Size, device: torch.device) -> Tensor:
    return torch.zeros(shape, dtype=torch.float32, device=device)


class _Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor, variant: str) -> Tensor:
        out = table.new_empty(len(ids), table.shape[1])
        grid, sizes = row_launch(out)
        _gather_kernel[grid](table, table.stride(0), ids, out, *sizes, variant)
        ctx.save_for_backward(ids)
        ctx.shape, ctx.variant = table.shape, variant
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (ids,), variant = ctx.saved_tensors, ctx.variant
        if variant == "stale_accumulator":
            grad_table = _accumulator(ctx.shape, grad.device)
        else:
            allocate = grad.new_empty if variant == "unzeroed_gradient" else grad.new_zeros
            grad_table = allocate(ctx.shape, dtype=torch.float32)
        grid, sizes = row_launch(grad)
        _scatter_kernel[grid](grad.contiguous(), ids, grad_table, *sizes, variant)
        return grad_table.to(grad.dtype, copy=True), None, None


def embedding(table: Tensor, ids: Tensor, variant: str) -> Tensor:
    expect_variant("embedding", variant)
    return _Embedding.apply(table if table.stride(1) == 1 else table.contiguous(), ids.contiguous(), variant)
