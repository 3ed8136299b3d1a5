"""Absmax quantisers: int8 for the products here, and float8_e4m3fn as a kernel with no launcher."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from .tiles import load_tile, locate, span, store_tile, tile_grid, tile_shape


@triton.jit
def row_absmax(
    x: tl.tensor, strides: tl.tuple, rows: tl.tensor, height: tl.tensor, width: tl.tensor, COLS: tl.constexpr
) -> tl.tensor:
    largest = tl.zeros(rows.shape, tl.float32)
    for start in range(0, width, COLS):
        values = load_tile(x, strides, rows, span(start, COLS), height, width).to(tl.float32)
        largest = tl.maximum(largest, tl.max(tl.abs(values), 1))
    return largest


@triton.jit
def _quantize_kernel(
    x: tl.tensor,
    strides: tl.tuple,
    codes: tl.tensor,
    scales: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    matrix, rows, _ = locate(height, 1, ROWS, 1)
    x += matrix * strides[0]
    # Triton's `/` is approximate, which would send exact ties to either side.
    scale = tl.div_rn(row_absmax(x, strides, rows, height, width, COLS), 127.0).to(scales.dtype.element_ty)
    tl.store(scales + matrix * height + rows, scale, rows < height)
    divisor = tl.where(scale == 0, 1.0, scale.to(tl.float32))[:, None]
    for start in range(0, width, COLS):
        cols = span(start, COLS)
        values = load_tile(x, strides, rows, cols, height, width).to(tl.float32)
        nearest = tl.clamp(libdevice.rint(tl.div_rn(values, divisor)), -127.0, 127.0)
        store_tile(
            codes + matrix * height * width, (width, 1), rows, cols, height, width, nearest.to(tl.int8)
        )


@triton.jit
def _dequantize_kernel(
    codes: tl.tensor,
    strides: tl.tuple,
    scales: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    matrix, rows, cols = locate(height, width, ROWS, COLS)
    scale = tl.load(scales + matrix * height + rows, rows < height, other=0).to(tl.float32)
    values = load_tile(codes + matrix * strides[0], strides, rows, cols, height, width).to(tl.float32)
    store_tile(out + matrix * height * width, (width, 1), rows, cols, height, width, values * scale[:, None])


@triton.jit
def quantize_fp8_kernel(
    x: tl.tensor,
    row_stride: tl.tensor,
    col_stride: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    """One program for every ROWS rows. `out` and `scales` are dense."""
    rows = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)
    largest = row_absmax(x, (row_stride, col_stride), rows, height, width, COLS)
    scale = tl.div_rn(tl.maximum(largest, 1e-12), 448.0)
    tl.store(scales + rows, scale, rows < height)
    for start in range(0, width, COLS):
        cols = span(start, COLS)
        values = load_tile(x, (row_stride, col_stride), rows, cols, height, width).to(tl.float32)
        store_tile(out, (width, 1), rows, cols, height, width, tl.div_rn(values, scale[:, None]))


def _as_batch(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:])


def quantize_rows(x: Tensor, scale_dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    """int8 codes, and a scale for each row that was rounded to `scale_dtype` before dividing."""
    codes, scales = x.new_empty(x.shape, dtype=torch.int8), x.new_empty(x.shape[:-1], dtype=scale_dtype)
    x = _as_batch(x)
    batch, height, width = x.shape
    tile = tile_shape(width)
    _quantize_kernel[tile_grid(height, 1, tile, batch)](x, x.stride(), codes, scales, height, width, *tile)
    return codes, scales


def dequantize_rows(codes: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    out = codes.new_empty(codes.shape, dtype=dtype)
    codes = _as_batch(codes)
    batch, height, width = codes.shape
    tile = tile_shape(width)
    _dequantize_kernel[tile_grid(height, width, tile, batch)](
        codes, codes.stride(), scales.contiguous(), out, height, width, *tile
    )
    return out
