"""Table lookups. They gather in float32, so that the gradients of repeated entries are summed in it."""

from bisect import bisect_left

import torch
import torch.nn.functional as F
from torch import Tensor


def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    """`ids` without a seq axis give (batch, hidden)."""
    return F.embedding(ids, weight.float()).movedim(-1, 1).to(weight.dtype)


def position_bias(table: Tensor, keys: int, queries: int, max_distance: int, bidirectional: bool) -> Tensor:
    ahead = torch.arange(keys, device=table.device)[:, None] - torch.arange(queries, device=table.device)
    per_direction = table.shape[1] // (2 if bidirectional else 1)
    distance = ahead.abs() if bidirectional else (-ahead).clamp(min=0)
    starts = torch.tensor(_bucket_starts(per_direction, max_distance), device=table.device)
    bucket = torch.bucketize(distance, starts, right=True) - 1
    if bidirectional:
        bucket = bucket + per_direction * (ahead > 0)
    return table.float()[:, bucket].to(table.dtype)


def _bucket_starts(count: int, max_distance: int) -> list[int]:
    """Each bucket's smallest distance. In integers, as a logarithm can round either way on a boundary."""
    exact = count // 2
    wide = count - exact
    if not 0 < exact < max_distance:
        raise ValueError(f"{count} buckets a direction do not suit a max_distance of {max_distance}")
    # Wide bucket k starts at exact * (max_distance / exact) ** (k / wide).
    powers = (exact ** (wide - k) * max_distance**k for k in range(wide))
    distances = range(max_distance + 1)
    return [*range(exact), *(bisect_left(distances, power, key=lambda n: n**wide) for power in powers)]
