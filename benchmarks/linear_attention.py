"""Gated linear attention, as a Triton kernel that works in chunks and as the step-by-step reference."""

from typing import Any

import torch
import triton
import triton.language as tl

CHUNK = tl.constexpr(16)


def stepwise(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    """At each token S = diag(exp(g)) S + k v^T, and the output is S^T q. Each is [heads, seq, dim]."""
    dtype, outputs = q.dtype, []
    q, k, v, g = (each.float() for each in (q, k, v, g))
    state = q.new_zeros(len(q), q.shape[2], v.shape[2])
    for token in range(q.shape[1]):
        state = g[:, token, :, None].exp() * state + k[:, token, :, None] * v[:, token, None]
        outputs.append((q[:, token, :, None] * state).sum(1))
    return torch.stack(outputs, 1).to(dtype)


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.dot(a, b, input_precision="ieee")


@triton.jit
def _chunk(q: tl.tensor, k: tl.tensor, v: tl.tensor, g: tl.tensor, at: tl.tensor) -> tuple[tl.tensor, ...]:
    """Returns q, k and v, the decays between tokens, and those from the chunk's start and to its end."""
    tokens, gates = tl.arange(0, CHUNK), tl.load(g + at).to(tl.float32)
    summed = tl.cumsum(gates, 0)
    is_earlier = (tokens[:, None] >= tokens[None, :])[:, :, None]
    between = tl.exp(tl.where(is_earlier, summed[:, None, :] - summed[None, :, :], float("-inf")))
    whole = tl.sum(gates, 0)
    query, key = tl.load(q + at).to(tl.float32), tl.load(k + at).to(tl.float32)
    value = tl.load(v + at).to(tl.float32)
    return query, key, value, between, tl.exp(summed), tl.exp(whole[None, :] - summed), tl.exp(whole)[:, None]


@triton.jit
def _forward(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    g: tl.tensor,
    out: tl.tensor,
    states: tl.tensor,
    chunks: tl.tensor,
    DIM: tl.constexpr,
) -> None:
    lanes = tl.arange(0, DIM)
    state = tl.zeros((DIM, DIM), tl.float32)
    for step in range(chunks):
        chunk = tl.program_id(0) * chunks + step
        at = (chunk * CHUNK + tl.arange(0, CHUNK))[:, None] * DIM + lanes[None, :]
        query, key, value, between, since, until, across = _chunk(q, k, v, g, at)
        tl.store(states + (chunk * DIM + lanes)[:, None] * DIM + lanes[None, :], state)
        weights = tl.sum(query[:, None, :] * key[None, :, :] * between, 2)
        tl.store(out + at, _dot(weights, value) + _dot(query * since, state))
        state = across * state + _dot(tl.trans(key * until), value)


@triton.jit
def _backward(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    g: tl.tensor,
    upstream: tl.tensor,
    states: tl.tensor,
    dq: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    dg: tl.tensor,
    chunks: tl.tensor,
    DIM: tl.constexpr,
) -> None:
    lanes = tl.arange(0, DIM)
    carried, later = tl.zeros((DIM, DIM), tl.float32), tl.zeros((DIM,), tl.float32)
    for step in range(chunks):
        chunk = (tl.program_id(0) + 1) * chunks - 1 - step
        at = (chunk * CHUNK + tl.arange(0, CHUNK))[:, None] * DIM + lanes[None, :]
        query, key, value, between, since, until, across = _chunk(q, k, v, g, at)
        state = tl.load(states + (chunk * DIM + lanes)[:, None] * DIM + lanes[None, :])
        given = tl.load(upstream + at).to(tl.float32)
        pairs = _dot(given, tl.trans(value))[:, :, None] * between
        of_query = tl.sum(pairs * key[None, :, :], 1) + _dot(given, tl.trans(state)) * since
        of_key = tl.sum(pairs * query[:, None, :], 0) + _dot(value, tl.trans(carried)) * until
        weights = tl.sum(query[:, None, :] * key[None, :, :] * between, 2)
        of_sums = query * of_query - key * of_key
        tl.store(dq + at, of_query)
        tl.store(dk + at, of_key)
        tl.store(dv + at, _dot(tl.trans(weights), given) + _dot(key * until, carried))
        tl.store(dg + at, tl.cumsum(of_sums, 0, reverse=True) + later[None, :])
        carried = across * carried + _dot(tl.trans(query * since), given)
        later += tl.sum(of_sums, 0)


class Chunked(torch.autograd.Function):
    """A program for each head. The tensors are contiguous, with whole chunks and a power of two as `dim`."""

    @staticmethod
    def forward(ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
        heads, chunks, dim = len(q), q.shape[1] // CHUNK.value, q.shape[2]
        out, states = torch.empty_like(v), q.new_empty((heads, chunks, dim, dim), dtype=torch.float32)
        _forward[(heads,)](q, k, v, g, out, states, chunks, dim)
        ctx.save_for_backward(q, k, v, g, states)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, ...]:
        *inputs, states = ctx.saved_tensors
        heads, chunks, dim, _ = states.shape
        gradients = tuple(map(torch.empty_like, inputs))
        _backward[(heads,)](*inputs, upstream.contiguous(), states, *gradients, chunks, dim)
        return gradients
