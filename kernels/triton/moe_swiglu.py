"""A mixture of SwiGLU experts. The backward pass recomputes the activations instead of keeping them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .grouped import grouped_grad_weights, grouped_product
from .routing import Routing, combine, combine_backward, route
from .swiglu import swiglu_backward, swiglu_forward
from .tiles import expect_one_float_dtype, expect_shape


class _Activations(NamedTuple):
    routing: Routing
    gate: Tensor  # (slots, width), as are the next two
    up: Tensor
    inner: Tensor
    parts: Tensor  # (tokens, top_k, hidden) in float32: each expert's result before it is weighted


def _run_experts(
    x: Tensor, router_logits: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor, top_k: int
) -> _Activations:
    if x.ndim != 2 or w_gate.ndim != 3:
        raise ValueError(f"x and w_gate have {x.ndim} and {w_gate.ndim} axes, expected 2 and 3")
    (tokens, hidden), (experts, width, _) = x.shape, w_gate.shape
    expect_shape("router_logits", router_logits, tokens, experts)
    expect_shape("w_gate", w_gate, experts, width, hidden)
    expect_shape("w_up", w_up, experts, width, hidden)
    expect_shape("w_down", w_down, experts, hidden, width)
    expect_one_float_dtype(x=x, router_logits=router_logits, w_gate=w_gate, w_up=w_up, w_down=w_down)

    routing = route(router_logits, top_k)
    gate, up, inner = (x.new_empty((tokens * top_k, width)) for _ in range(3))
    parts = x.new_empty((tokens, top_k, hidden), dtype=torch.float32)
    grouped_product(x, w_gate.mT, routing, gate)
    grouped_product(x, w_up.mT, routing, up)
    swiglu_forward(gate, up, inner)
    grouped_product(inner, w_down.mT, routing, parts.flatten(0, 1))
    return _Activations(routing, gate, up, inner, parts)


def moe_swiglu_backward(
    grad: Tensor,
    x: Tensor,
    router_logits: Tensor,
    w_gate: Tensor,
    w_up: Tensor,
    w_down: Tensor,
    top_k: int,
    tensor_cores: bool = True,
) -> tuple[Tensor, ...]:
    """The gradient of each tensor after `grad`; those of the three weights are float32."""
    expect_shape("grad", grad, *x.shape)
    routing, gate, up, inner, parts = _run_experts(x, router_logits, w_gate, w_up, w_down, top_k)
    grad_parts, grad_logits = combine_backward(grad, parts, routing)
    grad_inner = grouped_product(grad_parts, w_down, routing, torch.empty_like(inner), tensor_cores)
    grad_gate, grad_up = swiglu_backward(grad_inner, gate, up)

    tokens, hidden = x.shape
    branches = x.new_empty((tokens * top_k, 2, hidden), dtype=torch.float32)
    grouped_product(grad_gate, w_gate, routing, branches[:, 0], tensor_cores)
    grouped_product(grad_up, w_up, routing, branches[:, 1], tensor_cores)
    return (
        combine(branches.view(tokens, 2 * top_k, hidden), None, x.dtype),
        grad_logits,
        grouped_grad_weights(grad_gate, x, routing, tensor_cores),
        grouped_grad_weights(grad_up, x, routing, tensor_cores),
        grouped_grad_weights(grad_parts, inner, routing, tensor_cores),
    )


class _Experts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, top_k: int, tensor_cores: bool, *tensors: Tensor) -> Tensor:
        x, router_logits, w_gate, w_up, w_down = tensors
        activations = _run_experts(x, router_logits, w_gate, w_up, w_down, top_k)
        ctx.save_for_backward(*tensors)
        ctx.options = {"top_k": top_k, "tensor_cores": tensor_cores}
        return combine(activations.parts, activations.routing.shares, x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # Autograd rounds each gradient to its tensor's dtype.
        return None, None, *moe_swiglu_backward(grad, *ctx.saved_tensors, **ctx.options)


def moe_swiglu(
    x: Tensor,
    router_logits: Tensor,
    w_gate: Tensor,
    w_up: Tensor,
    w_down: Tensor,
    top_k: int = 2,
    tensor_cores: bool = True,
) -> Tensor:
    """Without `tensor_cores`, the products of the backward pass use scalar arithmetic."""
    return _Experts.apply(top_k, tensor_cores, x, router_logits, w_gate, w_up, w_down)
