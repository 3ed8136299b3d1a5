"""References for losses over a vocabulary."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def log_softmax(x: Tensor) -> Tensor:
    return x.log_softmax(-1)


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    loss = F.cross_entropy(
        logits.float(),
        target,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        reduction=reduction,
    )
    return loss.to(logits.dtype)


def fused_linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    return cross_entropy(F.linear(x, weight).float(), target, ignore_index, label_smoothing, reduction)


def ignore_targets(
    target: Tensor, ignore_index: int, ignored_fraction: float, rng: np.random.Generator
) -> dict[str, Tensor]:
    if not ignored_fraction:
        return {}
    # An exact count, rounded down, so that a mean always has a row left to divide by.
    ignored = rng.permutation(target.numel()) < int(ignored_fraction * target.numel())
    mask = torch.from_numpy(ignored).reshape(target.shape).to(target.device)
    return {"target": target.masked_fill(mask, ignore_index)}
