"""Everything that the kernels learn at run time, packed into one table of 64-bit words.

Shapes, strides, addresses, thresholds and even dtypes are data, so one compilation serves a whole suite.

Each lane walks a *strand*: evenly spaced elements of one cell of the error map, down a column or along a
row. Neighbouring lanes take neighbouring columns, and a lane's largest error is all that its cell needs.
"""

import math
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch

from harness.dtypes import FLOATS, dtype_name
from harness.measure.blocks import Axis, map_axes
from harness.measure.formats import format_of
from harness.measure.measurement import Comparison, Threshold

WARP = 32
# Long strands repay a program's closing reductions, once there are lanes enough to fill the GPU.
FEW_LANES, MANY_LANES, SHORTEST_STRAND = 1 << 15, 1 << 17, 32

# A record's fields are Python numbers here, and scalars of the same name in a kernel.
Word = Any


class Header(NamedTuple):
    pairs: Word
    programs: Word  # for each pair
    columns: Word
    inner_axes: Word
    thresholds: Word


class Walk(NamedTuple):
    """How the lanes cover one axis of the matrix."""

    size: Word
    cell_size: Word
    cells: Word
    lanes_per_cell: Word
    lanes: Word
    step: Word  # zero on the axis where every element has a lane of its own


class Operand(NamedTuple):
    row_stride: Word  # in bytes; of the outermost axis when there are inner ones
    column_stride: Word
    itemsize: Word
    exponent_bits: Word  # zero for an integer
    integer_mask: Word  # undoes the sign extension of an unsigned integer
    high_mask: Word  # and that of its upper 32 bits
    overflows_to_nan: Word
    negative_zero_is_nan: Word
    rebias: Word  # float64 from here on
    largest: Word
    overflow: Word
    saturated: Word


class Rules(NamedTuple):
    far_ulps: Word
    underflow: Word
    eps: Word
    lowest_binade: Word
    highest_binade: Word


# The table: the addresses of (got, float64, eager), and where its partials start; a header, two walks, the
# rules and three operands; then the threshold terms and, innermost first, each inner axis's size and strides.
HEADER_WORDS, WALK_WORDS, RULE_WORDS = len(Header._fields), len(Walk._fields), len(Rules._fields)
OPERAND_WORDS, OPERAND_INTEGERS = len(Operand._fields), Operand._fields.index("rebias")
PARTIALS_AT = 3
HEADER_AT = PARTIALS_AT + 1
WALKS_AT = HEADER_AT + HEADER_WORDS
RULES_AT = WALKS_AT + 2 * WALK_WORDS
OPERANDS_AT = RULES_AT + RULE_WORDS
THRESHOLDS_AT = OPERANDS_AT + 3 * OPERAND_WORDS


class Grid(NamedTuple):
    """How a pass shares out the elements."""

    lanes: int  # of one program
    strands: int | None  # roughly how many in all; by default, chosen from the size
    width: int = 1  # the neighbouring columns that a lane takes at each step


class LaunchPlan(NamedTuple):
    header: Header
    cells: int
    words: bytes  # the table from its header on, which holds for any tensors with the same strides

    def table(self, tensors: Sequence[torch.Tensor], partials_at: int) -> bytes:
        addresses = tensors[0].data_ptr(), tensors[1].data_ptr(), tensors[-1].data_ptr()
        return struct.pack("4q", *addresses, partials_at) + self.words


def make_plan(comparison: Comparison, tensors: Sequence[torch.Tensor], grid: Grid, slots: int) -> LaunchPlan:
    """Lays out how the kernels walk the tensors, with room for `slots` thresholds."""
    layouts = tuple([(tensor.dtype, tensor.stride()) for tensor in tensors])
    return _plan(tensors[0].shape, layouts, comparison.thresholds, comparison.far_ulps, grid, slots)


