"""The pass for any dtypes, strides and values."""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure.fused.partials import (
    FINISHED,
    NONFINITE_COUNTS,
    slot_of,
    store_float64,
    store_pair,
    store_sums,
    store_worst,
)
from harness.measure.fused.plan import Operand, Rules
from harness.measure.fused.reading import (
    EXPONENT_MASK,
    Number,
    find_strands,
    joined,
    load_number,
    read_rules,
    read_thresholds,
)
from harness.measure.fused.tallies import (
    Error,
    add_to_float64,
    add_to_pair,
    count,
    counters,
    new_float64_tally,
    new_pair_tally,
)


class NonfiniteTally(NamedTuple):
    counts: tl.tuple  # excluded, unexpected, missing, nonfinite, reference_nonfinite
    first_broken_step: tl.tensor  # negative until there is one


@triton.jit(do_not_specialize=["table", "partials", "cells"])
def general_pass(
    table: tl.tensor, partials: tl.tensor, cells: tl.tensor, SLOTS: tl.constexpr, LANES: tl.constexpr
) -> None:
    if tl.load(slot_of(partials, FINISHED)) != 0:
        return
    strands, rules, thresholds = find_strands(table, LANES), read_rules(table), read_thresholds(table, SLOTS)
    empty = new_pair_tally(SLOTS, LANES)
    clean = NonfiniteTally(counters(5, LANES), tl.full([LANES], -1, tl.int32))
    tallies, nonfinite, float64_tally = (empty, empty, empty), (clean, clean, clean), new_float64_tally(LANES)

    for step in range(tl.max(strands.length)):
        row, column = strands.row + step * strands.row_step, strands.column + step * strands.column_step
        active = step < strands.length
        got = load_number(table, 0, row, column, active, SLOTS)
        float64 = load_number(table, 1, row, column, active, SLOTS)
        eager = load_number(table, 2, row, column, active, SLOTS)
        float64_error, float64_nonfinite = _compare(got, float64, nonfinite[0], step, active, rules)
        eager_error, eager_nonfinite = _compare(got, eager, nonfinite[1], step, active, rules)
        own_error, own_nonfinite = _compare(eager, float64, nonfinite[2], step, active, rules)
        nonfinite = float64_nonfinite, eager_nonfinite, own_nonfinite
        tallies = (
            add_to_pair(tallies[0], float64_error, step, thresholds, FLOORS=True, ROUGH=False),
            add_to_pair(tallies[1], eager_error, step, thresholds, FLOORS=True, ROUGH=False),
            add_to_pair(tallies[2], own_error, step, thresholds, FLOORS=True, ROUGH=False),
        )
        float64_tally = add_to_float64(float64_tally, float64_error, got.real, float64.real, rules)

    store_float64(partials, float64_tally)
    for pair in tl.static_range(3):
        store_pair(partials, pair, tallies[pair])
        store_sums(partials, NONFINITE_COUNTS + 5 * pair, nonfinite[pair].counts)
        broken = nonfinite[pair].first_broken_step >= 0
        errors = tl.where(broken, float("inf"), tl.abs(tallies[pair].max_abs))
        steps = tl.where(broken, nonfinite[pair].first_broken_step, tallies[pair].worst_step)
        store_worst(partials, cells, pair, strands, errors, steps)


@triton.jit
def _compare(
    number: Number, reference: Number, tally: NonfiniteTally, step: tl.tensor, active: tl.tensor, rules: Rules
) -> tl.tuple:
    excluded, tally = _classify(number.real, reference.real, number.operand, tally, step)
    difference = tl.where(excluded, 0.0, _subtract(reference, number))
    expected = tl.where(excluded, 0.0, reference.real)

    binade = (expected.to(tl.int64, bitcast=True) & EXPONENT_MASK).to(tl.float64, bitcast=True)
    spacing = tl.minimum(tl.maximum(binade, rules.lowest_binade), rules.highest_binade) * rules.eps
    relative = tl.where(expected == 0, 0.0, tl.abs(difference / expected))
    ulps = tl.abs(difference) / spacing
    return Error(difference, expected, relative, ulps, tl.where(active & ~excluded, spacing, 0.0)), tally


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
