"""Looks up int32 ids of (batch, seq) in a table of (vocab, hidden), giving (batch, hidden, seq)."""

from typing import Any

import torch
from torch import Tensor

from .launch import THREADS, expect, kernel, over_places


class _Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, ids: Tensor, weight: Tensor) -> Tensor:
        expect("ids", ids, (None, None), [torch.int32])
        expect("weight", weight, (None, None))
        out = weight.new_empty((ids.shape[0], weight.shape[1], ids.shape[1]))
        over_places(kernel("embedding.cu", "embedding_forward", weight.dtype), out, [ids, weight, out])
        ctx.save_for_backward(ids)
        ctx.table_shape = weight.shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (ids,) = ctx.saved_tensors
        sorted_ids, tokens = ids.flatten().sort(stable=True)
        grad_weight = grad.new_zeros(ctx.table_shape)
        function = kernel("embedding.cu", "embedding_backward", grad.dtype)
        function.launch(ids.numel(), THREADS, [sorted_ids, tokens, grad, grad_weight])
        return None, grad_weight


def embedding(ids: Tensor, weight: Tensor) -> Tensor:
    return _Embedding.apply(ids, weight)


def embedding_step(ids: Tensor, weight: Tensor) -> Tensor:
    """One id for each batch entry, giving (batch, hidden)."""
    expect("ids", ids, (None,), [torch.int32])
    return embedding(ids[:, None], weight)[..., 0]
