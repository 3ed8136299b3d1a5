"""References for a mixture of experts and its parts."""

import torch
from torch import Tensor

from harness.ops.ragged import per_sequence
from harness.ops.transformer import swiglu_mlp


def moe_swiglu(
    x: Tensor, router_logits: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor, top_k: int
) -> Tensor:
    if top_k > len(w_gate):
        raise ValueError(f"top_k ({top_k}) is more than the number of experts ({len(w_gate)})")
    # A stable sort gives a tie to the first expert; topk leaves it unspecified.
    logits, chosen = router_logits.float().sort(dim=-1, descending=True, stable=True)
    shares, chosen = logits[:, :top_k].softmax(-1), chosen[:, :top_k]
    out = torch.zeros_like(x, dtype=torch.float32)
    for expert, weights in enumerate(zip(w_gate, w_up, w_down, strict=True)):
        token, rank = torch.where(chosen == expert)
        out = out.index_add(0, token, shares[token, rank, None] * swiglu_mlp(x[token], *weights))
    return out.to(x.dtype)


def topk_routing(logits: Tensor, top_k: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    # Of the probabilities, so that experts whose share underflows count as tied.
    weights, chosen = logits.float().softmax(-1).topk(top_k)
    return weights / weights.sum(-1, keepdim=True) if renormalize else weights, chosen.int()


def grouped_matmul(x: Tensor, weight: Tensor, group_sizes: Tensor) -> Tensor:
    matrices = weight[group_sizes > 0] if len(x) else weight[:1]
    groups = per_sequence(group_sizes, [x], 0)
    return torch.cat([rows @ matrix for (rows,), matrix in zip(groups, matrices, strict=True)])
