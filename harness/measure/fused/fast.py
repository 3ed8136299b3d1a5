"""The pass that keeps up with memory, for large matrices of 16- and 32-bit floats.

Its time goes by the instruction, so it leaves out whatever the host can check from the sums: it assumes that
every value is finite, and that neither got nor float64 is all zeros. Counts and `max_abs` are exact;
`max_rel` and `max_ulp` are good to five digits.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure.fused.partials import (
    find_partials,
    position_at,
    store_cells,
    store_float64,
    store_pair,
    store_worst,
    table_at,
)
from harness.measure.fused.plan import Rules
from harness.measure.fused.reading import find_strands, read_rules, read_thresholds
from harness.measure.fused.streaming import find_elements, load_batch, prefetch
from harness.measure.fused.tallies import (
    EDGES,
    FIRST_FAR_EDGE,
    Error,
    FarTally,
    UlpTally,
    add_mismatch,
    add_to_far,
    add_to_pair,
    add_to_ulps,
    counters,
    from_high_word,
    high_word,
    new_far_tally,
    new_pair_tally,
    new_ulp_tally,
)


class Tallies(NamedTuple):
    pairs: tl.tuple  # for each, its PairTally and the high words of `max_rel` and `max_ulp`
    mismatches: tl.tuple  # by threshold, then by pair
    ulps: UlpTally
    far: FarTally


@triton.jit(do_not_specialize=["sheet", "memory", "sheet_words"])
def fast_pass(
    sheet: tl.tensor,
    memory: tl.tensor,
    sheet_words: tl.tensor,
    SLOTS: tl.constexpr,
    LANES: tl.constexpr,
    DTYPES: tl.constexpr,
    THRESHOLDS: tl.constexpr,
    FLOORS: tl.constexpr,
    ON_GPU: tl.constexpr,
    WIDTH: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    """Tallies all the pairs of one comparison in one read. DTYPES are those of got, float64 and any eager."""
    PAIRS: tl.constexpr = 1 if len(DTYPES) == 2 else 3
    table = sheet + table_at(SLOTS)
    strands, rules = find_strands(table, LANES, WIDTH), read_rules(table)
    thresholds = read_thresholds(table, THRESHOLDS)
    zero = tl.zeros([LANES], tl.int32)
    tallies = Tallies(
        ((new_pair_tally(LANES), zero, zero),) * PAIRS,
        (counters(PAIRS, LANES),) * THRESHOLDS,
        new_ulp_tally(LANES),
        new_far_tally(LANES),
    )

    # Loading one batch ahead of the arithmetic hides latency, at the price of registers.
    addresses, strides = find_elements(table, strands, len(DTYPES))
    batch, addresses = load_batch(addresses, strides, strands.length, DTYPES, WIDTH, UNROLL)
    steps = tl.cdiv(tl.max(strands.length), UNROLL) * UNROLL
    for start in range(0, steps, UNROLL):
        current, remaining = batch, strands.length - start - UNROLL
        if ON_GPU:
            prefetch(addresses, strides, remaining, UNROLL)
        batch, addresses = load_batch(addresses, strides, remaining, DTYPES, WIDTH, UNROLL)
        tallies = _add_batch(tallies, current, start * WIDTH, rules, thresholds, DTYPES[0], FLOORS, ON_GPU)

    for pair in tl.static_range(PAIRS):
        tally, max_rel, max_ulp = tallies.pairs[pair]
        partials, errors = find_partials(memory, table, pair, SLOTS), tl.abs(tally.max_abs)
        counts = counters(5, 1)
        for slot in tl.static_range(THRESHOLDS):
            counts += (tallies.mismatches[slot][pair],)
        max_ulp = tl.where(errors > 0, max_ulp, 0)
        store_pair(partials, tally, from_high_word(max_rel), from_high_word(max_ulp), counts)
        positions = position_at(table, strands, tally.worst_step // WIDTH) + tally.worst_step % WIDTH
        store_worst(partials, pair, errors, positions)
        if pair == 0:
            ulps = _without_padding(tallies.ulps, (steps - strands.length) * WIDTH, rules)
            store_float64(partials, ulps, tallies.far, nonzero=(zero + 1, zero + 1))
            store_cells(sheet, strands, errors)


@triton.jit
def _without_padding(ulps: UlpTally, zeros: tl.tensor, rules: Rules) -> UlpTally:
    """Takes out the smallest ulp, which each of the `zeros` past a strand's end has added."""
    smallest = rules.lowest_binade * rules.eps
    return UlpTally(ulps.squared - zeros * smallest * smallest, ulps.toward_zero, ulps.beyond_rounding)


