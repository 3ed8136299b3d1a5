"""References for the mutation benchmark, written from each op's maths. Options keep their kernel's names."""

import torch
import torch.nn.functional as F
from torch import Tensor

from harness.ops.transformer import rope as rotated


def _normed(x: Tensor, eps: float) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def rms_norm(
    X: Tensor, W: Tensor | None, eps: float, offset: float = 0.0, casting_mode: str = "llama"
) -> Tensor:
    normed = _normed(X.float(), eps)
    if W is None:
        return normed.to(X.dtype)
    return ((normed.to(X.dtype) if casting_mode == "llama" else normed) * (offset + W.float())).to(X.dtype)


def add_rms_norm(
    X: Tensor, R: Tensor, W: Tensor, eps: float, offset: float = 0.0, casting_mode: str = "llama"
) -> tuple[Tensor, Tensor]:
    return rms_norm(total := X + R, W, eps, offset, casting_mode), total


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    return F.group_norm(x, groups, weight, bias, eps)


def relu_squared(x: Tensor) -> Tensor:
    return x.relu().square()


def sparsemax(x: Tensor) -> Tensor:
    wide = x.float() - x.float().amax(-1, keepdim=True).detach()
    ordered, ranks = wide.sort(-1, descending=True).values, torch.arange(1, x.shape[-1] + 1, device=x.device)
    # Through the support, as the maximum's own gradient is no gradient of the result where ranks tie.
    support = wide > ((ordered.cumsum(-1) - 1) / ranks).amax(-1, keepdim=True)
    threshold = (wide.where(support, 0).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return (wide - threshold).relu().to(x.dtype)


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    return F.embedding(ids, table)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """Only the first half of each table is read, as both halves of a head turn by the same angles."""
    cos, sin = (table.chunk(2, -1)[0].repeat(1, 1, 2)[:, None] for table in (cos, sin))
    return rotated(q, cos, sin), rotated(k, cos, sin)


def interleaved_rope(q: Tensor, k: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
    cos, sin = turns[:, None].unbind(-1)
    pairs = ((x[..., 0::2].float(), x[..., 1::2].float()) for x in (q, k))
    return tuple(
        torch.stack((a * cos - b * sin, a * sin + b * cos), -1).flatten(-2).to(q.dtype) for a, b in pairs
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    lse_square_scale: float = 0.0,
    softcap: float | None = None,
) -> dict[str, Tensor]:
    logits = input.float() if softcap is None else softcap * torch.tanh(input.float() / softcap)
    weight = None if weight is None else weight.float()
    loss = F.cross_entropy(logits, target, weight, reduction=reduction, label_smoothing=label_smoothing)
    counts = target != -100
    z = torch.where(counts, lse_square_scale * logits.logsumexp(-1).square(), 0)
    z = z if reduction == "none" else z.sum() / (counts.sum() if reduction == "mean" else 1)
    predicted = logits.argmax(-1).where(counts, -1)
    hits = (predicted == target).float()
    return {
        "loss": (loss + z).to(input.dtype),
        "z_loss": z.detach().to(input.dtype),
        "token_accuracy": hits if reduction == "none" else hits.sum() / counts.sum(),
        "predicted_tokens": predicted,
    }


def kl_div(
    input: Tensor, target: Tensor, reduction: str, log_target: bool = False, eps: float = 1e-10
) -> Tensor:
    p, log_q = target.float(), input.float()
    terms = p.exp() * (p - log_q) if log_target else p * (p.clamp(min=eps).log() - log_q)
    return terms if reduction == "none" else terms.sum() / (len(terms) if reduction == "batchmean" else 1)


def jsd(input: Tensor, target: Tensor, shift_labels: Tensor | None = None, beta: float = 0.5) -> Tensor:
    """Of log-probabilities. At a `beta` of 0 or 1 it is the KL divergence, one way or the other."""
    log_q, log_p = input.float(), target.float()
    if beta in (0, 1):
        terms = log_q.exp() * (log_q - log_p) if beta else log_p.exp() * (log_p - log_q)
    else:
        weights = log_p.new_tensor([beta, 1 - beta]).log()
        log_m = torch.logaddexp(log_p + weights[0], log_q + weights[1])
        terms = beta * log_p.exp() * (log_p - log_m) + (1 - beta) * log_q.exp() * (log_q - log_m)
    kept = terms if shift_labels is None else terms[shift_labels != -100]
    return (kept.sum() / max(len(kept), 1)).to(input.dtype)


def dyt(x: Tensor, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return (gamma.float() * torch.tanh(alpha.float() * x.float()) + beta.float()).to(x.dtype)


def tvd(input: Tensor, target: Tensor, reduction: str) -> Tensor:
    terms = (input.float() - target.float()).abs() / 2
    return terms if reduction == "none" else terms.sum() / (len(terms) if reduction == "batchmean" else 1)


def poly_norm(X: Tensor, W: Tensor, B: Tensor, eps: float = 1e-6) -> Tensor:
    powers = (W[index].float() * _normed(X.float() ** (3 - index), eps) for index in range(3))
    return sum(powers, B.float()).to(X.dtype)


def modulated_rms_norm(
    X: Tensor, W: Tensor, scale: Tensor, shift: Tensor | None = None, eps: float = 1e-6, offset: float = 0.0
) -> Tensor:
    scaled = rms_norm(X, W, eps, offset) * (1 + scale)
    return scaled if shift is None else scaled + shift


def mrope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, sections: list[int]) -> tuple[Tensor, Tensor]:
    """Each section of a head's first half takes its angles from another of the three tables."""

    def merged(tables: Tensor) -> Tensor:
        parts = tables.chunk(2, -1)[0].split(list(sections), -1)
        return torch.cat([part[index] for index, part in enumerate(parts)], -1).repeat(1, 1, 2)

    return rope(q, k, merged(cos), merged(sin))
