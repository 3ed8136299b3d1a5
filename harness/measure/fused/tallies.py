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
FIRST_FAR_EDGE = tl.constexpr(
    2
)  # `unequal` counts the errors beyond the first edge, and `beyond_rounding` the second


class Error(NamedTuple):
    """One element of a pair; all zeros unless it is finite."""

    difference: tl.tensor  # reference - value
    reference: tl.tensor
    ulps: tl.tensor
    spacing: tl.tensor


class PairTally(NamedTuple):
    squared_error: tl.tensor
    squared_reference: tl.tensor
    unequal: tl.tensor
    max_abs: tl.tensor  # with its sign, which saves an instruction; so is FarTally's
    worst_step: tl.tensor


class UlpTally(NamedTuple):
    squared: tl.tensor  # the spacings, not the errors
    toward_zero: tl.tensor
    beyond_rounding: tl.tensor


class FarTally(NamedTuple):
    """What only an error of more than an ulp, or than `far_ulps`, adds to."""

    max_abs: tl.tensor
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
def new_pair_tally(LANES: tl.constexpr) -> PairTally:
    zero = tl.zeros([LANES], tl.float64)
    return PairTally(zero, zero, zero.to(tl.float32), zero, zero.to(tl.int32))


@triton.jit
def new_ulp_tally(LANES: tl.constexpr) -> UlpTally:
    zero = tl.zeros([LANES], tl.float32)
    return UlpTally(zero.to(tl.float64), zero, zero)


@triton.jit
def new_far_tally(LANES: tl.constexpr) -> FarTally:
    return FarTally(tl.zeros([LANES], tl.float64), counters(EDGE_COUNT - FIRST_FAR_EDGE, LANES))


@triton.jit
def high_word(value: tl.tensor) -> tl.tensor:
    return (value.to(tl.int64, bitcast=True) >> 32).to(tl.int32)


@triton.jit
def from_high_word(word: tl.tensor) -> tl.tensor:
    return (word.to(tl.int64) << 32).to(tl.float64, bitcast=True)


@triton.jit
def add_to_pair(tally: PairTally, error: Error, step: tl.tensor) -> PairTally:
    worse = tl.abs(error.difference) > tl.abs(tally.max_abs)
    return PairTally(
        tl.fma(error.difference, error.difference, tally.squared_error),
        tl.fma(error.reference, error.reference, tally.squared_reference),
        count(tally.unequal, tl.abs(error.difference) > 0),
        tl.where(worse, error.difference, tally.max_abs),
        tl.where(worse, step, tally.worst_step),
    )


@triton.jit
def add_mismatch(counter: tl.tensor, error: Error, threshold: tl.tuple, FLOORS: tl.constexpr) -> tl.tensor:
    offset, slope, floor = threshold
    size = tl.abs(error.difference)
    # Two roundings, as in float64 on a CPU: the launch turns contraction off.
    mismatch = size > offset + slope * tl.abs(error.reference)
    if FLOORS:
        mismatch &= size > floor
    return count(counter, mismatch)


@triton.jit
def add_to_ulps(tally: UlpTally, error: Error) -> UlpTally:
    away_from_zero = (high_word(error.difference) ^ high_word(error.reference)) >> 31 << 31
    bias = tl.minimum(error.ulps.to(tl.float32), 1.0).to(tl.int32, bitcast=True) | away_from_zero
    biased = tally.toward_zero + bias.to(tl.float32, bitcast=True)
    return UlpTally(
        tl.fma(error.spacing, error.spacing, tally.squared),
        tl.where(error.reference == 0, tally.toward_zero, biased),
        count(tally.beyond_rounding, error.ulps > EDGES[1]),
    )


@triton.jit
def add_to_far(tally: FarTally, error: Error, rules: Rules) -> FarTally:
    beyond: tl.tuple = ()
    for edge in tl.static_range(FIRST_FAR_EDGE, EDGE_COUNT):
        beyond += (count(tally.beyond_edges[edge - FIRST_FAR_EDGE], error.ulps > EDGES[edge]),)
    farther = (error.ulps > rules.far_ulps) & (tl.abs(error.difference) > tl.abs(tally.max_abs))
    return FarTally(tl.where(farther, error.difference, tally.max_abs), beyond)
