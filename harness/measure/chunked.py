"""The statistics in NumPy, one bounded block at a time.

A block's pairs are stacked as the rows of one matrix, since small tensors pay by the call.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from harness.measure.blocks import Axis, map_axes, row_blocks
from harness.measure.formats import EXPONENT_MASK, Format, format_of
from harness.measure.measurement import Comparison
from harness.measure.totals import PAIRS, WORST_ELEMENTS, Candidate, Float64Totals, PairTotals, Totals
from harness.results.records import ULP_BIN_EDGES

BLOCK = 1 << 14  # small enough to stay in a core's cache


@np.errstate(all="ignore")
def total(comparison: Comparison, limit: int | None = None) -> Totals:
    tensors = [tensor.detach() for tensor in comparison.operands()]
    tally = _Tally(comparison, [tensor.dtype for tensor in tensors])
    for row, column, blocks in row_blocks(*tensors, limit=limit or BLOCK):
        tally.add(row, column, blocks)
    return tally.totals()


class _Tally:
    def __init__(self, comparison: Comparison, dtypes: Sequence[torch.dtype]) -> None:
        self.comparison = comparison
        self.pairs = PAIRS[:1] if comparison.eager is None else PAIRS
        self.forms = [format_of(dtypes[tensor]) for tensor, _ in self.pairs]
        self.saturates = any(form.saturated < math.inf for form in self.forms)
        self.are_long = [_needs_integer_difference(dtypes[one], dtypes[other]) for one, other in self.pairs]
        self.rows, self.columns = map_axes(comparison.got.shape)

        # One column a pair; the rows are in the order of PairTotals' fields.
        self.figures = np.zeros((11 + len(comparison.thresholds), len(self.pairs)))
        self.sums, self.nonfinite_counts = self.figures[:3], self.figures[3:8]
        self.peaks, self.beyond_thresholds = self.figures[8:11], self.figures[11:]
        self.worst: list[list[Candidate]] = [[] for _ in self.pairs]

        self.squared_ulp = self.ulps_toward_zero = self.far_max_abs = 0.0
        self.any_nonzero = self.reference_any_nonzero = False
        self.beyond_edges = [0] * len(ULP_BIN_EDGES)
        self.cells = np.zeros((self.rows.cells, self.columns.cells))
        self.scratch = np.empty(0)  # kept between blocks, as the allocator would map fresh pages for each

    def add(self, row: int, column: int, blocks: list[torch.Tensor]) -> None:
        shape, size = blocks[0].shape, blocks[0].numel()
        if self.scratch.shape[-1] != size:
            self.scratch = np.empty((5, 3, size))
        wide, (values, references, differences, spacings) = (
            self.scratch[0],
            self.scratch[1:, : len(self.pairs)],
        )
        for block, widened in zip(blocks, wide, strict=False):
            torch.from_numpy(widened.reshape(shape)).copy_(block)
        for pair, (tensor, reference) in enumerate(self.pairs):
            values[pair], references[pair] = wide[tensor], wide[reference]
        np.subtract(references, values, out=differences)
        for pair, (tensor, reference) in enumerate(self.pairs):
            if self.are_long[pair]:
                differences[pair] = _integer_difference(blocks[reference], blocks[tensor])
        self._note_nonzero(wide[0], wide[1])

        _ulp(references, self.forms[0], out=spacings)
        finite_spacings, broken = spacings[0], None
        if self.saturates or not math.isfinite(differences.sum()):
            excluded, broken = self._count_nonfinite(values, references)
            differences[excluded] = references[excluded] = 0.0
            finite_spacings = finite_spacings[~excluded[0]]

        self.squared_ulp += float(_dot(finite_spacings, finite_spacings))
        errors = np.abs(differences, out=values)
        ulps = np.divide(errors, spacings, out=spacings)
        self._add_ulps(differences[0], references[0], ulps)
        self._add_errors(errors, np.abs(references, out=references), spare=differences)

        if broken is not None:
            errors[broken] = math.inf
        self._add_worst(errors, wide, row * self.columns.size + column)
        self._add_cells(errors[0].reshape(shape), row, column)

    def totals(self) -> Totals:
        by_pair = zip(self.figures.T.tolist(), self.worst, strict=True)
        pairs = [PairTotals._make([*figures[:11], figures[11:], worst]) for figures, worst in by_pair]
        float64 = Float64Totals(
            squared_ulp=self.squared_ulp,
            ulps_toward_zero=self.ulps_toward_zero,
            far_max_abs=self.far_max_abs,
            any_nonzero=self.any_nonzero,
            reference_any_nonzero=self.reference_any_nonzero,
            beyond_edges=self.beyond_edges,
            cells=self.cells.ravel(),
        )
        return Totals(pairs, float64)

    def _note_nonzero(self, got: np.ndarray, float64: np.ndarray) -> None:
        self.any_nonzero = self.any_nonzero or bool(got.any())
        if not self.reference_any_nonzero:
            vanishes = np.abs(float64).max() <= self.forms[0].underflow
            self.reference_any_nonzero = not vanishes

    def _count_nonfinite(self, values: np.ndarray, references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the masks of the excluded and of the broken elements."""
        nonfinite, reference_nonfinite = ~np.isfinite(values), ~np.isfinite(references)
        overflowed = np.array(list(map(_overflowed, values, references, self.forms))) & ~reference_nonfinite
        same = (values == references) | (np.isnan(values) & np.isnan(references))
        excluded = nonfinite | reference_nonfinite | overflowed
        unexpected = nonfinite & ~reference_nonfinite & ~overflowed
        missing = reference_nonfinite & ~same
        masks = excluded, unexpected, missing, nonfinite, reference_nonfinite
        self.nonfinite_counts += [_counts(mask) for mask in masks]
        return excluded, unexpected | missing

    def _add_errors(self, errors: np.ndarray, magnitudes: np.ndarray, spare: np.ndarray) -> None:
        self.sums += np.array([_dot(errors, errors), _dot(magnitudes, magnitudes), _counts(errors > 0)])
        relative = np.divide(errors, magnitudes, out=spare)
        relative[magnitudes == 0] = 0.0
        np.maximum(self.peaks[:2], [errors.max(1), relative.max(1)], out=self.peaks[:2])
        for counts, threshold in zip(self.beyond_thresholds, self.comparison.thresholds, strict=True):
            offset, slope, floor = threshold.terms()
            beyond = errors > np.add(np.multiply(magnitudes, slope, out=spare), offset, out=spare)
            counts += _counts(beyond & (errors > floor) if floor else beyond)

    def _add_ulps(self, differences: np.ndarray, float64: np.ndarray, ulps_by_pair: np.ndarray) -> None:
        np.maximum(self.peaks[2], ulps_by_pair.max(1), out=self.peaks[2])
        ulps = ulps_by_pair[0]
        self.ulps_toward_zero += float(_dot(np.copysign(ulps.clip(max=1.0), differences), np.sign(float64)))
        if self.peaks[2, 0] > self.comparison.far_ulps:
            far = np.abs(differences) * (ulps > self.comparison.far_ulps)
            self.far_max_abs = max(self.far_max_abs, float(far.max()))
        for index, edge in enumerate(ULP_BIN_EDGES):
            if not (beyond := int(np.count_nonzero(ulps > edge))):
                break
            self.beyond_edges[index] += beyond

    def _add_worst(self, errors: np.ndarray, wide: np.ndarray, first: int) -> None:
        for pair, place in enumerate(errors.argmax(1).tolist()):
            kept, wanted = self.worst[pair], WORST_ELEMENTS if pair == 0 else 1
            own, (tensor, reference) = errors[pair], self.pairs[pair]
            if own[place] <= (kept[-1].error if len(kept) == wanted else 0.0):
                continue
            for at in _largest(own, wanted) if wanted > 1 else [place]:
                kept.append(
                    Candidate(own.item(at), first + at, wide.item(tensor, at), wide.item(reference, at))
                )
            kept.sort(key=lambda candidate: (-candidate.error, candidate.position))
            del kept[wanted:]

    def _add_cells(self, errors: np.ndarray, row: int, column: int) -> None:
        rows, row_starts = _cells_met(self.rows, row, errors.shape[0])
        columns, column_starts = _cells_met(self.columns, column, errors.shape[1])
        # `reduceat` is slow down the columns of a matrix.
        bands = errors.max(0, keepdims=True) if len(row_starts) == 1 else errors
        peaks = np.maximum.reduceat(np.maximum.reduceat(bands, column_starts, axis=1), row_starts)
        np.maximum(self.cells[rows, columns], peaks, out=self.cells[rows, columns])


