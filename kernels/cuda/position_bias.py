"""T5's relative position bias, from a table of (heads, buckets)."""

from typing import Any

import torch
from torch import Tensor

from .launch import expect, kernel, over_columns, over_places


def _buckets(table: Tensor, keys: int, queries: range, max_distance: int, bidirectional: bool) -> Tensor:
    expect("table", table, (None, None))
    count = table.shape[1]
    exact = count // (4 if bidirectional else 2)
    if not 0 < exact < max_distance:
        raise ValueError(f"{count} buckets tell {exact} distances apart; expected 1 to {max_distance - 1}")
    bucket = table.new_empty((1, keys, len(queries)), dtype=torch.int32)
    args = [bucket, queries.start, count, max_distance, bidirectional]
    over_places(kernel("position_bias.cu", "assign_buckets"), bucket, args)
    return bucket


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, bucket: Tensor) -> Tensor:
        out = table.new_empty((table.shape[0], *bucket.shape[1:]))
        over_places(
            kernel("position_bias.cu", "position_bias_forward", table.dtype), out, [table, bucket, out]
        )
        ctx.save_for_backward(bucket)
        ctx.buckets = table.shape[1]
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (bucket,) = ctx.saved_tensors
        columns = grad.flatten(1)[..., None].expand(-1, -1, ctx.buckets)
        grad_table = grad.new_empty((grad.shape[0], 1, ctx.buckets))
        function = kernel("position_bias.cu", "position_bias_backward", grad.dtype)
        over_columns(function, columns, [columns, bucket.flatten(), grad_table])
        return grad_table[:, 0], None


def position_bias(table: Tensor, keys: int, queries: int, max_distance: int, bidirectional: bool) -> Tensor:
    """Gives (heads, keys, queries)."""
    return _LookUp.apply(table, _buckets(table, keys, range(queries), max_distance, bidirectional))


def position_bias_step(
    table: Tensor, keys: int, query: int, max_distance: int, bidirectional: bool
) -> Tensor:
    """Gives (heads, keys) for the query at one position."""
    bucket = _buckets(table, keys, range(query, query + 1), max_distance, bidirectional)
    return _LookUp.apply(table, bucket)[..., 0]
