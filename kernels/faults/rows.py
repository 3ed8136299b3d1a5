"""Launch geometry for kernels that hold whole rows of a dense matrix in one block."""

import triton
import triton.language as tl
from torch import Tensor

from ..triton.tiles import TILE_ELEMENTS, span

WIDEST = 65536
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def row_block(height: tl.tensor, width: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr) -> tl.tuple:
    """This program's rows as a column vector, its columns as a row vector, and which pairs exist."""
    rows = span(tl.program_id(0).to(tl.int64) * ROWS, ROWS)[:, None]
    cols = tl.arange(0, COLS)[None, :]
    return rows, cols, (rows < height) & (cols < width)


def row_launch(x: Tensor) -> tuple[tuple[int], tuple[int, int, int, int]]:
    """The grid, and the arguments height, width, ROWS and COLS."""
    height, width = x.shape
    if width > WIDEST:
        raise ValueError(f"a row of {width} elements does not fit in one block; the limit is {WIDEST}")
    cols = triton.next_power_of_2(max(width, 1))
    rows = max(TILE_ELEMENTS // cols, 1)
    return (triton.cdiv(height, rows),), (height, width, rows, cols)