def _cells_met(axis: Axis, first: int, count: int) -> tuple[slice, np.ndarray]:
    """The cells that a run of elements meets on one axis, and where in the run each starts."""
    cell, within = divmod(first, axis.cell_size)
    starts = np.arange(-within, count, axis.cell_size)
    starts[0] = 0
    return slice(cell, cell + len(starts)), starts


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    # Not through BLAS, whose threads would compete with the other workers.
    return np.einsum("...i,...i", left, right)


def _counts(masks: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(mask)) for mask in masks]


def _ulp(values: np.ndarray, form: Format, out: np.ndarray) -> None:
    """Writes `formats.ulp` of an array to `out`."""
    np.bitwise_and(values.view(np.int64), EXPONENT_MASK, out=out.view(np.int64))
    out.clip(form.lowest_binade, form.highest_binade, out=out)
    out *= form.eps


def _largest(errors: np.ndarray, count: int) -> list[int]:
    """Positions of the largest non-zero errors, the lowest on ties."""
    cutoff = np.partition(errors, -count)[-count] if len(errors) > count else 0.0
    above = (errors > cutoff).nonzero()[0].tolist()
    return above + (errors == cutoff).nonzero()[0][: count - len(above)].tolist() if cutoff else above


def _overflowed(values: np.ndarray, references: np.ndarray, form: Format) -> np.ndarray:
    """Where the reference is beyond the format's range, and the value is what a cast gives there."""
    cast = values * np.sign(references) >= form.saturated
    if form.overflows_to_nan:
        cast |= np.isnan(values)
    return cast & (np.abs(references) >= form.overflow)


def _needs_integer_difference(*dtypes: torch.dtype) -> bool:
    is_long = torch.int64 in dtypes or torch.uint64 in dtypes
    return is_long and not any(dtype.is_floating_point for dtype in dtypes)


def _integer_difference(left: torch.Tensor, right: torch.Tensor) -> np.ndarray:
    """left - right, rounded to float64 once. By halves, since the whole may overflow int64."""
    high, low = (one - other for one, other in zip(_halves(left), _halves(right), strict=True))
    return high * 2.0**32 + low


def _halves(block: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    integers = block.numpy(force=True).ravel()
    integers = integers if integers.dtype == np.uint64 else integers.astype(np.int64)
    return (integers >> 32).astype(np.int64), (integers & 0xFFFFFFFF).astype(np.int64)
