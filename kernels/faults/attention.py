"""Attention in the style of FlashAttention: an online softmax forward, probabilities recomputed backward."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton.tiles import load_tile, locate, span, store_tile, tile_grid
from .catalogue import expect_variant
from .rows import LOG2_E

TILE = 32
WIDEST_HEAD = 128


@triton.jit
def _exp(x: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    return tl.exp2(x * LOG2_E) if VARIANT == "fast_exponential" else tl.exp(x)


@triton.jit
def _weigh(weights: tl.tensor, values: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    """float32 weights times a tile of an input. Tensor cores need the weights rounded to its dtype."""
    if VARIANT == "wide_probabilities":
        values = values.to(tl.float32)
    return tl.dot(weights.to(values.dtype), values, input_precision="ieee")


@triton.jit
def _scores(
    q: tl.tensor,
    k: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    seq: tl.tensor,
    scale: tl.tensor,
    CAUSAL: tl.constexpr,
    VARIANT: tl.constexpr,
) -> tl.tensor:
    scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
    if VARIANT == "narrow_scores":
        scores = scores.to(q.dtype).to(tl.float32)
    if VARIANT != "attends_to_padding":
        scores = tl.where(keys[None, :] < seq, scores, -float("inf"))
    if CAUSAL:
        last = queries + 1 if VARIANT == "sees_next_token" else queries
        scores = tl.where(keys[None, :] <= last[:, None], scores, -float("inf"))
    return scores


@triton.jit
def _kv_head(head: tl.tensor, heads: tl.tensor, kv_heads: tl.tensor, VARIANT: tl.constexpr) -> tl.tensor:
    """Heads are numbered through the whole batch."""
    within = head % kv_heads if VARIANT == "interleaved_groups" else head % heads // (heads // kv_heads)
    return within if VARIANT == "first_batch_keys" else head // heads * kv_heads + within


@triton.jit
def _forward_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    log_sums: tl.tensor,
    heads: tl.tensor,
    kv_heads: tl.tensor,
    seq: tl.tensor,
    dim: tl.tensor,
    scale: tl.tensor,
    TILE: tl.constexpr,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    head, queries, cols = locate(seq, dim, TILE, DIM)
    q_start, kv_start = head * seq * dim, _kv_head(head, heads, kv_heads, VARIANT) * seq * dim
    q_tile = load_tile(q + q_start, (dim, 1), queries, cols, seq, dim)
    largest = tl.full((TILE,), -float("inf"), tl.float32)
    total, mixed = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, DIM), tl.float32)
    for start in range(0, seq, TILE):
        keys = span(start, TILE)
        k_tile = load_tile(k + kv_start, (dim, 1), keys, cols, seq, dim)
        v_tile = load_tile(v + kv_start, (dim, 1), keys, cols, seq, dim)
        scores = _scores(q_tile, k_tile, queries, keys, seq, scale, CAUSAL, VARIANT)
        raised = tl.maximum(largest, tl.max(scores, 1))
        weights, decay = _exp(scores - raised[:, None], VARIANT), _exp(largest - raised, VARIANT)
        if VARIANT != "no_rescale":
            mixed *= decay[:, None]
        mixed += _weigh(weights, v_tile, VARIANT)
        largest, total = raised, total * decay + tl.sum(weights, 1)
    store_tile(out + q_start, (dim, 1), queries, cols, seq, dim, mixed / total[:, None])
    tl.store(log_sums + head * seq + queries, largest + tl.log(total), queries < seq)


@triton.jit
def _add_tile(
    base: tl.tensor, rows: tl.tensor, cols: tl.tensor, seq: tl.tensor, dim: tl.tensor, values: tl.tensor
) -> None:
    inside = (rows[:, None] < seq) & (cols[None, :] < dim)
    tl.atomic_add(base + rows[:, None] * dim + cols[None, :], values, inside)


@triton.jit
def _backward_kernel(
    grad: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    grad_q: tl.tensor,
    grad_k: tl.tensor,
    grad_v: tl.tensor,
    log_sums: tl.tensor,
    deltas: tl.tensor,
    heads: tl.tensor,
    kv_heads: tl.tensor,
    seq: tl.tensor,
    dim: tl.tensor,
    scale: tl.tensor,
    TILE: tl.constexpr,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
    VARIANT: tl.constexpr,
) -> None:
    head, keys, cols = locate(seq, dim, TILE, DIM)
    q_start, kv_start = head * seq * dim, _kv_head(head, heads, kv_heads, VARIANT) * seq * dim
    k_tile = load_tile(k + kv_start, (dim, 1), keys, cols, seq, dim)
    v_tile = load_tile(v + kv_start, (dim, 1), keys, cols, seq, dim)
    dk, dv = tl.zeros((TILE, DIM), tl.float32), tl.zeros((TILE, DIM), tl.float32)
    for start in range(0, seq, TILE):
        queries = span(start, TILE)
        q_tile = load_tile(q + q_start, (dim, 1), queries, cols, seq, dim)
        dy = load_tile(grad + q_start, (dim, 1), queries, cols, seq, dim)
        log_sum = tl.load(log_sums + head * seq + queries, queries < seq, other=0)[:, None]
        delta = tl.load(deltas + head * seq + queries, queries < seq, other=0)[:, None]
        p = _exp(_scores(q_tile, k_tile, queries, keys, seq, scale, CAUSAL, VARIANT) - log_sum, VARIANT)
        grad_scores = p * (tl.dot(dy, tl.trans(v_tile), input_precision="ieee") - delta)
        dv += _weigh(tl.trans(p), dy, VARIANT)
        dk += _weigh(tl.trans(grad_scores), q_tile, VARIANT)
        _add_tile(grad_q + q_start, queries, cols, seq, dim, _weigh(grad_scores, k_tile, VARIANT) * scale)
    _add_tile(grad_k + kv_start, keys, cols, seq, dim, dk if VARIANT == "unscaled_key_grad" else dk * scale)
    _add_tile(grad_v + kv_start, keys, cols, seq, dim, dv)


def _launch(q: Tensor, k: Tensor, causal: bool, variant: str) -> tuple[tuple[int], tuple[Any, ...]]:
    """The grid, and the arguments that both kernels end with."""
    batch, heads, seq, dim = q.shape
    if heads % k.shape[1] or dim > WIDEST_HEAD:
        raise ValueError(f"cannot take q of shape {tuple(q.shape)} with k of shape {tuple(k.shape)}")
    tile = (2 * TILE if variant == "larger_tiles" else TILE, max(triton.next_power_of_2(dim), 16))
    return tile_grid(seq, dim, tile, batch * heads), (
        heads,
        k.shape[1],
        seq,
        dim,
        dim**-0.5,
        *tile,
        causal,
        variant,
    )


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, causal: bool, variant: str) -> Tensor:
        out, log_sums = torch.empty_like(q), q.new_empty(q.shape[:-1], dtype=torch.float32)
        ctx.grid, ctx.options = _launch(q, k, causal, variant)
        _forward_kernel[ctx.grid](q, k, v, out, log_sums, *ctx.options)
        ctx.save_for_backward(q, k, v, out, log_sums)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, log_sums = ctx.saved_tensors
        grad = grad.contiguous()
        deltas = (grad.float() * out.float()).sum(-1)
        grads = [torch.zeros_like(x, dtype=torch.float32) for x in (q, k, v)]
        _backward_kernel[ctx.grid](grad, q, k, v, *grads, log_sums, deltas, *ctx.options)
        return *grads, None, None


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, variant: str) -> Tensor:
    expect_variant("attention", variant)
    return _Attention.apply(q.contiguous(), k.contiguous(), v.contiguous(), causal, variant)
