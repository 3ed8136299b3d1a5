"""Device code that reads a plan's table, and through it the tensors."""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure import formats
from harness.measure.fused import plan
from harness.measure.fused.plan import Header, Operand, Rules, Walk

HEADER_WORDS = tl.constexpr(plan.HEADER_WORDS)
WALK_WORDS = tl.constexpr(plan.WALK_WORDS)
RULE_WORDS = tl.constexpr(plan.RULE_WORDS)
OPERAND_WORDS = tl.constexpr(plan.OPERAND_WORDS)
OPERAND_INTEGERS = tl.constexpr(plan.OPERAND_INTEGERS)
PARTIALS_AT = tl.constexpr(plan.PARTIALS_AT)
HEADER_AT = tl.constexpr(plan.HEADER_AT)
WALKS_AT = tl.constexpr(plan.WALKS_AT)
RULES_AT = tl.constexpr(plan.RULES_AT)
OPERANDS_AT = tl.constexpr(plan.OPERANDS_AT)
THRESHOLDS_AT = tl.constexpr(plan.THRESHOLDS_AT)
EXPONENT_MASK = tl.constexpr(formats.EXPONENT_MASK)


class Strands(NamedTuple):
    row: tl.tensor  # of the first element
    column: tl.tensor
    length: tl.tensor
    cell: tl.tensor
    row_step: tl.tensor
    column_step: tl.tensor


class Number(NamedTuple):
    real: tl.tensor  # float64
    high: tl.tensor  # where the operand holds integers, their exact halves
    low: tl.tensor
    operand: Operand


@triton.jit
def _words(first: tl.tensor, COUNT: tl.constexpr, INTEGERS: tl.constexpr) -> tl.tuple:
    words: tl.tuple = ()
    for index in tl.static_range(COUNT):
        word = tl.load(first + index)
        words += (word if index < INTEGERS else word.to(tl.float64, bitcast=True),)
    return words


@triton.jit
def read_header(table: tl.tensor) -> Header:
    return Header(*_words(table + HEADER_AT, HEADER_WORDS, HEADER_WORDS))


@triton.jit
def read_rules(table: tl.tensor) -> Rules:
    return Rules(*_words(table + RULES_AT, RULE_WORDS, 0))


@triton.jit
def read_operand(table: tl.tensor, index: tl.tensor) -> Operand:
    return Operand(*_words(table + OPERANDS_AT + index * OPERAND_WORDS, OPERAND_WORDS, OPERAND_INTEGERS))


@triton.jit
def read_thresholds(table: tl.tensor, SLOTS: tl.constexpr) -> tl.tuple:
    thresholds: tl.tuple = ()
    for slot in tl.static_range(SLOTS):
        thresholds += (_words(table + THRESHOLDS_AT + 3 * slot, 3, 0),)
    return thresholds


@triton.jit
def _read_walk(table: tl.tensor, AXIS: tl.constexpr) -> Walk:
    return Walk(*_words(table + WALKS_AT + AXIS * WALK_WORDS, WALK_WORDS, WALK_WORDS))


@triton.jit
def find_strands(table: tl.tensor, LANES: tl.constexpr, WIDTH: tl.constexpr) -> Strands:
    rows, columns = _read_walk(table, 0), _read_walk(table, 1)
    lane = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)
    cell_row, row, height = _place(rows, lane // columns.lanes)
    cell_column, column, width = _place(columns, lane % columns.lanes)
    length, cell = (height * width).to(tl.int32), cell_row * columns.cells + cell_column
    return Strands(row, column * WIDTH, length, cell, rows.step, columns.step * WIDTH)


@triton.jit
def _place(walk: Walk, lane: tl.tensor) -> tl.tuple:
    """A lane's cell, first element and number of elements on one axis."""
    cell = lane // walk.lanes_per_cell
    first = cell * walk.cell_size + lane % walk.lanes_per_cell
    end = tl.minimum((cell + 1) * walk.cell_size, walk.size)
    return cell, first, tl.cdiv(tl.maximum(end - first, 0), walk.lanes_per_cell)


@triton.jit
def load_number(
    table: tl.tensor,
    index: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    mask: tl.tensor,
    SLOTS: tl.constexpr,
) -> Number:
    """Elements of operand `index`, of any dtype and strides; zero where masked."""
    operand = read_operand(table, index)
    address = tl.load(table + index) + column * operand.column_stride
    for inner in range(read_header(table).inner_axes):
        axis = table + THRESHOLDS_AT + 3 * SLOTS + 4 * inner
        size = tl.load(axis)
        address += row % size * tl.load(axis + 1 + index)
        row //= size
    address += row * operand.row_stride

    bits = _load_bits(address, mask & (operand.itemsize == 1), tl.int8)
    bits |= _load_bits(address, mask & (operand.itemsize == 2), tl.int16)
    bits |= _load_bits(address, mask & (operand.itemsize == 4), tl.int32)
    bits |= _load_bits(address, mask & (operand.itemsize == 8), tl.int64)
    integer = bits & operand.integer_mask
    high, low = (integer >> 32) & operand.high_mask, integer & 0xFFFFFFFF
    value = tl.where(operand.exponent_bits == 0, joined(high, low), _decode_float(bits, operand))
    return Number(value, high, low, operand)


@triton.jit
def joined(high: tl.tensor, low: tl.tensor) -> tl.tensor:
    """An integer's halves as float64, rounded once."""
    return high.to(tl.float64) * 4294967296.0 + low.to(tl.float64)


@triton.jit
def _load_bits(address: tl.tensor, mask: tl.tensor, WORD: tl.constexpr) -> tl.tensor:
    return tl.load(address.to(tl.pointer_type(WORD)), mask=mask, other=0).to(tl.int64)


@triton.jit
def _decode_float(bits: tl.tensor, operand: Operand) -> tl.tensor:
    # With its mantissa moved under float64's, any format is off by a power of two, subnormals included.
    unsigned = (bits << (65 - 8 * operand.itemsize)).to(tl.uint64)
    aligned = (unsigned >> (12 - operand.exponent_bits).to(tl.uint64)).to(tl.int64)
    magnitude = aligned.to(tl.float64, bitcast=True) * operand.rebias
    nonfinite = (aligned | EXPONENT_MASK).to(tl.float64, bitcast=True)
    magnitude = tl.where(magnitude <= operand.largest, magnitude, nonfinite)
    signed = magnitude.to(tl.int64, bitcast=True) | (bits >> 63 << 63)
    is_nan = (operand.negative_zero_is_nan != 0) & (bits == -128)
    return tl.where(is_nan, -1, signed).to(tl.float64, bitcast=True)
