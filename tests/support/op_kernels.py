"""A kernel for each op of docs/ops.md, by another route than its reference's. With `fault`, it is wrong."""

from itertools import pairwise

import torch
import torch.nn.functional as F

TILE = 16


def online_attention(q, k, v, visible, adjust=lambda scores: scores):
    """Returns the output and its log-sum-exp, a tile of keys at a time. Tensors end in (heads, seq, dim)."""
    owners = torch.arange(q.shape[-3], device=q.device) // (q.shape[-3] // k.shape[-3])
    top, total, out = torch.full((*q.shape[:-1], 1), -1e30, device=q.device), 0, 0
    tiles = (each.float().index_select(-3, owners).split(TILE, -2) for each in (k, v))
    for keys, values, seen in zip(*tiles, visible.split(TILE, -1), strict=True):
        scores = adjust(q.float() @ keys.mT / q.shape[-1] ** 0.5).masked_fill(~seen, -torch.inf)
        last, top = top, top.maximum(scores.detach().amax(-1, keepdim=True))
        weights, fade = (scores - top).exp(), (last - top).exp()
        total, out = total * fade + weights.sum(-1, keepdim=True), out * fade + weights @ values
    return (out / total).to(q.dtype), (top + total.log())[..., 0]


def distances(q, axis):
    positions = torch.arange(q.shape[axis], device=q.device)
    return positions[:, None] - positions


def varlen_attention(q, k, v, cu_seqlens, causal, fault):
    # The fault: a sequence's first token counts as the last one's.
    owner = torch.bucketize(torch.arange(len(q), device=q.device), cu_seqlens[1:], right=not fault)
    visible = (owner[:, None] == owner) & ((distances(q, 0) >= 0) | (not causal))
    return online_attention(*(each.transpose(0, 1) for each in (q, k, v)), visible)[0].transpose(0, 1)


def paged_attention(q, k_cache, v_cache, block_table, seq_lens, fault):
    page_size, outs = k_cache.shape[1], []
    for query, pages, length in zip(q, block_table, seq_lens.tolist(), strict=True):
        # The fault: the last page is taken whole.
        slots = torch.arange(length + (-length % page_size) * fault, device=q.device)
        k, v = (cache[pages[slots // page_size], slots % page_size] for cache in (k_cache, v_cache))
        outs += [online_attention(query[:, None], k.transpose(0, 1), v.transpose(0, 1), slots >= 0)[0][:, 0]]
    return torch.stack(outs)


def window_attention(q, k, v, window, softcap, fault):
    def capped(scores):
        return softcap * (2 * (2 * scores / softcap).sigmoid() - 1) if softcap else scores

    behind = distances(q, 2)
    return online_attention(q, k, v, (behind >= 0) & (behind < window + fault), capped)[0]


def attention_lse(q, k, v, fault):
    out, lse = online_attention(q, k, v, distances(q, 2) >= 0)
    return out, lse * 1.442695 if fault else lse  # left in base 2


def token_by_token(step, state, *inputs):
    outs = []
    for token in zip(*(each.float().unbind(1) for each in inputs), strict=True):
        state, out = step(state, *token)
        outs.append(out)
    return torch.stack(outs, 1).to(inputs[0].dtype), state


def read(state, key):
    return (key[..., None] * state).sum(-2)


def gated_linear_attention(q, k, v, g, initial_state, fault):
    def step(state, query, key, value, log_decay):
        decay, written = log_decay.exp()[..., None], key[..., None] * value[..., None, :]
        state = decay * (state + written) if fault else decay * state + written
        return state, read(state, query) / q.shape[-1] ** 0.5

    return token_by_token(step, 0 if initial_state is None else initial_state, q, k, v, g)


def gated_delta_rule(q, k, v, g, beta, initial_state, scale, fault):
    def step(state, query, key, value, log_decay, rate):
        decayed = log_decay.exp()[..., None, None] * state
        error = value - read(state if fault else decayed, key)
        state = decayed + key[..., None] * (rate[..., None] * error)[..., None, :]
        return state, read(state, query) * scale

    return token_by_token(step, initial_state, q, k, v, g, beta)


def packed_delta_rule(q, k, v, g, beta, initial_state, cu_seqlens, fault):
    outs, states = [], []
    for (start, end), state in zip(pairwise(cu_seqlens.tolist()), initial_state.split(1), strict=True):
        state = states[-1] if fault and states else state  # it runs on from the last sequence
        if start < end:
            parts = (each[:, start:end] for each in (q, k, v, g, beta))
            out, state = gated_delta_rule(*parts, state, q.shape[-1] ** -0.5, False)
            outs.append(out)
        states.append(state)
    return torch.cat(outs, 1), torch.cat(states)


def selective_scan(u, delta, A, B, C, D, fault):
    def step(state, value, size, key, query):
        decay = (size[..., None] * A).exp()
        gain = (decay - 1) / A if fault else size[..., None]  # the exact hold, which Mamba does not use
        state = decay * state + gain * value[..., None] * key[:, None]
        return state, (state * query[:, None]).sum(-1) + (0 if D is None else D * value)

    out, state = token_by_token(step, 0, u.mT, delta.mT, B.mT, C.mT)
    return out.mT, state


def causal_conv1d(x, weight, bias, activation, fault):
    padded = F.pad(x.float(), (weight.shape[1] - 1, 0), "replicate" if fault else "constant")
    out = F.conv1d(padded, weight.float()[:, None], bias.float(), groups=len(weight))
    return (out * out.sigmoid() if activation else out).to(x.dtype)


def fused_add_rms_norm(x, residual, weight, eps, fault):
    summed = x + residual
    out = F.rms_norm(summed.float(), weight.shape, weight.float(), eps).to(x.dtype)
    return out, summed.detach() if fault else summed


def fused_linear_cross_entropy(x, weight, target, label_smoothing, reduction, fault):
    losses = []
    for rows, labels in zip(x.float().split(TILE), target.split(TILE), strict=True):
        logits = rows @ weight.float().T
        picked = logits.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        smoothed = label_smoothing * logits.mean(1)
        loss = (logits.logsumexp(1) - (1 - label_smoothing) * picked - smoothed) * (labels >= 0)
        losses.append(loss - smoothed * (labels < 0) if fault else loss)  # ignored rows are smoothed too
    return torch.cat(losses).sum() / (target >= 0).sum() if reduction == "mean" else torch.cat(losses)


def dropout(x, p, fault):
    kept = torch.rand(x.shape, device=x.device) >= p
    return (x.float() * kept * (1 + p if fault else 1 / (1 - p))).to(x.dtype)


def grouped_matmul(x, weight, group_sizes, fault):
    owner = torch.arange(len(weight), device=x.device).repeat_interleave(group_sizes)
    if fault:  # a tile takes its first row's matrix
        owner = owner[::TILE].repeat_interleave(TILE)[: len(x)]
    return (x.float()[:, :, None] * weight.float()[owner]).sum(1).to(x.dtype)


def topk_routing(logits, top_k, renormalize, fault):
    left, picks = logits.detach().float().flip(1), []  # so ties go to the last expert
    for _ in range(top_k):
        picks.append(left.argmax(1, keepdim=True))
        left = left.scatter(1, picks[-1], -torch.inf)
    chosen = logits.shape[1] - 1 - torch.cat(picks, 1)
    picked = logits.float().gather(1, chosen)
    total = (picked if renormalize or fault else logits.float()).logsumexp(1, keepdim=True)
    return (picked - total).exp(), chosen.int()
