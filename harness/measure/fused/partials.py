"""What each program leaves behind, and the kernel that reduces it.

Partials are float64, with one row a field and one column a program; they start at zero. No float is added
atomically, so a repeat gives the same bits.
"""

import triton
import triton.language as tl

from harness.measure import totals
from harness.measure.fused.reading import Strands, load_number, read_walk
from harness.measure.fused.tallies import EDGE_COUNT, Float64Tally, PairTally

WORST = tl.constexpr(totals.WORST_ELEMENTS)
# First rows of the sections. A section by pair holds the first pair's fields, then the next pair's.
FINISHED = tl.constexpr(0)
WORST_ERRORS = FINISHED + 1
WORST_POSITIONS = WORST_ERRORS + 3 * WORST
PAIR_PEAKS = WORST_POSITIONS + 3 * WORST
FAR_PEAK = PAIR_PEAKS + 3 * 3
FLOAT64_SUMS = FAR_PEAK + 1
EDGE_COUNTS = FLOAT64_SUMS + 4
PAIR_SUMS = EDGE_COUNTS + EDGE_COUNT
NONFINITE_COUNTS = PAIR_SUMS + 3 * 3
MISMATCHES = NONFINITE_COUNTS + 3 * 5  # by threshold, then by pair


@triton.jit
def slot_of(partials: tl.tensor, field: tl.tensor) -> tl.tensor:
    return partials + field * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def store_sums(partials: tl.tensor, FIRST: tl.constexpr, figures: tl.tuple) -> None:
    for index in tl.static_range(len(figures)):
        tl.store(slot_of(partials, FIRST + index), tl.sum(figures[index].to(tl.float64)))


@triton.jit
def _store_peaks(partials: tl.tensor, FIRST: tl.constexpr, figures: tl.tuple) -> None:
    for index in tl.static_range(len(figures)):
        tl.store(slot_of(partials, FIRST + index), tl.max(tl.abs(figures[index])))


@triton.jit
def store_pair(partials: tl.tensor, PAIR: tl.constexpr, tally: PairTally) -> None:
    store_sums(partials, PAIR_SUMS + 3 * PAIR, (tally.squared_error, tally.squared_reference, tally.unequal))
    _store_peaks(partials, PAIR_PEAKS + 3 * PAIR, (tally.max_abs, tally.max_rel, tally.max_ulp))
    for slot in tl.static_range(len(tally.beyond_thresholds)):
        store_sums(partials, MISMATCHES + 3 * slot + PAIR, (tally.beyond_thresholds[slot],))


@triton.jit
def store_float64(partials: tl.tensor, tally: Float64Tally) -> None:
    _store_peaks(partials, FAR_PEAK, (tally.far_max_abs,))
    sums = tally.squared_ulp, tally.ulps_toward_zero, tally.nonzero, tally.reference_nonzero
    store_sums(partials, FLOAT64_SUMS, sums)
    store_sums(partials, EDGE_COUNTS, tally.beyond_edges)


@triton.jit
def store_worst(
    partials: tl.tensor,
    cells: tl.tensor,
    PAIR: tl.constexpr,
    strands: Strands,
    errors: tl.tensor,
    steps: tl.tensor,
) -> None:
    """Stores the worst elements and the map's cells, from each lane's largest error and its step."""
    if PAIR == 0:
        # Non-negative floats order as their bits do. Looking first spares most of the atomics.
        cell, bits = (cells + strands.cell).to(tl.pointer_type(tl.int64)), errors.to(tl.int64, bitcast=True)
        known = tl.load(cell, mask=bits > 0, other=0, volatile=True)
        tl.atomic_max(cell, bits, mask=bits > known, sem="relaxed")

    row, column = strands.row + steps * strands.row_step, strands.column + steps * strands.column_step
    positions = (row * strands.columns + column).to(tl.float64)
    for rank in range(WORST if PAIR == 0 else 1):
        error, position = _worst_of(errors, positions)
        tl.store(slot_of(partials, WORST_ERRORS + PAIR * WORST + rank), error)
        tl.store(slot_of(partials, WORST_POSITIONS + PAIR * WORST + rank), position)
        errors = tl.where(positions == position, 0.0, errors)


@triton.jit
def _worst_of(errors: tl.tensor, positions: tl.tensor) -> tl.tuple:
    error = tl.max(errors)
    return error, tl.min(tl.where(errors == error, positions, float("inf")))


@triton.jit(do_not_specialize=["table", "partials", "figures", "candidates", "programs"])
def reduce_partials(
    table: tl.tensor,
    partials: tl.tensor,
    figures: tl.tensor,
    candidates: tl.tensor,
    programs: tl.tensor,
    SLOTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Joins the programs' partial results: three programs rank worst elements, the rest a field each."""
    if tl.program_id(0) < 3:
        _rank_worst(table, partials, candidates, programs, tl.program_id(0), SLOTS, BLOCK)
    else:
        field = PAIR_PEAKS + tl.program_id(0) - 3
        running = tl.zeros([BLOCK], tl.float64)
        for start in range(0, programs, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            values = tl.load(partials + field * programs + columns, mask=columns < programs, other=0.0)
            running = tl.where(field < FLOAT64_SUMS, tl.maximum(running, values), running + values)
        tl.store(figures + field, tl.where(field < FLOAT64_SUMS, tl.max(running), tl.sum(running)))


@triton.jit
def _rank_worst(
    table: tl.tensor,
    partials: tl.tensor,
    candidates: tl.tensor,
    programs: tl.tensor,
    pair: tl.tensor,
    SLOTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    columns = read_walk(table, 1).size
    all_errors = partials + (WORST_ERRORS + pair * WORST) * programs
    all_positions = partials + (WORST_POSITIONS + pair * WORST) * programs
    error, position = tl.full([], float("inf"), tl.float64), tl.full([], -1.0, tl.float64)
    for rank in range(tl.where(pair == 0, WORST, 1)):
        # The next worst is among the first rank + 1 of some program.
        entries = (rank + 1) * programs
        best_errors, best_positions = tl.zeros([BLOCK], tl.float64), tl.zeros([BLOCK], tl.float64)
        for start in range(0, entries, BLOCK):
            entry = start + tl.arange(0, BLOCK)
            errors = tl.load(all_errors + entry, mask=entry < entries, other=0.0)
            positions = tl.load(all_positions + entry, mask=entry < entries, other=0.0)
            better = _precedes(error, position, errors, positions)
            better &= _precedes(errors, positions, best_errors, best_positions)
            best_errors = tl.where(better, errors, best_errors)
            best_positions = tl.where(better, positions, best_positions)
        error, position = _worst_of(best_errors, best_positions)

        row, column = position.to(tl.int64) // columns, position.to(tl.int64) % columns
        candidate = candidates + 4 * (pair * WORST + rank)
        tl.store(candidate, error)
        tl.store(candidate + 1, position)
        for side in range(2):
            operand = tl.where(pair + side == 2, 2, side)
            tl.store(candidate + 2 + side, load_number(table, operand, row, column, error > 0, SLOTS).real)


@triton.jit
def _precedes(
    error: tl.tensor, position: tl.tensor, other: tl.tensor, other_position: tl.tensor
) -> tl.tensor:
    return (error > other) | ((error == other) & (position < other_position))
