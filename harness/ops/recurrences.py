"""References for linear recurrences, with a float32 state.

The two kinds of linear attention work in chunks, as their kernels do, so that the bound expects the rounding
of a chunk's summed decays. With `cu_seqlens`, the batch is 1 and there is a state for each packed sequence.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.ops.ragged import per_sequence

CHUNK = 32
Recurrence = Callable[..., tuple[Tensor, Tensor]]  # from a state and chunked inputs, to outputs and a state


def gated_linear_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    initial_state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """At each token S = diag(exp(g)) S + k v^T, and the output is scale S^T q."""
    return _in_chunks(_gated_chunks, (q, k, v, g), initial_state, cu_seqlens, scale)


def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    initial_state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """At each token S = exp(g) (I - beta k k^T) S + beta k v^T, and the output is scale S^T q."""
    return _in_chunks(
        _delta_chunks, (q, k, v, g[..., None], beta[..., None]), initial_state, cu_seqlens, scale
    )


def selective_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """At each token h = exp(delta A) h + delta u B, and the output is h . C + D u."""
    step, value = (each.float().movedim(-1, 0)[..., None] for each in (delta, u))
    key, query = (each.float().movedim(-1, 0)[:, :, None] for each in (B, C))
    start = step.new_zeros(len(u), *A.shape)
    states = _states(start, (step * A).exp(), step * value * key, torch.mul)
    out = (states[1:] * query).sum(-1).movedim(0, -1)
    return (out if D is None else out + D[:, None] * u.float()).to(u.dtype), states[-1]


def causal_conv1d(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
    if activation not in (None, "silu", "swish"):
        raise ValueError(f"the activation is silu or null, not {activation!r}")
    width = weight.shape[-1]
    # One window too many, as there must be one even where there is no token.
    windows = F.pad(x.float(), (width, 0)).unfold(-1, width, 1)[:, :, 1:]
    out = (windows * weight.float()[:, None]).sum(-1)
    out = out if bias is None else out + bias[:, None]
    return (F.silu(out) if activation else out).to(x.dtype)


def _gated_chunks(start: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    so_far = g.cumsum(-2)
    whole = so_far[..., -1:, :]
    states = _states(start, whole.mT.exp(), (k * (whole - so_far).exp()).mT @ v, torch.mul)
    scores = (q[..., :, None, :] * k[..., None, :, :] * _decays_between(so_far)).sum(-1)
    return (q * so_far.exp()) @ states[:-1] + scores @ v, states[-1]


def _delta_chunks(
    start: Tensor, q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    so_far = g.cumsum(-2)
    whole, between = so_far[..., -1:, :], _decays_between(so_far)[..., 0]
    # A token writes `fresh - recalled @ state`, which depends on what the chunk's earlier tokens wrote.
    fresh, recalled = torch.linalg.solve_triangular(
        (beta * (k @ k.mT) * between).tril(-1),
        beta * torch.cat([v, k * so_far.exp()], -1),
        upper=False,
        unitriangular=True,
    ).split([v.shape[-1], k.shape[-1]], -1)
    faded = (k * (whole - so_far).exp()).mT
    kept = whole.exp() * torch.eye(k.shape[-1], device=k.device) - faded @ recalled
    states = _states(start, kept, faded @ fresh, torch.matmul)
    written = fresh - recalled @ states[:-1]
    return (q * so_far.exp()) @ states[:-1] + (q @ k.mT * between) @ written, states[-1]


def _decays_between(so_far: Tensor) -> Tensor:
    """Returns how much of each token of a chunk is left at each later one, as (later, earlier, channel)."""
    future = torch.ones(CHUNK, CHUNK, dtype=torch.bool, device=so_far.device).triu(1)[..., None]
    return (so_far[..., :, None, :] - so_far[..., None, :, :]).masked_fill(future, -torch.inf).exp()


def _in_chunks(
    recurrence: Recurrence,
    inputs: Sequence[Tensor],
    states: Tensor | None,
    cu_seqlens: Tensor | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """Runs it on inputs of (batch, seq, heads, size), cut into (chunks, batch, heads, CHUNK, size)."""

    def run(start: Tensor, parts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        seq = parts[0].shape[1]
        padded = (F.pad(part.float(), (0, 0, 0, 0, 0, -seq % CHUNK)) for part in parts)
        chunks = (
            part.unflatten(1, (part.shape[1] // CHUNK, CHUNK)).permute(1, 0, 3, 2, 4) for part in padded
        )
        out, state = recurrence(start, *chunks)
        return out.permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :seq], state

    q, _, v = inputs[:3]
    count = len(q) if cu_seqlens is None else len(cu_seqlens) - 1
    if states is not None and len(states) != count:
        raise ValueError(f"there are {len(states)} initial states for {count} sequences")
    if cu_seqlens is not None and len(q) != 1:
        raise ValueError(f"packed sequences have a batch of 1, not {len(q)}")
    states = (q.new_zeros(count, *q.shape[2:], v.shape[-1]) if states is None else states).float()
    if cu_seqlens is None or not q.shape[1]:
        out, states = run(states, inputs) if cu_seqlens is None else (v.float(), states.clone())
    else:
        used = cu_seqlens.diff().nonzero()[:, 0]
        results = list(map(run, states[used].split(1), per_sequence(cu_seqlens.diff(), inputs, 1)))
        out = torch.cat([each for each, _ in results], 1)
        states = states.index_copy(0, used, torch.cat([each for _, each in results]))
    return (out * (q.shape[-1] ** -0.5 if scale is None else scale)).to(v.dtype), states


def _states(start: Tensor, factors: Tensor, terms: Tensor, times: Callable[..., Tensor]) -> Tensor:
    """Returns `start` and each state after it along the first axis: times(factor, last state) + term."""
    if not len(terms):
        return start[None].clone()
    # Two steps make one, so the depth grows with the logarithm of the length.
    paired = len(terms) // 2 * 2
    first, second = slice(0, paired, 2), slice(1, paired, 2)
    merged = times(factors[second], factors[first]), times(factors[second], terms[first]) + terms[second]
    even = _states(start, *merged, times)
    odd = times(factors[::2], even[: len(terms) - paired // 2]) + terms[::2]
    return torch.cat([torch.stack([even[: len(odd)], odd], 1).flatten(0, 1), even[len(odd) :]])
