"""Matrix products in which each expert takes only the rows that were routed to it.

An operand has one row a slot, or one row a token, which all of that token's slots then share.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .routing import Routing
from .tiles import load_tile, locate, span, store_tile, tile_grid

TILE, WARPS = 64, 8


@triton.jit
def _multiply_add(a: tl.tensor, b: tl.tensor, total: tl.tensor, TENSOR_CORES: tl.constexpr) -> tl.tensor:
    if not TENSOR_CORES:  # an IEEE float32 dot compiles to scalar multiply-adds
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, total, input_precision="ieee")


@triton.jit
def _product_kernel(
    x: tl.tensor,
    x_strides: tl.tuple,
    weights: tl.tensor,
    weight_strides: tl.tuple,
    out: tl.tensor,
    out_strides: tl.tuple,
    table: tl.tensor,
    counts: tl.tensor,
    tokens: tl.tensor,
    all_slots: tl.tensor,
    slots_per_row: tl.tensor,
    k: tl.tensor,
    n: tl.tensor,
    TENSOR_CORES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    expert, places, cols = locate(tokens, n, TILE, TILE)
    count = tl.load(counts + expert)
    if tl.min(places, 0) < count:
        # A place past the count gets a slot past the end, which every tile masks out.
        slots = tl.load(table + expert * tokens + places, places < count, other=all_slots)
        weights += expert * weight_strides[0]
        total = tl.zeros((TILE, TILE), tl.float32)
        for start in range(0, k, TILE):
            inner = span(start, TILE)
            a = load_tile(x, x_strides, slots // slots_per_row, inner, all_slots // slots_per_row, k)
            b = load_tile(weights, weight_strides, inner, cols, k, n)
            total = _multiply_add(a, b, total, TENSOR_CORES)
        store_tile(out, out_strides, slots, cols, all_slots, n, total)


@triton.jit
def _grad_weights_kernel(
    grad: tl.tensor,
    grad_strides: tl.tuple,
    x: tl.tensor,
    x_strides: tl.tuple,
    out: tl.tensor,
    table: tl.tensor,
    counts: tl.tensor,
    tokens: tl.tensor,
    all_slots: tl.tensor,
    slots_per_row: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    TENSOR_CORES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    expert, rows, cols = locate(m, n, TILE, TILE)
    count = tl.load(counts + expert)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, count, TILE):
        places = span(start, TILE)
        slots = tl.load(table + expert * tokens + places, places < count, other=all_slots)
        a = load_tile(grad, grad_strides, slots, rows, all_slots, m)
        b = load_tile(x, x_strides, slots // slots_per_row, cols, all_slots // slots_per_row, n)
        total = _multiply_add(tl.trans(a), b, total, TENSOR_CORES)
    store_tile(out + expert * m * n, (n, 1), rows, cols, m, n, total)


def _groups(routing: Routing, x: Tensor) -> tuple[Tensor, Tensor, int, int, int]:
    tokens, top_k = routing.chosen.shape
    return routing.slots, routing.counts, tokens, tokens * top_k, top_k if len(x) == tokens else 1


def grouped_product(
    x: Tensor, weights: Tensor, routing: Routing, out: Tensor, tensor_cores: bool = True
) -> Tensor:
    """Fills each slot's row of `out` with its row of x times its expert's (k, n) weights."""
    experts, k, n = weights.shape
    _product_kernel[tile_grid(len(routing.chosen), n, (TILE, TILE), experts)](
        x,
        x.stride(),
        weights,
        weights.stride(),
        out,
        out.stride(),
        *_groups(routing, x),
        k,
        n,
        tensor_cores,
        TILE,
        num_warps=WARPS,
    )
    return out


def grouped_grad_weights(grad: Tensor, x: Tensor, routing: Routing, tensor_cores: bool) -> Tensor:
    """grad.T @ x over each expert's slots, in float32; zeros for an expert that has none."""
    experts, m, n = len(routing.counts), grad.shape[1], x.shape[1]
    out = x.new_empty((experts, m, n), dtype=torch.float32)
    _grad_weights_kernel[tile_grid(m, n, (TILE, TILE), experts)](
        grad,
        grad.stride(),
        x,
        x.stride(),
        out,
        *_groups(routing, x),
        m,
        n,
        tensor_cores,
        TILE,
        num_warps=WARPS,
    )
    return out
