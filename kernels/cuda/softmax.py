"""Softmax over the middle axis of (batch, features, positions)."""

from typing import Any

import torch
from torch import Tensor

from .launch import claim_for_writing, expect, kernel, over_columns


def _forward(x: Tensor, out: Tensor) -> Tensor:
    expect("x", x, (None, None, None))
    over_columns(kernel("softmax.cu", "softmax_forward", x.dtype), x, [x, out])
    return out


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = _forward(x, x.new_empty(x.shape))
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (out,) = ctx.saved_tensors
        grad_x = out.new_empty(out.shape)
        over_columns(kernel("softmax.cu", "softmax_backward", out.dtype), out, [out, grad, grad_x])
        return grad_x


def softmax(x: Tensor) -> Tensor:
    return _Softmax.apply(x)


def softmax_(x: Tensor) -> Tensor:
    claim_for_writing("x", x)
    return _forward(x, x)


def softmax_step(x: Tensor) -> Tensor:
    """One position, as (batch, features). A whole block works on each column."""
    expect("x", x, (None, None))
    return softmax(x[..., None])[..., 0]
