"""The small steps of a decoding loop. Caches are (batch, features, positions)."""

import torch.nn.functional as F
from torch import Tensor


def write_position(cache: Tensor, value: Tensor, position: int) -> Tensor:
    written = cache.clone()
    written[..., position] = value
    return written


def read_position(cache: Tensor, position: int) -> Tensor:
    return cache[..., position].clone()


def grow_buffer(cache: Tensor, extra: int) -> Tensor:
    return F.pad(cache, (0, extra))


def add_to_slot(counts: Tensor, slot: int, amount: int) -> Tensor:
    updated = counts.clone()
    updated[slot] += amount
    return updated


def has_nan_inf(x: Tensor, flag: Tensor) -> Tensor:
    return flag | ~x.isfinite().all()


def penalize_logits(
    logits: Tensor, counts: Tensor, temperature: float, frequency_penalty: float, presence_penalty: float
) -> Tensor:
    penalty = frequency_penalty * counts.float() + presence_penalty * (counts > 0).float()
    return (logits.float() / temperature - penalty).to(logits.dtype)
