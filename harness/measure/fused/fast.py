"""The pass that keeps up with memory, for large matrices of 16- and 32-bit floats.

It assumes that every value is finite. A program that finds otherwise stores nothing, and the general pass
does its strands again. Counts and `max_abs` are exact; `max_rel` and `max_ulp` are good to five digits.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure.fused.partials import FINISHED, slot_of, store_float64, store_pair, store_worst
from harness.measure.fused.plan import Rules
from harness.measure.fused.reading import (
    Strands,
    find_strands,
    read_operand,
    read_rules,
    read_thresholds,
)
from harness.measure.fused.tallies import (
    Error,
    add_to_float64,
    add_to_pair,
    from_high_word,
    high_word,
    new_float64_tally,
    new_pair_tally,
)


class Walker(NamedTuple):
    address: tl.tensor  # of each strand's first element
    stride: tl.tensor  # 32 bits, so that a later address is one instruction


@triton.jit(do_not_specialize=["table", "partials", "cells"])
def fast_pass(
    table: tl.tensor,
    partials: tl.tensor,
    cells: tl.tensor,
    GOT: tl.constexpr,
    FLOAT64: tl.constexpr,
    EAGER: tl.constexpr,
    SLOTS: tl.constexpr,
    FLOORS: tl.constexpr,
    ON_GPU: tl.constexpr,
    LANES: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    """Tallies all pairs' errors in one read. GOT, FLOAT64 and EAGER are dtypes; EAGER may be None."""
    strands, rules, thresholds = find_strands(table, LANES), read_rules(table), read_thresholds(table, SLOTS)
    walkers = _walker(table, 0, strands), _walker(table, 1, strands), _walker(table, 2, strands)
    empty = new_pair_tally(SLOTS, LANES)
    against_float64, against_eager, eager_own, float64_tally = empty, empty, empty, new_float64_tally(LANES)

    # Loading one batch ahead of the arithmetic hides latency, at the price of registers.
    batch = _load_batch(walkers, 0, strands.length, GOT, FLOAT64, EAGER, UNROLL)
    for start in range(0, tl.max(strands.length), UNROLL):
        current = batch
        batch = _load_batch(walkers, start + UNROLL, strands.length, GOT, FLOAT64, EAGER, UNROLL)
        for offset in tl.static_range(UNROLL):
            step = start + offset
            active = step < strands.length
            got, float64 = current[offset][0].to(tl.float64), current[offset][1].to(tl.float64)
            error = _compare(got, float64, active, rules, GOT, ON_GPU)
            against_float64 = add_to_pair(against_float64, error, step, thresholds, FLOORS, ROUGH=True)
            float64_tally = add_to_float64(float64_tally, error, got, float64, rules)
            if EAGER is not None:
                eager = current[offset][2].to(tl.float64)
                error = _compare(got, eager, active, rules, GOT, ON_GPU)
                against_eager = add_to_pair(against_eager, error, step, thresholds, FLOORS, ROUGH=True)
                error = _compare(eager, float64, active, rules, GOT, ON_GPU)
                eager_own = add_to_pair(eager_own, error, step, thresholds, FLOORS, ROUGH=True)

    tallies = (against_float64,) if EAGER is None else (against_float64, against_eager, eager_own)
    # A non-finite value spoils a sum, and a reference too small to invert spoils `max_rel`.
    witness = tl.zeros([LANES], tl.float64)
    for pair in tl.static_range(len(tallies)):
        witness += tallies[pair].squared_error + tallies[pair].squared_reference + tallies[pair].max_rel
    if tl.sum(witness) < float("inf"):
        store_float64(partials, float64_tally)
        for pair in tl.static_range(len(tallies)):
            store_pair(partials, pair, tallies[pair])
            store_worst(
                partials, cells, pair, strands, tl.abs(tallies[pair].max_abs), tallies[pair].worst_step
            )
        tl.store(slot_of(partials, FINISHED), 1.0)


@triton.jit
def _walker(table: tl.tensor, INDEX: tl.constexpr, strands: Strands) -> Walker:
    operand = read_operand(table, INDEX)
    first = strands.row * operand.row_stride + strands.column * operand.column_stride
    stride = strands.row_step * operand.row_stride + strands.column_step * operand.column_stride
    return Walker(operand.address + first, stride.to(tl.uint32))


@triton.jit
def _load_batch(
    walkers: tl.tuple,
    start: tl.tensor,
    length: tl.tensor,
    GOT: tl.constexpr,
    FLOAT64: tl.constexpr,
    EAGER: tl.constexpr,
    UNROLL: tl.constexpr,
) -> tl.tuple:
    batch: tl.tuple = ()
    for offset in tl.static_range(UNROLL):
        step = start + offset
        values: tl.tuple = (
            _load(walkers[0], step, length, GOT),
            _load(walkers[1], step, length, FLOAT64),
        )
        if EAGER is not None:
            values += (_load(walkers[2], step, length, EAGER),)
        batch += (values,)
    return batch


@triton.jit
def _load(walker: Walker, step: tl.tensor, length: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    pointer = (walker.address + walker.stride.to(tl.int64) * tl.cast(step, tl.uint32).to(tl.int64)).to(
        tl.pointer_type(DTYPE)
    )
    return tl.load(pointer, mask=step < length, other=0.0)


@triton.jit
def _compare(
    value: tl.tensor,
    reference: tl.tensor,
    active: tl.tensor,
    rules: Rules,
    GOT: tl.constexpr,
    ON_GPU: tl.constexpr,
) -> Error:
    """Each value's error. It needs no division: an ulp's inverse is its mirrored exponent."""
    binade = tl.maximum(high_word(reference) & 0x7FF00000, high_word(rules.lowest_binade))
    spacing = binade - (GOT.fp_mantissa_width << 20)
    if ON_GPU:
        inverse = tl.inline_asm_elementwise(
            "rcp.approx.ftz.f64 $0, $1;", "=d,d", [tl.abs(reference)], tl.float64, is_pure=True, pack=1
        )
    else:
        inverse = 1.0 / tl.abs(reference)
    inverse = from_high_word(tl.where(reference == 0, 0, high_word(inverse)))
    difference = reference - value
    size = tl.abs(difference)
    ulps = size * from_high_word(0x7FE00000 - spacing)
    return Error(difference, reference, size * inverse, ulps, from_high_word(tl.where(active, spacing, 0)))
