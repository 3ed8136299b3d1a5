"""What each program leaves behind, and the kernel that reduces it.

Each comparison has a *sheet*, which goes to the GPU and comes back: the error map's cells, a record for each
pair, and then its plan's table. A pair's partials have one row for each field of its record, and one column
a program. No float is added atomically, so a repeat gives the same bits.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from harness.measure import totals
from harness.measure.blocks import MAP_COLUMNS, MAP_ROWS
from harness.measure.fused.reading import PARTIALS_AT, Strands, load_number, read_header
from harness.measure.fused.tallies import EDGE_COUNT, FarTally, PairTally, UlpTally

WORST = tl.constexpr(totals.WORST_ELEMENTS)
# The first fields of a record's sections. Those from FAR_PEAK to PAIR_SUMS are the first pair's alone.
WORST_ERRORS = tl.constexpr(0)
WORST_POSITIONS = WORST_ERRORS + WORST
PAIR_PEAKS = WORST_POSITIONS + WORST
FAR_PEAK = PAIR_PEAKS + 3
FLOAT64_SUMS = FAR_PEAK + 1
EDGE_COUNTS = FLOAT64_SUMS + 4
PAIR_SUMS = EDGE_COUNTS + EDGE_COUNT - 1
MISMATCHES = PAIR_SUMS + 3 + 5  # one for each slot; in a sheet, the worst elements' values follow
RECORDS_AT = tl.constexpr(MAP_ROWS * MAP_COLUMNS)
JOINED = tl.constexpr(8)  # the fields that one program reduces


@triton.constexpr_function
def record_words(slots: int) -> int:
    return MISMATCHES.value + slots + 2 * WORST.value


@triton.constexpr_function
def table_at(slots: int) -> int:
    return RECORDS_AT.value + 3 * record_words(slots)


def reducers(slots: int) -> int:
    """The programs that reduce a pair: one ranks the worst elements, and the rest share the other fields."""
    return 1 + -(-(MISMATCHES.value + slots - PAIR_PEAKS.value) // JOINED.value)


class Partials(NamedTuple):
    """One pair's."""

    first: tl.tensor
    programs: tl.tensor


@triton.jit
def find_partials(memory: tl.tensor, table: tl.tensor, pair: tl.tensor, SLOTS: tl.constexpr) -> Partials:
    programs = read_header(table).programs
    return Partials(memory + tl.load(table + PARTIALS_AT) + pair * (MISMATCHES + SLOTS) * programs, programs)


@triton.jit
def _store(partials: Partials, field: tl.tensor, figure: tl.tensor) -> None:
    tl.store(partials.first + field * partials.programs + tl.program_id(0), figure)


@triton.jit
def _store_sums(partials: Partials, first: tl.tensor, figures: tl.tuple) -> None:
    for index in tl.static_range(len(figures)):
        _store(partials, first + index, tl.sum(figures[index].to(tl.float64)))


@triton.jit
def _store_peaks(partials: Partials, first: tl.tensor, figures: tl.tuple) -> None:
    for index in tl.static_range(len(figures)):
        _store(partials, first + index, tl.max(tl.abs(figures[index])))


@triton.jit
def store_pair(
    partials: Partials, tally: PairTally, max_rel: tl.tensor, max_ulp: tl.tensor, counts: tl.tuple
) -> None:
    """Stores a pair's figures. `counts` are the five of non-finite elements, then the mismatches."""
    _store_peaks(partials, PAIR_PEAKS, (tally.max_abs, max_rel, max_ulp))
    _store_sums(partials, PAIR_SUMS, (tally.squared_error, tally.squared_reference, tally.unequal))
    _store_sums(partials, PAIR_SUMS + 3, counts)


@triton.jit
def store_float64(partials: Partials, ulps: UlpTally, far: FarTally, nonzero: tl.tuple) -> None:
    """Stores what only the first pair has. `nonzero` is of got and of float64."""
    _store_peaks(partials, FAR_PEAK, (far.max_abs,))
    _store_sums(partials, FLOAT64_SUMS, (ulps.squared, ulps.toward_zero, nonzero[0], nonzero[1]))
    _store_sums(partials, EDGE_COUNTS, (ulps.beyond_rounding,))
    _store_sums(partials, EDGE_COUNTS + 1, far.beyond_edges)


@triton.jit
def store_cells(sheet: tl.tensor, strands: Strands, errors: tl.tensor) -> None:
    """Raises the map's cells to each lane's largest error."""
    # Non-negative floats order as their bits do. Looking first spares most of the atomics.
    cell, bits = sheet + strands.cell, errors.to(tl.int64, bitcast=True)
    known = tl.load(cell, mask=bits > 0, other=0, volatile=True)
    tl.atomic_max(cell, bits, mask=bits > known, sem="relaxed")


@triton.jit
def position_at(table: tl.tensor, strands: Strands, steps: tl.tensor) -> tl.tensor:
    row, column = strands.row + steps * strands.row_step, strands.column + steps * strands.column_step
    return row * read_header(table).columns + column


