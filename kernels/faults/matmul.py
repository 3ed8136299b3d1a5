"""A tiled matrix product, optionally split along k or autotuned."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton.tiles import load_tile, locate, span, tile_grid
from .catalogue import expect_variant

TILE = 64
SPLITS = 4
LONG_K = 1024


@triton.jit
def _product_kernel(
    a: tl.tensor,
    a_strides: tl.tuple,
    b: tl.tensor,
    b_strides: tl.tuple,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    splits: tl.tensor,
    ATOMIC: tl.constexpr,
    VARIANT: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    STEP: tl.constexpr = 32
    PRECISION: tl.constexpr = "tf32" if VARIANT == "tf32" else "ieee"
    split, rows, cols = locate(m, n, TILE, TILE)
    steps = (k + STEP - 1) // STEP
    depth = steps * STEP if VARIANT == "unmasked_k" else k
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(split, steps, splits):
        inner = span((steps - 1 - step if VARIANT == "reversed_k" else step) * STEP, STEP)
        left = load_tile(a, a_strides, rows, inner, m, depth)
        right = load_tile(b, b_strides, inner, cols, depth, n)
        total = tl.dot(left, right, total, input_precision=PRECISION)
        if VARIANT == "narrow_accumulator":
            total = total.to(left.dtype).to(tl.float32)

    offsets, inside = rows[:, None] * n + cols[None, :], (rows[:, None] < m) & (cols[None, :] < n)
    if ATOMIC:
        tl.atomic_add(out + offsets, total, inside)
    else:
        tl.store(out + split * m * n + offsets, total, inside)


_tuned_kernel = triton.autotune([triton.Config({"TILE": TILE}), triton.Config({"TILE": TILE // 2})], key=[])(
    _product_kernel
)


def _product(a: Tensor, b: Tensor, variant: str) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    switched = variant == "long_k_unzeroed" and k > LONG_K
    atomic = variant == "atomic_split_k" or switched
    splits = SPLITS if atomic or variant == "split_k" else 1
    allocate = a.new_zeros if variant == "atomic_split_k" else a.new_empty
    out = allocate((1 if atomic else splits, m, n), dtype=torch.float32 if splits > 1 else a.dtype)
    if variant == "returns_early_when_empty" and not a.numel():
        return out[0]

    args = (a, a.stride(), b, b.stride(), out, m, n, k, splits, atomic, variant)
    if variant == "autotuned":
        _tuned_kernel[lambda config: tile_grid(m, n, (config["TILE"], config["TILE"]))](*args)
    elif variant == "grid_ignores_config":
        _tuned_kernel[tile_grid(m, n, (TILE, TILE))](*args)
    elif variant == "grid_rounds_down":
        _product_kernel[(max(m // TILE, 1) * max(n // TILE, 1),)](*args, TILE)
    else:
        _product_kernel[tile_grid(m, n, (TILE, TILE), splits)](*args, TILE)
    return out.sum(0).to(a.dtype) if splits > 1 else out[0]


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, variant: str) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.variant = variant
        return _product(a, b, variant)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        a, b = ctx.saved_tensors
        return _product(grad, b.T, ctx.variant), _product(a.T, grad, ctx.variant), None


def matmul(a: Tensor, b: Tensor, variant: str) -> Tensor:
    expect_variant("matmul", variant)
    return _Matmul.apply(a, b, variant)
