"""Vector-wise int8 products: the forward pass and both gradients are quantised."""

from typing import Any

import torch
from torch import Tensor

from .product import gradient_factors, product, product_shape
from .quantize import quantize_rows
from .tiles import expect_one_float_dtype


def int8_product(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    """a @ b + addend, with each operand scaled by absmax / 127 along the contracted axis."""
    (a_codes, a_scale), (b_codes, b_scale) = quantize_rows(a), quantize_rows(b.mT)
    return product(a_codes, b_codes.mT, a.dtype, (a_scale, b_scale), addend)


class _MatmulInt8(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return int8_product(a, b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        grad_a = grad_b = None
        if ctx.needs_input_grad[0]:
            grad_a = int8_product(*gradient_factors(grad, b.mT, a)).view(a.shape)
        if ctx.needs_input_grad[1]:
            grad_b = int8_product(*gradient_factors(a.mT, grad, b)).view(b.shape)
        return grad_a, grad_b


def matmul_int8(a: Tensor, b: Tensor) -> Tensor:
    """Of two matrices, two batches of them, or a batch and a matrix."""
    product_shape(a, b)
    expect_one_float_dtype(a=a, b=b)
    return _MatmulInt8.apply(a, b)
