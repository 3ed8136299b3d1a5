"""Masked, strided access to 2-D tiles, and the argument checks that every launcher shares."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE_ELEMENTS = 4096
TILE_WARPS = 16  # eight elements a thread; with Triton's default of 32, compiling takes three times as long


@triton.jit
def span(start: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """Consecutive indices, in 64 bits so that no product with a stride overflows."""
    return start + tl.arange(0, SIZE).to(tl.int64)


@triton.jit
def locate(height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr) -> tl.tuple:
    """This program's matrix, rows and columns in a `tile_grid`."""
    program = tl.program_id(0).to(tl.int64)
    down, across = (height + ROWS - 1) // ROWS, (width + COLS - 1) // COLS
    rows = span(program // across % down * ROWS, ROWS)
    return program // across // down, rows, span(program % across * COLS, COLS)


@triton.jit
def load_tile(
    base: tl.tensor, strides: tl.tuple, rows: tl.tensor, cols: tl.tensor, height: tl.tensor, width: tl.tensor
) -> tl.tensor:
    """Indexes the last two axes. What lies outside height x width reads as zero."""
    inside = (rows[:, None] < height) & (cols[None, :] < width)
    return tl.load(base + rows[:, None] * strides[-2] + cols[None, :] * strides[-1], inside, other=0)


@triton.jit
def store_tile(
    base: tl.tensor,
    strides: tl.tuple,
    rows: tl.tensor,
    cols: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    values: tl.tensor,
) -> None:
    inside = (rows[:, None] < height) & (cols[None, :] < width)
    tl.store(base + rows[:, None] * strides[-2] + cols[None, :] * strides[-1], values, inside)


def tile_shape(width: int) -> tuple[int, int]:
    """Rows and columns of a tile. There are only three shapes, as each one is compiled separately."""
    cols = 16 if width <= 16 else 128 if width <= 512 else 1024
    return TILE_ELEMENTS // cols, cols


def tile_grid(height: int, width: int, tile: tuple[int, int], matrices: int = 1) -> tuple[int]:
    """One program a tile, all on the first axis: the other two stop at 65535."""
    return (matrices * triton.cdiv(height, tile[0]) * triton.cdiv(width, tile[1]),)


def as_rows(x: Tensor) -> Tensor:
    """The leading axes merged into one; a view wherever the strides allow it."""
    if x.ndim == 0:
        raise ValueError("expected a tensor with at least one axis, got a scalar")
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def expect_shape(name: str, tensor: Tensor, *shape: int) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, expected {shape}")


def expect_one_float_dtype(**tensors: Tensor) -> None:
    dtypes = {name: tensor.dtype for name, tensor in tensors.items()}
    if set(dtypes.values()) not in ({torch.float32}, {torch.float16}, {torch.bfloat16}):
        raise ValueError(f"expected all float32, all float16 or all bfloat16, got {dtypes}")
