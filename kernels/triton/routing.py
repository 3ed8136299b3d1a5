"""Top-k routing for a mixture of experts, and the weighted sum that undoes it.

A slot is one choice of one token, numbered token * top_k + rank. Activations stay in slot order, and each
expert finds its own through a table, so no size depends on the data and the host never waits.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import TILE_WARPS, load_tile, locate, span, store_tile, tile_grid, tile_shape

MOST_EXPERTS = 1024
SLOTS_PER_STEP = 1024


class Routing(NamedTuple):
    chosen: Tensor  # (tokens, top_k): the expert of each slot
    shares: Tensor  # (tokens, top_k): softmax over a token's chosen logits, in float32
    slots: Tensor  # (experts, tokens): each expert's slots in rising order; written up to its count
    counts: Tensor  # (experts,)


@triton.jit
def _choose_kernel(
    logits: tl.tensor,
    strides: tl.tuple,
    chosen: tl.tensor,
    shares: tl.tensor,
    tokens: tl.tensor,
    experts: tl.tensor,
    top_k: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows, cols = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS), span(0, COLS)
    values = load_tile(logits, strides, rows, cols, tokens, experts).to(tl.float32)
    values = tl.where((cols < experts)[None, :] & (values == values), values, -float("inf"))
    ranks = tl.full((ROWS, COLS), -1, tl.int32)
    for rank in range(top_k):
        # The first free expert with the best logit. Padding comes last, so it loses even to -inf.
        best = tl.max(tl.where(ranks < 0, values, -float("inf")), 1)[:, None]
        first = tl.min(tl.where((ranks < 0) & (values == best), cols[None, :], COLS), 1)[:, None]
        ranks = tl.where(cols[None, :] == first, rank, ranks)

    weights = tl.where(ranks >= 0, tl.exp(values - tl.max(values, 1)[:, None]), 0.0)
    slots, picked = rows[:, None] * top_k + ranks, (rows[:, None] < tokens) & (ranks >= 0)
    tl.store(chosen + slots, cols[None, :], picked)
    tl.store(shares + slots, weights / tl.sum(weights, 1)[:, None], picked)


@triton.jit
def _dispatch_kernel(
    chosen: tl.tensor,
    slots: tl.tensor,
    counts: tl.tensor,
    tokens: tl.tensor,
    top_k: tl.tensor,
    STEP: tl.constexpr,
) -> None:
    expert = tl.program_id(0).to(tl.int64)
    count = tl.zeros((), tl.int64)
    for start in range(0, tokens * top_k, STEP):
        slot = span(start, STEP)
        mine = tl.load(chosen + slot, slot < tokens * top_k, other=-1) == expert
        tl.store(slots + expert * tokens + count + tl.cumsum(mine.to(tl.int32), 0) - 1, slot, mine)
        count += tl.sum(mine.to(tl.int32), 0)
    tl.store(counts + expert, count)


@triton.jit
def _combine_kernel(
    parts: tl.tensor,
    shares: tl.tensor,
    out: tl.tensor,
    tokens: tl.tensor,
    per_token: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    _, rows, cols = locate(tokens, width, ROWS, COLS)
    total = tl.zeros((ROWS, COLS), tl.float32)
    for rank in range(per_token):
        slots = rows * per_token + rank
        part = load_tile(parts, (width, 1), slots, cols, tokens * per_token, width)
        if shares is not None:
            part *= tl.load(shares + slots, rows < tokens, other=0)[:, None]
        total += part
    store_tile(out, (width, 1), rows, cols, tokens, width, total)


@triton.jit
def _uncombine_kernel(
    grad: tl.tensor,
    grad_strides: tl.tuple,
    parts: tl.tensor,
    shares: tl.tensor,
    grad_parts: tl.tensor,
    grad_shares: tl.tensor,
    height: tl.tensor,
    top_k: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    slots = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)
    share = tl.load(shares + slots, slots < height, other=0)[:, None]
    products = tl.zeros((ROWS, COLS), tl.float32)
    for start in range(0, width, COLS):
        cols = span(start, COLS)
        dy = load_tile(grad, grad_strides, slots // top_k, cols, height // top_k, width).to(tl.float32)
        products += dy * load_tile(parts, (width, 1), slots, cols, height, width)
        store_tile(grad_parts, (width, 1), slots, cols, height, width, dy * share)
    tl.store(grad_shares + slots, tl.sum(products, 1), slots < height)


@triton.jit
def _grad_logits_kernel(
    grad_shares: tl.tensor,
    chosen: tl.tensor,
    shares: tl.tensor,
    grad_logits: tl.tensor,
    tokens: tl.tensor,
    experts: tl.tensor,
    top_k: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows, cols = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS), span(0, COLS)
    share, grad = tl.zeros((ROWS, COLS), tl.float32), tl.zeros((ROWS, COLS), tl.float32)
    for rank in range(top_k):
        slots, inside = (rows * top_k + rank)[:, None], (rows < tokens)[:, None]
        here = cols[None, :] == tl.load(chosen + slots, inside, other=-1)
        share = tl.where(here, tl.load(shares + slots, inside, other=0), share)
        grad = tl.where(here, tl.load(grad_shares + slots, inside, other=0), grad)
    # An expert that was passed over gets zero, even where a chosen one overflowed.
    centred = tl.where(share == 0, 0.0, grad - tl.sum(share * grad, 1)[:, None])
    store_tile(grad_logits, (experts, 1), rows, cols, tokens, experts, share * centred)


def _expert_tile(experts: int) -> tuple[int, int]:
    """A tile that holds whole rows of logits."""
    return tile_shape(experts if experts <= 128 else MOST_EXPERTS)


def route(logits: Tensor, top_k: int) -> Routing:
    tokens, experts = logits.shape
    if not 1 <= top_k <= experts <= MOST_EXPERTS:
        raise ValueError(f"expected 1 <= top_k <= experts <= {MOST_EXPERTS}, got {top_k} and {experts}")
    routing = Routing(
        chosen=logits.new_empty((tokens, top_k), dtype=torch.int64),
        shares=logits.new_empty((tokens, top_k), dtype=torch.float32),
        slots=logits.new_empty((experts, tokens), dtype=torch.int64),
        counts=logits.new_empty(experts, dtype=torch.int64),
    )
    tile = _expert_tile(experts)
    _choose_kernel[tile_grid(tokens, experts, tile)](
        logits,
        logits.stride(),
        routing.chosen,
        routing.shares,
        tokens,
        experts,
        top_k,
        *tile,
        num_warps=TILE_WARPS,
    )
    _dispatch_kernel[(experts,)](routing.chosen, routing.slots, routing.counts, tokens, top_k, SLOTS_PER_STEP)
    return routing


def combine(parts: Tensor, shares: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Sums dense float32 parts of shape (tokens, parts a token, width) over their middle axis."""
    tokens, per_token, width = parts.shape
    out, tile = parts.new_empty((tokens, width), dtype=dtype), tile_shape(width)
    _combine_kernel[tile_grid(tokens, width, tile)](
        parts, shares, out, tokens, per_token, width, *tile, num_warps=TILE_WARPS
    )
    return out


def combine_backward(grad: Tensor, parts: Tensor, routing: Routing) -> tuple[Tensor, Tensor]:
    """The gradients of the parts, one row a slot, and of the router's logits."""
    (tokens, top_k, width), experts = parts.shape, len(routing.counts)
    height, tile = tokens * top_k, tile_shape(width)
    grad_parts, grad_shares = grad.new_empty((height, width)), torch.empty_like(routing.shares)
    _uncombine_kernel[tile_grid(height, 1, tile)](
        grad,
        grad.stride(),
        parts,
        routing.shares,
        grad_parts,
        grad_shares,
        height,
        top_k,
        width,
        *tile,
        num_warps=TILE_WARPS,
    )
    grad_logits, tile = grad.new_empty((tokens, experts)), _expert_tile(experts)
    _grad_logits_kernel[tile_grid(tokens, experts, tile)](
        grad_shares,
        routing.chosen,
        routing.shares,
        grad_logits,
        tokens,
        experts,
        top_k,
        *tile,
        num_warps=TILE_WARPS,
    )
    return grad_parts, grad_logits