@triton.jit
def _add_batch(
    tallies: Tallies,
    batch: tl.tuple,
    first_step: tl.tensor,
    rules: Rules,
    thresholds: tl.tuple,
    GOT: tl.constexpr,
    FLOORS: tl.constexpr,
    ON_GPU: tl.constexpr,
) -> Tallies:
    """Adds a batch. A count is skipped where the program's largest error, in ulps, could not raise it."""
    pairs: tl.tuple = ()
    errors: tl.tuple = ()
    peaks: tl.tuple = ()
    for pair in tl.static_range(len(tallies.pairs)):
        tally, max_rel, max_ulp = tallies.pairs[pair]
        own: tl.tuple = ()
        peak = tl.zeros_like(max_ulp)
        for index in tl.static_range(len(batch[0])):
            value, reference = batch[2 if pair == 2 else 0][index], batch[2 if pair == 1 else 1][index]
            error, max_rel = _compare(value, reference, max_rel, rules, GOT, ON_GPU, pair == 1)
            tally, peak = (
                add_to_pair(tally, error, first_step + index),
                tl.maximum(peak, high_word(error.ulps)),
            )
            own += (error,)
        pairs += ((tally, max_rel, tl.maximum(max_ulp, peak)),)
        errors += (own,)
        peaks += (peak,)

    ulps, far, peak = tallies.ulps, tallies.far, peaks[0]
    for index in tl.static_range(len(errors[0])):
        ulps = add_to_ulps(ulps, Error(*errors[0][index]))
    for pair in tl.static_range(1, len(peaks)):
        peak = tl.maximum(peak, peaks[pair])

    largest = tl.max(peak)
    mismatches: tl.tuple = ()
    for slot in tl.static_range(len(thresholds)):
        counts = tallies.mismatches[slot]
        if largest >= high_word(_ulps_allowed(thresholds[slot], rules)):
            counts = _add_mismatches(counts, errors, thresholds[slot], FLOORS)
        mismatches += (counts,)
    if tl.max(peaks[0]) >= high_word(tl.minimum(rules.far_ulps, EDGES[FIRST_FAR_EDGE])):
        for index in tl.static_range(len(errors[0])):
            far = add_to_far(far, Error(*errors[0][index]), rules)
    return Tallies(pairs, mismatches, ulps, far)


@triton.jit
def _ulps_allowed(threshold: tl.tuple, rules: Rules) -> tl.tensor:
    """What a threshold allows at any reference: by its slope in a normal binade, and by its offset below."""
    offset, slope, floor = threshold
    return tl.minimum(slope, tl.maximum(offset, floor) / rules.lowest_binade) / rules.eps


@triton.jit
def _add_mismatches(
    counts: tl.tuple, errors: tl.tuple, threshold: tl.tuple, FLOORS: tl.constexpr
) -> tl.tuple:
    added: tl.tuple = ()
    for pair in tl.static_range(len(errors)):
        counter = counts[pair]
        for index in tl.static_range(len(errors[pair])):
            counter = add_mismatch(counter, Error(*errors[pair][index]), threshold, FLOORS)
        added += (counter,)
    return added


@triton.jit
def _compare(
    value: tl.tensor,
    reference: tl.tensor,
    max_rel: tl.tensor,
    rules: Rules,
    GOT: tl.constexpr,
    ON_GPU: tl.constexpr,
    AGAINST_EAGER: tl.constexpr,
) -> tl.tuple:
    """Returns each value's error, and the high word of `max_rel` with it, which orders as the whole does."""
    expected = reference.to(tl.float64)
    difference = expected - value.to(tl.float64)
    size = tl.abs(difference)
    binade = tl.maximum(high_word(expected) & 0x7FF00000, high_word(rules.lowest_binade))
    spacing = binade - (GOT.fp_mantissa_width << 20)
    if AGAINST_EAGER:
        # Only the high word of these ulps is used. For no error it is tiny, but not zero.
        ulps = from_high_word((high_word(difference) & 0x7FFFFFFF) + 0x3FF00000 - spacing)
        # A zero reference gives a high word that is NaN as float32, which `maximum` passes over.
        relative = high_word(size * _inverse(expected, ON_GPU)).to(tl.float32, bitcast=True)
        larger = tl.maximum(max_rel.to(tl.float32, bitcast=True), tl.abs(relative)).to(tl.int32, bitcast=True)
    else:
        # An ulp's inverse is its mirrored exponent.
        ulps = size * from_high_word(0x7FE00000 - spacing)
        inverse = tl.where(expected == 0, 0.0, _inverse(tl.abs(expected), ON_GPU))
        larger = tl.maximum(max_rel, high_word(size * inverse))
    return Error(difference, expected, ulps, from_high_word(spacing)), larger


@triton.jit
def _inverse(value: tl.tensor, ON_GPU: tl.constexpr) -> tl.tensor:
    if ON_GPU:
        inverse = tl.inline_asm_elementwise(
            "rcp.approx.ftz.f64 $0, $1;", "=d,d", [value], tl.float64, is_pure=True, pack=1
        )
    else:
        inverse = 1.0 / value
    return inverse
