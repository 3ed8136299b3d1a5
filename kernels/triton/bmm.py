"""Batched matrix products, in floating point or of operands quantised to int8 on the way in."""

from typing import Any

import torch
from torch import Tensor

from .product import gradient_factors, product, product_shape
from .quantize import dequantize_rows, quantize_rows
from .tiles import expect_one_float_dtype


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, int8: bool) -> Tensor:
        ctx.int8 = int8
        if not int8:
            ctx.save_for_backward(a, b)
            return product(a, b, a.dtype)
        (a_codes, a_scale), (b_codes, b_scale) = quantize_rows(a, a.dtype), quantize_rows(b.mT, b.dtype)
        ctx.save_for_backward(a_codes, a_scale, b_codes, b_scale)
        return product(a_codes, b_codes.mT, a.dtype, (a_scale, b_scale))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.int8:
            # Straight through: the gradients are those of a product of the quantised values.
            a_codes, a_scale, b_codes, b_scale = ctx.saved_tensors
            a = dequantize_rows(a_codes, a_scale, grad.dtype)
            b = dequantize_rows(b_codes, b_scale, grad.dtype).mT
        else:
            a, b = ctx.saved_tensors
        grad_a = grad_b = None
        if ctx.needs_input_grad[0]:
            grad_a = product(*gradient_factors(grad, b.mT, a), a.dtype).view(a.shape)
        if ctx.needs_input_grad[1]:
            grad_b = product(*gradient_factors(a.mT, grad, b), b.dtype).view(b.shape)
        return grad_a, grad_b, None


def bmm(a: Tensor, b: Tensor, int8: bool = False) -> Tensor:
    """(batch, m, k) @ (batch, k, n). Either side may have a batch of one, or no batch axis."""
    product_shape(a, b)
    expect_one_float_dtype(a=a, b=b)
    return _Product.apply(a, b, int8)
