"""The pass for any dtypes, strides and values."""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure.fused.partials import (
    find_partials,
    operand_of,
    position_at,
    store_cells,
    store_float64,
    store_pair,
    store_worst,
    table_at,
)
from harness.measure.fused.plan import Operand, Rules
from harness.measure.fused.reading import (
    EXPONENT_MASK,
    Number,
    find_strands,
    joined,
    load_number,
    read_header,
    read_rules,
    read_thresholds,
)
from harness.measure.fused.tallies import (
    Error,
    add_mismatch,
    add_to_far,
    add_to_pair,
    add_to_ulps,
    count,
    counters,
    new_far_tally,
    new_pair_tally,
    new_ulp_tally,
)


class NonfiniteTally(NamedTuple):
    counts: tl.tuple  # excluded, unexpected, missing, nonfinite, reference_nonfinite
    first_broken_step: tl.tensor  # negative until there is one


@triton.jit(do_not_specialize=["sheets", "memory", "sheet_words"])
def general_pass(
    sheets: tl.tensor, memory: tl.tensor, sheet_words: tl.tensor, SLOTS: tl.constexpr, LANES: tl.constexpr
) -> None:
    """Tallies some strands of one pair. The grid is (programs, pairs, comparisons), as the largest needs."""
    sheet, pair = sheets + tl.program_id(2) * sheet_words, tl.program_id(1)
    table = sheet + table_at(SLOTS)
    header = read_header(table)
    if (tl.program_id(0) >= header.programs) | (pair >= header.pairs):
        return
    strands = find_strands(table, LANES, WIDTH=1)
    rules, thresholds = read_rules(table), read_thresholds(table, SLOTS)
    tally, ulps, far = new_pair_tally(LANES), new_ulp_tally(LANES), new_far_tally(LANES)
    max_rel, max_ulp = tally.max_abs, tally.max_abs
    mismatches, nonzero = counters(SLOTS, LANES), counters(2, LANES)
    nonfinite = NonfiniteTally(counters(5, LANES), tl.full([LANES], -1, tl.int32))

    for step in range(tl.max(strands.length)):
        row, column = strands.row + step * strands.row_step, strands.column + step * strands.column_step
        active = step < strands.length
        number = load_number(table, operand_of(pair, 0), row, column, active, SLOTS)
        reference = load_number(table, operand_of(pair, 1), row, column, active, SLOTS)
        error, nonfinite = _compare(number, reference, nonfinite, step, active, rules)
        tally = add_to_pair(tally, error, step)
        relative = tl.where(error.reference == 0, 0.0, tl.abs(error.difference / error.reference))
        max_rel, max_ulp = tl.maximum(max_rel, relative), tl.maximum(max_ulp, error.ulps)
        counted: tl.tuple = ()
        for slot in tl.static_range(SLOTS):
            counted += (add_mismatch(mismatches[slot], error, thresholds[slot], FLOORS=True),)
        mismatches = counted
        if pair == 0:
            ulps, far = add_to_ulps(ulps, error), add_to_far(far, error, rules)
            vanishes = tl.abs(reference.real) <= rules.underflow
            nonzero = count(nonzero[0], ~(number.real == 0)), count(nonzero[1], ~vanishes)

    partials, broken = find_partials(memory, table, pair, SLOTS), nonfinite.first_broken_step >= 0
    errors = tl.where(broken, float("inf"), tl.abs(tally.max_abs))
    steps = tl.where(broken, nonfinite.first_broken_step, tally.worst_step)
    store_pair(partials, tally, max_rel, max_ulp, nonfinite.counts + mismatches)
    store_worst(partials, pair, errors, position_at(table, strands, steps))
    if pair == 0:
        store_float64(partials, ulps, far, nonzero)
        store_cells(sheet, strands, errors)


@triton.jit
def _compare(
    number: Number, reference: Number, tally: NonfiniteTally, step: tl.tensor, active: tl.tensor, rules: Rules
) -> tl.tuple:
    excluded, tally = _classify(number.real, reference.real, number.operand, tally, step)
    difference = tl.where(excluded, 0.0, _subtract(reference, number))
    expected = tl.where(excluded, 0.0, reference.real)

    binade = (expected.to(tl.int64, bitcast=True) & EXPONENT_MASK).to(tl.float64, bitcast=True)
    spacing = tl.minimum(tl.maximum(binade, rules.lowest_binade), rules.highest_binade) * rules.eps
    ulps = tl.abs(difference) / spacing
    return Error(difference, expected, ulps, tl.where(active & ~excluded, spacing, 0.0)), tally


@triton.jit
def _classify(
    value: tl.tensor, reference: tl.tensor, operand: Operand, tally: NonfiniteTally, step: tl.tensor
) -> tl.tuple:
    """Returns which elements the sums leave out, and the tally with them counted."""
    nonfinite, reference_nonfinite = ~(tl.abs(value) < float("inf")), ~(tl.abs(reference) < float("inf"))
    is_nan = ~(value == value)
    as_cast = tl.where(reference > 0, value >= operand.saturated, value <= -operand.saturated)
    as_cast |= is_nan & (operand.overflows_to_nan != 0)
    overflowed = as_cast & (tl.abs(reference) >= operand.overflow)
    same = (value == reference) | (is_nan & ~(reference == reference))

    excluded = nonfinite | reference_nonfinite | overflowed
    unexpected = nonfinite & ~reference_nonfinite & ~overflowed
    missing = reference_nonfinite & ~same
    masks = excluded, unexpected, missing, nonfinite, reference_nonfinite
    counts: tl.tuple = ()
    for index in tl.static_range(len(masks)):
        counts += (count(tally.counts[index], masks[index]),)
    first_broken = (unexpected | missing) & (tally.first_broken_step < 0)
    return excluded, NonfiniteTally(counts, tl.where(first_broken, step, tally.first_broken_step))


@triton.jit
def _subtract(left: Number, right: Number) -> tl.tensor:
    # Integers go by halves: the whole may overflow int64, and float64 drops their low bits.
    integers = (left.operand.exponent_bits == 0) & (right.operand.exponent_bits == 0)
    return tl.where(integers, joined(left.high - right.high, left.low - right.low), left.real - right.real)
