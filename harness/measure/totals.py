"""The raw figures that either pass gathers, and the Measurement that they make.

An element is *broken* when it is a non-finite pair that does not agree. Both passes count those apart and
then treat everything but the finite elements as zero against zero.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.measure.blocks import map_axes
from harness.measure.measurement import Comparison, Errors, Measurement
from harness.results.records import Element, ErrorMap, Stats

WORST_ELEMENTS = 5
# Positions in (got, float64, eager) of each pair's tensor and reference. Without eager there is one pair.
PAIRS = ((0, 1), (0, 2), (2, 1))
# SCALES brings a cell between two DECADES to three whole digits, and is NaN where no exact power of ten does.
DECADES = np.array([math.ulp(0), *(10.0**power for power in range(-20, 4))])
SCALES = np.array([1, math.nan, *(float(10 ** (2 - power)) for power in range(-20, 3)), math.nan])


class Candidate(NamedTuple):
    error: float  # infinite when broken
    position: int  # in the flattened tensor
    got: float
    expected: float

    def as_element(self, shape: tuple[int, ...]) -> Element:
        index, rest = [], self.position
        for size in reversed(shape):
            rest, place = divmod(rest, size)
            index.append(place)
        return Element(index=index[::-1], got=self.got, expected=self.expected)


class PairTotals(NamedTuple):
    squared_error: float
    squared_reference: float
    unequal: float
    excluded: float  # non-finite on either side, or agreeing by overflow
    unexpected: float
    missing: float
    nonfinite: float
    reference_nonfinite: float
    max_abs: float
    max_rel: float
    max_ulp: float
    beyond_thresholds: Sequence[float]
    worst: Sequence[Candidate]


class Float64Totals(NamedTuple):
    """What is gathered for got against float64 alone."""

    far_max_abs: float
    squared_ulp: float
    ulps_toward_zero: float
    any_nonzero: float
    reference_any_nonzero: float
    beyond_edges: Sequence[float]  # elements above each of the histogram's edges
    cells: np.ndarray


class Totals(NamedTuple):
    pairs: Sequence[PairTotals]
    float64: Float64Totals


def summarize(comparison: Comparison, totals: Totals) -> Measurement:
    shape = tuple(comparison.got.shape)
    elements, first = math.prod(shape), totals.pairs[0]
    broken = int(first.unexpected + first.missing)
    above = [elements, *(int(count) + broken for count in totals.float64.beyond_edges), 0]
    histogram = [more - fewer for more, fewer in itertools.pairwise(above)]
    float64 = _errors(first, shape, histogram, _error_map(totals.float64.cells, shape) if elements else None)
    eager, eager_own = [_errors(pair, shape) for pair in totals.pairs[1:]] or (None, None)
    return Measurement(
        float64=float64,
        eager=eager,
        eager_own=eager_own,
        any_nonzero=bool(totals.float64.any_nonzero),
        reference_any_nonzero=bool(totals.float64.reference_any_nonzero),
        squared_ulp=totals.float64.squared_ulp,
        far_max_abs=totals.float64.far_max_abs,
        ulps_toward_zero=totals.float64.ulps_toward_zero,
    )


def _errors(
    pair: PairTotals,
    shape: tuple[int, ...],
    histogram: list[int] | None = None,
    error_map: ErrorMap | None = None,
) -> Errors:
    elements = math.prod(shape)
    broken = int(pair.unexpected + pair.missing)
    stats = Stats(
        elements=elements,
        max_abs=pair.max_abs,
        max_rel=pair.max_rel,
        max_ulp=pair.max_ulp,
        rel_rms=_relative_rms(pair.squared_error, pair.squared_reference),
        nonfinite=int(pair.nonfinite),
        reference_nonfinite=int(pair.reference_nonfinite),
        worst=[each.as_element(shape) for each in pair.worst],
        ulp_histogram=histogram,
        error_map=error_map,
    )
    return Errors(
        stats=stats,
        mismatches=tuple(int(count) + broken for count in pair.beyond_thresholds),
        differing=int(pair.unequal) + broken,
        finite=elements - int(pair.excluded),
        unexpected_nonfinite=int(pair.unexpected),
        missing_nonfinite=int(pair.missing),
        squared_error=pair.squared_error,
        squared_reference=pair.squared_reference,
    )


def _relative_rms(squared_error: float, squared_reference: float) -> float:
    if squared_error == 0:
        return 0.0
    if squared_reference == 0 or squared_error == math.inf:
        return math.inf
    return math.sqrt(squared_error) / math.sqrt(squared_reference)


def _error_map(cells: np.ndarray, shape: tuple[int, ...]) -> ErrorMap:
    rows, columns = map_axes(shape)
    return ErrorMap(
        rows=rows.size,
        columns=columns.size,
        cells=_three_digits(cells).reshape(rows.cells, columns.cells).tolist(),
        cell_rows=rows.cell_size,
        cell_columns=columns.cell_size,
    )


def _three_digits(cells: np.ndarray) -> np.ndarray:
    # Formatting every cell is slow. Dividing by a power of ten gives the same while that power is exact.
    scales = SCALES.take(DECADES.searchsorted(cells, "right"))
    rounded = np.rint(cells * scales) / scales
    for position in np.isnan(rounded).nonzero()[0]:
        cell = cells[position]  # an infinite one means a broken element, so none may round up to it
        rounded[position] = cell if cell == math.inf else float(f"{min(cell, 1.79e308):.2e}")
    return rounded
