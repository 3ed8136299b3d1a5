"""Layer norm over the middle axis of (batch, features, positions). Without `subtract_mean` it is RMSNorm."""

from typing import Any

import torch
from torch import Tensor

from .launch import claim_for_writing, expect, kernel, over_columns
from .pointwise import summed_to


def _forward(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, subtract_mean: bool, out: Tensor
) -> tuple[Tensor | None, Tensor]:
    expect("x", x, (None, None, None))
    batch, features, positions = x.shape
    for name, vector in (("weight", weight), ("bias", bias)):
        if vector is not None:
            expect(name, vector, (features,), [x.dtype])
    inverse_std = x.new_empty((batch, 1, positions), dtype=torch.float32)
    mean = torch.empty_like(inverse_std) if subtract_mean else None
    function = kernel("layer_norm.cu", "layer_norm_forward", x.dtype)
    over_columns(function, x, [x, weight, bias, eps, out, mean, inverse_std])
    return mean, inverse_std


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, subtract_mean: bool
    ) -> Tensor:
        out = x.new_empty(x.shape)
        ctx.save_for_backward(x, weight, bias, *_forward(x, weight, bias, eps, subtract_mean, out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, mean, inverse_std = ctx.saved_tensors
        grad_x = grad_weight = grad_bias = None
        if ctx.needs_input_grad[0]:
            grad_x = x.new_empty(x.shape)
            function = kernel("layer_norm.cu", "layer_norm_backward", x.dtype)
            over_columns(function, x, [x, weight, mean, inverse_std, grad, grad_x])
        if ctx.needs_input_grad[1]:
            operands = (grad, x, 0.0 if mean is None else mean, inverse_std)
            grad_weight = summed_to(weight[:, None], x.shape, "layer_norm_weight_term", *operands)[:, 0]
        if ctx.needs_input_grad[2]:
            grad_bias = summed_to(bias[:, None], x.shape, "copy", grad)[:, 0]
        return grad_x, grad_weight, grad_bias, None, None


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    subtract_mean: bool = True,
) -> Tensor:
    return _LayerNorm.apply(x, weight, bias, eps, subtract_mean)


def layer_norm_(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    subtract_mean: bool = True,
) -> Tensor:
    claim_for_writing("x", x)
    _forward(x, weight, bias, eps, subtract_mean, x)
    return x


def layer_norm_step(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    subtract_mean: bool = True,
) -> Tensor:
    """One position, as (batch, features). A whole block works on each column."""
    expect("x", x, (None, None))
    return layer_norm(x[..., None], weight, bias, eps, subtract_mean)[..., 0]
