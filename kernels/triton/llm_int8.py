"""LLM.int8(): an int8 product in which the outlier columns of a are multiplied in 16 bits."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .matmul_int8 import int8_product
from .product import product, product_shape
from .quantize import dequantize_rows, quantize_rows, row_absmax
from .tiles import expect_one_float_dtype, expect_shape, load_tile, span, store_tile, tile_shape


@triton.jit
def _split_rows_kernel(
    x: tl.tensor,
    strides: tl.tuple,
    inliers: tl.tensor,
    outliers: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    threshold: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    rows = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)
    reaches = (row_absmax(x, strides, rows, height, width, COLS) >= threshold)[:, None]
    for start in range(0, width, COLS):
        cols = span(start, COLS)
        values = load_tile(x, strides, rows, cols, height, width).to(tl.float32)
        store_tile(inliers, (width, 1), rows, cols, height, width, tl.where(reaches, 0.0, values))
        store_tile(outliers, (width, 1), rows, cols, height, width, tl.where(reaches, values, 0.0))


def _split_columns(a: Tensor, threshold: float) -> tuple[Tensor, Tensor | None]:
    """Two matrices that add up to a. Gathering the outliers would make the host wait for their count."""
    if threshold == 0:
        return a, None
    x = a.T
    inliers, outliers, tile = x.new_empty(x.shape), x.new_empty(x.shape), tile_shape(x.shape[1])
    _split_rows_kernel[(triton.cdiv(len(x), tile[0]),)](
        x, x.stride(), inliers, outliers, *x.shape, float(threshold), *tile
    )
    return inliers.T, outliers.T


class _LLMInt8(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, codes: Tensor, scales: Tensor, threshold: float) -> Tensor:
        inliers, outliers = _split_columns(a, threshold)
        ctx.save_for_backward(inliers, outliers, b)
        a_codes, a_scales = quantize_rows(inliers)
        exact = None if outliers is None else product(outliers, b, torch.float32)
        return product(a_codes, codes, a.dtype, (a_scales, scales), exact)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inliers, outliers, b = ctx.saved_tensors
        grad_a = product(grad, b.T, grad.dtype) if ctx.needs_input_grad[0] else None
        grad_b = None
        if ctx.needs_input_grad[1]:
            exact = None if outliers is None else product(outliers.T, grad, torch.float32)
            grad_b = int8_product(inliers.T, grad, exact)
        return grad_a, grad_b, None, None, None


def _check(a: Tensor, b: Tensor, threshold: float) -> None:
    if len(product_shape(a, b)) != 2:
        raise ValueError(f"expected two matrices, got shapes {tuple(a.shape)} and {tuple(b.shape)}")
    if threshold < 0:
        raise ValueError(f"threshold is {threshold}, expected 0 (off) or more")


def llm_int8(a: Tensor, b: Tensor, threshold: float = 6.0) -> Tensor:
    _check(a, b, threshold)
    expect_one_float_dtype(a=a, b=b)
    codes, scales = quantize_rows(b.detach().T)
    return _LLMInt8.apply(a, b, codes.T, scales, threshold)


def llm_int8_quantized(a: Tensor, codes: Tensor, scales: Tensor, threshold: float = 6.0) -> Tensor:
    """With frozen weights: int8 `codes` of shape (k, n), and a scale for each column."""
    _check(a, codes, threshold)
    expect_one_float_dtype(a=a)
    expect_shape("scales", scales, codes.shape[1])
    if codes.dtype != torch.int8:
        raise ValueError(f"codes has dtype {codes.dtype}, expected torch.int8")
    return _LLMInt8.apply(a, dequantize_rows(codes.T, scales, a.dtype).T, codes, scales, threshold)