@triton.jit
def store_worst(partials: Partials, pair: tl.tensor, errors: tl.tensor, positions: tl.tensor) -> None:
    """Stores the worst elements, from each lane's largest error and its position."""
    places = positions.to(tl.float64)
    for rank in range(_ranks(pair)):
        error, place = _worst_of(errors, places)
        _store(partials, WORST_ERRORS + rank, error)
        _store(partials, WORST_POSITIONS + rank, place)
        errors = tl.where(places == place, 0.0, errors)


@triton.jit
def _ranks(pair: tl.tensor) -> tl.tensor:
    return tl.where(pair == 0, WORST, 1)


@triton.jit
def _worst_of(errors: tl.tensor, positions: tl.tensor) -> tl.tuple:
    error = tl.max(errors)
    return error, tl.min(tl.where(errors == error, positions, float("inf")))


@triton.jit
def operand_of(pair: tl.tensor, side: tl.tensor) -> tl.tensor:
    """The index of a pair's tensor on side 0, and of its reference on side 1, as in `totals.PAIRS`."""
    return tl.where(pair + side == 2, 2, side)


@triton.jit(do_not_specialize=["sheets", "memory", "sheet_words"])
def reduce_partials(
    sheets: tl.tensor, memory: tl.tensor, sheet_words: tl.tensor, SLOTS: tl.constexpr, LANES: tl.constexpr
) -> None:
    """Joins the partials in records. The grid is (`reducers`, pairs, comparisons)."""
    sheet, pair = sheets + tl.program_id(2) * sheet_words, tl.program_id(1)
    table = sheet + table_at(SLOTS)
    if pair >= read_header(table).pairs:
        return
    partials = find_partials(memory, table, pair, SLOTS)
    record = (sheet + RECORDS_AT + pair * record_words(SLOTS)).to(tl.pointer_type(tl.float64))
    if tl.program_id(0) == 0:
        _rank_worst(table, partials, record, pair, SLOTS, LANES)
    else:
        fields = PAIR_PEAKS + (tl.program_id(0) - 1) * JOINED + tl.arange(0, JOINED)
        stored = (fields < MISMATCHES + read_header(table).thresholds) & (
            (pair == 0) | (fields < FAR_PEAK) | (fields >= PAIR_SUMS)
        )
        rows, is_peak = partials.first + fields * partials.programs, fields < FLOAT64_SUMS
        running = tl.zeros([JOINED, LANES // 4], tl.float64)
        for start in range(0, partials.programs, LANES // 4):
            program = start + tl.arange(0, LANES // 4)[None, :]
            values = tl.load(
                rows[:, None] + program, mask=stored[:, None] & (program < partials.programs), other=0.0
            )
            running = tl.where(is_peak[:, None], tl.maximum(running, values), running + values)
        tl.store(record + fields, tl.where(is_peak, tl.max(running, 1), tl.sum(running, 1)), mask=stored)


@triton.jit
def _rank_worst(
    table: tl.tensor,
    partials: Partials,
    record: tl.tensor,
    pair: tl.tensor,
    SLOTS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    ranks = tl.arange(0, triton.next_power_of_2(WORST))
    worst_errors, worst_positions = tl.zeros(ranks.shape, tl.float64), tl.zeros(ranks.shape, tl.float64)
    error, position = tl.full([], float("inf"), tl.float64), tl.full([], -1.0, tl.float64)
    for rank in range(_ranks(pair)):
        # The next worst is among the first rank + 1 of some program.
        entries = (rank + 1) * partials.programs
        best_errors, best_positions = tl.zeros([LANES], tl.float64), tl.zeros([LANES], tl.float64)
        for start in range(0, entries, LANES):
            entry = start + tl.arange(0, LANES)
            address, mask = partials.first + entry, entry < entries
            errors = tl.load(address + WORST_ERRORS * partials.programs, mask=mask, other=0.0)
            positions = tl.load(address + WORST_POSITIONS * partials.programs, mask=mask, other=0.0)
            better = _precedes(error, position, errors, positions)
            better &= _precedes(errors, positions, best_errors, best_positions)
            best_errors = tl.where(better, errors, best_errors)
            best_positions = tl.where(better, positions, best_positions)
        error, position = _worst_of(best_errors, best_positions)
        worst_errors = tl.where(ranks == rank, error, worst_errors)
        worst_positions = tl.where(ranks == rank, position, worst_positions)

    found, columns = worst_errors > 0, read_header(table).columns
    row, column = worst_positions.to(tl.int64) // columns, worst_positions.to(tl.int64) % columns
    tl.store(record + WORST_ERRORS + ranks, worst_errors, mask=found)
    tl.store(record + WORST_POSITIONS + ranks, worst_positions, mask=found)
    for side in range(2):
        values = load_number(table, operand_of(pair, side), row, column, found, SLOTS).real
        tl.store(record + MISMATCHES + SLOTS + side * WORST + ranks, values, mask=found)


@triton.jit
def _precedes(
    error: tl.tensor, position: tl.tensor, other: tl.tensor, other_position: tl.tensor
) -> tl.tensor:
    return (error > other) | ((error == other) & (position < other_position))
