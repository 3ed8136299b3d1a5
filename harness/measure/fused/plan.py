"""Everything that the kernels learn at run time, packed into one table of 64-bit words.

Shapes, strides, addresses, thresholds and even dtypes are data, so one compilation serves a whole suite.

Each lane walks a *strand*: evenly spaced elements of one cell of the error map, down a column or along a
row. Neighbouring lanes take neighbouring columns, and a lane's largest error is all that its cell needs.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.dtypes import FLOATS, dtype_name
from harness.measure.blocks import Axis, map_axes
from harness.measure.formats import format_of
from harness.measure.measurement import Comparison

WARP = 32
# Long strands repay a program's closing reductions, once there are lanes enough to fill the GPU.
FEW_LANES, MANY_LANES, SHORTEST_STRAND = 1 << 15, 1 << 17, 32

# A record's fields are Python numbers here, and scalars of the same name in a kernel.
Word = Any


class Walk(NamedTuple):
    """How the lanes cover one axis of the matrix."""

    size: Word
    cell_size: Word
    cells: Word
    lanes_per_cell: Word
    lanes: Word
    step: Word  # zero on the axis where every element has a lane of its own


class Operand(NamedTuple):
    address: Word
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


# The table: two walks, the number of inner axes, the rules, (got, float64, eager), then the threshold terms
# and, innermost first, each inner axis's size and three strides.
WALK_WORDS, RULE_WORDS, OPERAND_WORDS = len(Walk._fields), len(Rules._fields), len(Operand._fields)
OPERAND_INTEGERS = Operand._fields.index("rebias")
INNER_AXES_AT = 2 * WALK_WORDS
RULES_AT = INNER_AXES_AT + 1
OPERANDS_AT = RULES_AT + RULE_WORDS
THRESHOLDS_AT = OPERANDS_AT + 3 * OPERAND_WORDS


class LaunchPlan(NamedTuple):
    table: np.ndarray
    lanes: int
    cells: int
    threshold_slots: int
    evenly_spaced: bool  # every strand's elements are one stride apart, which fits 32 bits


def make_plan(
    comparison: Comparison, tensors: Sequence[torch.Tensor], lanes: int | None = None
) -> LaunchPlan:
    """Lays out how the kernels walk the tensors, cut into roughly `lanes` strands."""
    tensors = [*tensors, tensors[1]][:3]  # float64 stands in for a missing eager
    rows, columns = _walks(*map_axes(tensors[0].shape), lanes)
    *inner_axes, (_, *row_strides) = _leading_axes(tensors)
    column_strides = [tensor.stride(-1) * tensor.itemsize if tensor.ndim else 0 for tensor in tensors]
    longest_stride = rows.step * max(row_strides) + columns.step * max(column_strides)
    form = format_of(tensors[0].dtype)
    rules = Rules(comparison.far_ulps, form.underflow, form.eps, form.lowest_binade, form.highest_binade)
    slots = threshold_slots(len(comparison.thresholds), at_least=4)
    terms = [term for threshold in comparison.thresholds for term in threshold.terms()]

    words = [*rows, *columns, len(inner_axes), *_float_words(*rules)]
    for tensor, row_stride, column_stride in zip(tensors, row_strides, column_strides, strict=True):
        words += tensor.data_ptr(), row_stride, column_stride, *_encoding(tensor.dtype)
    words += _float_words(*terms) + [0] * (3 * slots - len(terms))
    words += (word for axis in inner_axes for word in axis)
    return LaunchPlan(
        table=np.array(words, dtype=np.int64),
        lanes=rows.lanes * columns.lanes,
        cells=rows.cells * columns.cells,
        threshold_slots=slots,
        evenly_spaced=not inner_axes and longest_stride < 1 << 32,
    )


def threshold_slots(thresholds: int, at_least: int) -> int:
    """How many slots to compile for the thresholds: a power of two, as each count is a compilation."""
    return max(at_least, 1 << max(thresholds - 1, 0).bit_length())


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


def _leading_axes(tensors: Sequence[torch.Tensor]) -> list[list[int]]:
    """The leading axes as [size, each tensor's byte stride], innermost first, merged where all allow."""
    axes: list[list[int]] = []
    for axis in reversed(range(tensors[0].ndim - 1)):
        size = tensors[0].shape[axis]
        strides = [tensor.stride(axis) * tensor.itemsize for tensor in tensors]
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size > 1:
            axes.append([size, *strides])
    return axes or [[1, 0, 0, 0]]


@cache
def _encoding(dtype: torch.dtype) -> tuple[int, ...]:
    """The words that describe a dtype to the kernels: an Operand's, from `itemsize` on."""
    form, spec = format_of(dtype), FLOATS.get(dtype_name(dtype))
    exponent_bits = spec.bits - spec.mantissa_bits - 1 if spec else 0
    rebias, largest = (2.0 ** (1022 + spec.min_exponent), spec.largest) if spec else (0.0, math.inf)
    mask = -1 if dtype.is_signed or dtype.itemsize == 8 else (1 << 8 * dtype.itemsize) - 1
    flags = int(form.overflows_to_nan), int(spec is not None and not spec.has_negative_zero)
    integers = dtype.itemsize, exponent_bits, mask, -1 if dtype.is_signed else 0xFFFFFFFF, *flags
    return *integers, *_float_words(rebias, largest, form.overflow, form.saturated)


def _float_words(*values: float) -> list[int]:
    return np.array(values, dtype=np.float64).view(np.int64).tolist()
