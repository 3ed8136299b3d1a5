"""References for attention over packed sequences, over a paged cache, and in a window."""

import torch
from torch import Tensor

from harness.ops.ragged import per_sequence
from harness.ops.transformer import attention, attention_scores, weighted_values


def varlen_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, causal: bool, scale: float | None = None
) -> Tensor:
    heads_first = [packed.transpose(0, 1) for packed in (q, k, v)]
    sequences = per_sequence(cu_seqlens.diff(), heads_first, 1)
    outs = [attention(queries, keys, values, causal, scale) for queries, keys, values in sequences]
    return torch.cat(outs, 1).transpose(0, 1)


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    seq_lens: Tensor,
    scale: float | None = None,
) -> Tensor:
    """Slots past a sequence's length may hold anything. A sequence of no keys gives zeros."""
    slots = torch.arange(block_table.shape[1] * k_cache.shape[1], device=q.device)
    unused = slots >= seq_lens[:, None]
    k, v = (
        cache[block_table.long()].flatten(1, 2).masked_fill(unused[..., None, None], 0).transpose(1, 2)
        for cache in (k_cache, v_cache)
    )
    hidden = unused & (seq_lens[:, None] > 0)
    scores = attention_scores(q[:, :, None], k, False, scale).masked_fill(hidden[:, None, None], -torch.inf)
    return weighted_values(scores, v)[:, :, 0]


def window_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    window: int | None,
    softcap: float | None,
    scale: float | None = None,
) -> Tensor:
    scores = attention_scores(q, k, False, scale)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    behind = torch.arange(q.shape[-2], device=q.device)[:, None] - torch.arange(k.shape[-2], device=q.device)
    hidden = (behind.abs() >= (window or k.shape[-2] + q.shape[-2])) | ((behind < 0) & causal)
    return weighted_values(scores.masked_fill(hidden, -torch.inf), v)


def attention_lse(
    q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None = None
) -> tuple[Tensor, Tensor]:
    scores = attention_scores(q, k, causal, scale)
    return weighted_values(scores, v), scores.logsumexp(-1)
