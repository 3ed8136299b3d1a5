"""A tensor as a matrix: rows are the leading axes flattened, and columns are the last axis."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

BLOCK_ELEMENTS = 1 << 18
MAP_ROWS, MAP_COLUMNS = 16, 32


class Axis(NamedTuple):
    """One axis of the matrix, cut into the error map's cells."""

    size: int
    cell_size: int
    cells: int


def map_axes(shape: Sequence[int]) -> tuple[Axis, Axis]:
    return _cut(math.prod(shape[:-1]), MAP_ROWS), _cut(shape[-1] if shape else 1, MAP_COLUMNS)


def _cut(size: int, most_cells: int) -> Axis:
    cell_size = max(1, -(-size // most_cells))
    return Axis(size, cell_size, -(-size // cell_size))


def row_blocks(
    *tensors: torch.Tensor, limit: int = BLOCK_ELEMENTS
) -> Iterator[tuple[int, int, list[torch.Tensor]]]:
    """Yields (first row, first column, a 2-D block of each tensor), in the order of the elements.

    A block has at most `limit` elements, and holds whole rows when one fits. It may be a view.
    """
    shape = tensors[0].shape
    columns = shape[-1] if shape else 1
    elements = math.prod(shape)
    if elements == 0:
        return
    if elements <= limit:
        yield 0, 0, [tensor.reshape(-1, columns) for tensor in tensors]
        return

    # Slice the outermost axis whose entries fit, so that `reshape` copies one block at most.
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[axis + 1 :])
    done = 0
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], step):
            pieces = [tensor[outer][start : start + step] for tensor in tensors]
            yield *divmod(done, columns), [piece.reshape(-1, piece.shape[-1]) for piece in pieces]
            done += pieces[0].numel()