@lru_cache(1024)
def _plan(
    shape: torch.Size,
    layouts: tuple[tuple[torch.dtype, tuple[int, ...]], ...],
    thresholds: tuple[Threshold, ...],
    far_ulps: float,
    grid: Grid,
    slots: int,
) -> LaunchPlan:
    operands = layouts[0], layouts[1], layouts[-1]  # float64 stands in for a missing eager
    dtypes = [dtype for dtype, _ in operands]
    strides = [[stride * dtype.itemsize for stride in strides or (0,)] for dtype, strides in operands]
    *inner_axes, (_, *row_strides) = _leading_axes(shape, strides)
    column_strides = [each[-1] for each in strides]

    row_axis, (size, cell_size, cells) = map_axes(shape)
    rows, columns = _walks(row_axis, Axis(size // grid.width, cell_size // grid.width, cells), grid.strands)
    programs = -(-rows.lanes * columns.lanes // grid.lanes)
    header = Header(1 if len(layouts) == 2 else 3, programs, size, len(inner_axes), len(thresholds))
    form = format_of(dtypes[0])
    rules = Rules(far_ulps, form.underflow, form.eps, form.lowest_binade, form.highest_binade)
    terms = [term for threshold in thresholds for term in threshold.terms()]

    words = _packed("q", *header, *rows, *columns) + _packed("d", *rules)
    for dtype, row_stride, column_stride in zip(dtypes, row_strides, column_strides, strict=True):
        words += _packed("q", row_stride, column_stride) + _encoding(dtype)
    words += _packed("d", *terms).ljust(3 * 8 * slots, b"\0")
    words += b"".join(_packed("q", *axis) for axis in inner_axes)
    return LaunchPlan(header, rows.cells * cells, words)


def widest_step(tensors: Sequence[torch.Tensor], most: int) -> int:
    """How many neighbouring columns a lane can take with aligned loads, all in one cell of the map."""
    _, columns = map_axes(tensors[0].shape)
    width = math.gcd(most, columns.size, columns.cell_size)
    for tensor in tensors:
        *strides, column_stride = tensor.stride() or (0,)
        width = math.gcd(width, tensor.data_ptr() // tensor.itemsize, *strides) if column_stride == 1 else 1
    return width


def _walks(rows: Axis, columns: Axis, lanes: int | None) -> tuple[Walk, Walk]:
    if lanes is None:
        lanes = min(max(rows.size * columns.size // SHORTEST_STRAND, FEW_LANES), MANY_LANES)
    per_cell = lanes // (rows.cells * columns.cells)
    if columns.cell_size <= max(per_cell, WARP * rows.cell_size):
        return _walk(rows, max(per_cell // columns.cell_size, 1)), _walk(columns, columns.cell_size)
    # Whole warps along a row keep the loads coalesced.
    return _walk(rows, rows.cell_size), _walk(columns, max(per_cell // rows.cell_size // WARP, 1) * WARP)


def _walk(axis: Axis, lanes_per_cell: int) -> Walk:
    if lanes_per_cell >= axis.cell_size:
        return Walk(*axis, lanes_per_cell=axis.cell_size, lanes=axis.size, step=0)
    return Walk(*axis, lanes_per_cell, lanes=axis.cells * lanes_per_cell, step=lanes_per_cell)


def _leading_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[list[int]]:
    """The leading axes as [size, each tensor's stride], innermost first, merged where all allow."""
    axes: list[list[int]] = []
    for axis in reversed(range(len(shape) - 1)):
        own = [each[axis] for each in strides]
        if axes and own == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1][0] *= shape[axis]
        elif shape[axis] > 1:
            axes.append([shape[axis], *own])
    return axes or [[1, 0, 0, 0]]


@cache
def _encoding(dtype: torch.dtype) -> bytes:
    """The words that describe a dtype to the kernels: an Operand's, from `itemsize` on."""
    form, spec = format_of(dtype), FLOATS.get(dtype_name(dtype))
    exponent_bits = spec.bits - spec.mantissa_bits - 1 if spec else 0
    rebias, largest = (2.0 ** (1022 + spec.min_exponent), spec.largest) if spec else (0.0, math.inf)
    mask = -1 if dtype.is_signed or dtype.itemsize == 8 else (1 << 8 * dtype.itemsize) - 1
    flags = int(form.overflows_to_nan), int(spec is not None and not spec.has_negative_zero)
    integers = dtype.itemsize, exponent_bits, mask, -1 if dtype.is_signed else 0xFFFFFFFF, *flags
    return _packed("q", *integers) + _packed("d", rebias, largest, form.overflow, form.saturated)


def _packed(code: str, *values: float) -> bytes:
    return struct.pack(f"{len(values)}{code}", *values)
