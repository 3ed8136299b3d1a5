"""Device code that adds one element to each lane's running figures.

Counters are float32: a conditional float add is one instruction, off the busy integer unit, and no strand
comes near 2^24 elements.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure.fused.plan import Rules
from harness.results import records

EDGES = tl.constexpr(records.ULP_BIN_EDGES)
EDGE_COUNT = tl.constexpr(len(records.ULP_BIN_EDGES))


class Error(NamedTuple):
    """One element of a pair; all zeros unless it is finite."""

    difference: tl.tensor  # reference - value
    reference: tl.tensor
    relative: tl.tensor
    ulps: tl.tensor
    spacing: tl.tensor


class PairTally(NamedTuple):
    squared_error: tl.tensor
    squared_reference: tl.tensor
    unequal: tl.tensor
    max_abs: tl.tensor  # with its sign, which saves an instruction; so is far_max_abs
    max_rel: tl.tensor
    max_ulp: tl.tensor
    worst_step: tl.tensor
    beyond_thresholds: tl.tuple


class Float64Tally(NamedTuple):
    squared_ulp: tl.tensor
    ulps_toward_zero: tl.tensor
    far_max_abs: tl.tensor
    nonzero: tl.tensor
    reference_nonzero: tl.tensor
    beyond_edges: tl.tuple


@triton.jit
def counters(COUNT: tl.constexpr, LANES: tl.constexpr) -> tl.tuple:
    zeros: tl.tuple = ()
    for _ in tl.static_range(COUNT):
        zeros += (tl.zeros([LANES], tl.float32),)
    return zeros


@triton.jit
def count(counter: tl.tensor, condition: tl.tensor) -> tl.tensor:
    return tl.where(condition, counter + 1.0, counter)


@triton.jit
def new_pair_tally(SLOTS: tl.constexpr, LANES: tl.constexpr) -> PairTally:
    zero = tl.zeros([LANES], tl.float64)
    return PairTally(
        zero, zero, zero.to(tl.float32), zero, zero, zero, zero.to(tl.int32), counters(SLOTS, LANES)
    )


@triton.jit
def new_float64_tally(LANES: tl.constexpr) -> Float64Tally:
    zero, narrow = tl.zeros([LANES], tl.float64), tl.zeros([LANES], tl.float32)
    return Float64Tally(zero, narrow, zero, narrow, narrow, counters(EDGE_COUNT, LANES))


@triton.jit
def high_word(value: tl.tensor) -> tl.tensor:
    return (value.to(tl.int64, bitcast=True) >> 32).to(tl.int32)


@triton.jit
def from_high_word(word: tl.tensor) -> tl.tensor:
    return (word.to(tl.int64) << 32).to(tl.float64, bitcast=True)


@triton.jit
def _larger(peak: tl.tensor, value: tl.tensor, ROUGH: tl.constexpr) -> tl.tensor:
    """The larger of the two. ROUGH keeps 20 bits of the mantissa, in one instruction instead of three."""
    if ROUGH:
        larger = from_high_word(tl.maximum(high_word(peak), high_word(value)))
    else:
        larger = tl.where(value > peak, value, peak)
    return larger


@triton.jit
def add_to_pair(
    tally: PairTally,
    error: Error,
    step: tl.tensor,
    thresholds: tl.tuple,
    FLOORS: tl.constexpr,
    ROUGH: tl.constexpr,
) -> PairTally:
    size = tl.abs(error.difference)
    beyond: tl.tuple = ()
    for slot in tl.static_range(len(thresholds)):
        offset, slope, floor = thresholds[slot]
        # Two roundings, as in float64 on a CPU: the launch turns contraction off.
        mismatch = size > offset + slope * tl.abs(error.reference)
        if FLOORS:
            mismatch &= size > floor
        beyond += (count(tally.beyond_thresholds[slot], mismatch),)
    worse = size > tl.abs(tally.max_abs)
    return PairTally(
        tl.fma(error.difference, error.difference, tally.squared_error),
        tl.fma(error.reference, error.reference, tally.squared_reference),
        count(tally.unequal, size > 0),
        tl.where(worse, error.difference, tally.max_abs),
        _larger(tally.max_rel, error.relative, ROUGH),
        _larger(tally.max_ulp, error.ulps, ROUGH),
        tl.where(worse, step, tally.worst_step),
        beyond,
    )


@triton.jit
def add_to_float64(
    tally: Float64Tally, error: Error, got: tl.tensor, float64: tl.tensor, rules: Rules
) -> Float64Tally:
    beyond: tl.tuple = (count(tally.beyond_edges[0], tl.abs(error.difference) > 0),)
    for edge in tl.static_range(1, EDGE_COUNT):
        beyond += (count(tally.beyond_edges[edge], error.ulps > EDGES[edge]),)

    away_from_zero = (high_word(error.difference) ^ high_word(error.reference)) >> 31 << 31
    bias = tl.minimum(error.ulps.to(tl.float32), 1.0).to(tl.int32, bitcast=True) | away_from_zero
    biased = tally.ulps_toward_zero + bias.to(tl.float32, bitcast=True)
    farther = (error.ulps > rules.far_ulps) & (tl.abs(error.difference) > tl.abs(tally.far_max_abs))
    return Float64Tally(
        tl.fma(error.spacing, error.spacing, tally.squared_ulp),
        tl.where(error.reference == 0, tally.ulps_toward_zero, biased),
        tl.where(farther, error.difference, tally.far_max_abs),
        count(tally.nonzero, ~(got == 0)),
        count(tally.reference_nonzero, ~(tl.abs(float64) <= rules.underflow)),
        beyond,
    )
