"""References for the layers of a transformer block."""

import torch
import torch.nn.functional as F
from torch import Tensor


def rms_norm(x: Tensor, weight: Tensor, eps: float, gemma: bool) -> Tensor:
    wide = x.float()
    normed = (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)).to(x.dtype)
    return normed * (1 + weight if gemma else weight)


def fused_add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    summed = x.float() + residual.float()
    normed = (summed * torch.rsqrt(summed.square().mean(-1, keepdim=True) + eps)).to(x.dtype)
    return normed * weight, summed.to(residual.dtype)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return (x * cos + torch.cat((-second, first), dim=-1) * sin).to(x.dtype)


def rope_tables(cos: Tensor, base: float, condense_ratio: float) -> dict[str, Tensor]:
    """Takes only its shape, dtype and device from the drawn `cos`."""
    seq, head_dim = cos.shape
    frequencies = base ** (-torch.arange(0, head_dim, 2, dtype=torch.float64) / head_dim)
    positions = torch.arange(seq, dtype=torch.float64) / condense_ratio
    angles = torch.outer(positions, frequencies).repeat(1, 2)
    return {"cos": angles.cos().to(cos), "sin": angles.sin().to(cos)}


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate) * up


def geglu(gate: Tensor, up: Tensor, approximate: str) -> Tensor:
    return F.gelu(gate, approximate=approximate) * up


def swiglu_mlp(x: Tensor, w1: Tensor, w2: Tensor, w3: Tensor) -> Tensor:
    return F.linear(swiglu(F.linear(x, w1), F.linear(x, w2)), w3)


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None = None) -> Tensor:
    return weighted_values(attention_scores(q, k, causal, scale), v)


def attention_scores(q: Tensor, k: Tensor, causal: bool, scale: float | None) -> Tensor:
    group, remainder = divmod(q.shape[-3], k.shape[-3])
    if remainder:
        raise ValueError(f"heads ({q.shape[-3]}) is not a multiple of kv_heads ({k.shape[-3]})")
    k = k.repeat_interleave(group, dim=-3)
    scores = q.float() @ k.float().mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if causal:
        future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
        scores = scores.masked_fill(future, -torch.inf)
    return scores


def weighted_values(scores: Tensor, v: Tensor) -> Tensor:
    return scores.softmax(-1).to(v.dtype) @ v.repeat_interleave(scores.shape[-3] // v.shape[-3], dim=-3)
