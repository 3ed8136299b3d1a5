"""The statistics in torch ops, one bounded block at a time.

A block's pairs are stacked as the rows of one matrix, since small tensors pay by the op.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from harness.measure.blocks import map_axes, row_blocks
from harness.measure.formats import format_of, ulp
from harness.measure.measurement import Comparison
from harness.measure.totals import PAIRS, WORST_ELEMENTS, Candidate, Float64Totals, PairTotals, Totals
from harness.results.records import ULP_BIN_EDGES

# A CPU is fastest on blocks that stay in its cache, and a GPU on few launches.
CPU_BLOCK, GPU_BLOCK = 1 << 14, 1 << 19


@torch.inference_mode()
def total(comparison: Comparison, limit: int | None = None) -> Totals:
    tensors = comparison.operands()
    tally = _Tally(comparison)
    limit = limit or (CPU_BLOCK if comparison.got.is_cpu else GPU_BLOCK)
    for row, column, blocks in row_blocks(*tensors, limit=limit):
        tally.add(row, column, blocks)
    return tally.totals()


class _Tally:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.pairs = PAIRS[:1] if comparison.eager is None else PAIRS
        self.rows, self.columns = map_axes(comparison.got.shape)
        # One column a pair; the rows are in the order of PairTotals' fields.
        self.sums = np.zeros((3, len(self.pairs)))
        self.nonfinite_counts = np.zeros((5, len(self.pairs)))
        self.peaks = np.zeros((3, len(self.pairs)))
        self.beyond_thresholds = np.zeros((len(comparison.thresholds), len(self.pairs)))
        self.worst: list[list[Candidate]] = [[] for _ in self.pairs]

        self.squared_ulp = self.ulps_toward_zero = self.far_max_abs = 0.0
        self.any_nonzero = self.reference_any_nonzero = False
        self.histogram = np.zeros(len(ULP_BIN_EDGES) + 1)
        self.edges = torch.tensor(ULP_BIN_EDGES, dtype=torch.float64, device=comparison.got.device)
        self.cells = self.edges.new_zeros(self.rows.cells * self.columns.cells)

    def add(self, row: int, column: int, blocks: list[torch.Tensor]) -> None:
        wide = [block.double().flatten() for block in blocks]
        values = torch.stack([wide[tensor] for tensor, _ in self.pairs])
        references = torch.stack([wide[reference] for _, reference in self.pairs])
        differences = references - values
        for pair, (tensor, reference) in enumerate(self.pairs):
            if _needs_integer_difference(blocks[tensor].dtype, blocks[reference].dtype):
                differences[pair] = _integer_difference(blocks[reference], blocks[tensor]).flatten()
        self._note_nonzero(wide[0], wide[1])

        spacings = ulp(references, self.comparison.got.dtype)
        finite_spacings, broken = spacings[0], None
        dtypes = [blocks[tensor].dtype for tensor, _ in self.pairs]
        saturating = any(format_of(dtype).saturated < math.inf for dtype in dtypes)
        if saturating or not math.isfinite(differences.sum().item()):
            excluded, broken = self._count_nonfinite(values, references, dtypes)
            differences.masked_fill_(excluded, 0.0)
            references.masked_fill_(excluded, 0.0)
            finite_spacings = finite_spacings.masked_fill(excluded[0], 0.0)

        errors = differences.abs()
        ulps = errors / spacings
        self._add_errors(errors, references.abs(), ulps)
        self._add_float64(differences[0], references[0], ulps[0], finite_spacings)

        if broken is not None:
            errors.masked_fill_(broken, math.inf)
        self._add_worst(errors, wide, row * self.columns.size + column)
        self._add_cells(errors[0], row, column, blocks[0].shape)

    def totals(self) -> Totals:
        figures = np.concatenate([self.sums, self.nonfinite_counts, self.peaks]).T.tolist()
        rests = zip(self.beyond_thresholds.T.tolist(), self.worst, strict=True)
        pairs = [PairTotals._make([*each, *rest]) for each, rest in zip(figures, rests, strict=True)]
        float64 = Float64Totals(
            squared_ulp=self.squared_ulp,
            ulps_toward_zero=self.ulps_toward_zero,
            far_max_abs=self.far_max_abs,
            any_nonzero=self.any_nonzero,
            reference_any_nonzero=self.reference_any_nonzero,
            beyond_edges=self.histogram[:0:-1].cumsum()[::-1].tolist(),
            cells=self.cells.cpu().numpy(),
        )
        return Totals(pairs, float64)

    def _note_nonzero(self, got: torch.Tensor, float64: torch.Tensor) -> None:
        self.any_nonzero = self.any_nonzero or bool(got.any())
        if not self.reference_any_nonzero:
            vanishes = float64.abs().max().item() <= format_of(self.comparison.got.dtype).underflow
            self.reference_any_nonzero = not vanishes

    def _count_nonfinite(
        self, values: torch.Tensor, references: torch.Tensor, dtypes: Sequence[torch.dtype]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the masks of the excluded and of the broken elements."""
        nonfinite, reference_nonfinite = ~values.isfinite(), ~references.isfinite()
        overflowed = torch.stack(list(map(_overflowed, values, references, dtypes))) & ~reference_nonfinite
        same = (values == references) | (values.isnan() & references.isnan())
        excluded = nonfinite | reference_nonfinite | overflowed
        unexpected = nonfinite & ~reference_nonfinite & ~overflowed
        missing = reference_nonfinite & ~same
        masks = torch.stack([excluded, unexpected, missing, nonfinite, reference_nonfinite])
        self.nonfinite_counts += masks.sum(2).cpu().numpy()
        return excluded, unexpected | missing

    def _add_errors(self, errors: torch.Tensor, magnitudes: torch.Tensor, ulps: torch.Tensor) -> None:
        sums = [errors.square().sum(1), magnitudes.square().sum(1), errors.sign().sum(1)]
        # A zero reference has no relative error: its sign makes the quotient 0/0, which is dropped.
        relative = (errors * magnitudes.sign()).div_(magnitudes).nan_to_num_(0.0, math.inf)
        peaks = [errors.amax(1), relative.amax(1), ulps.amax(1)]
        beyond = []
        for offset, slope, floor in (threshold.terms() for threshold in self.comparison.thresholds):
            limits = (magnitudes * slope).add_(offset)
            if floor:
                limits.clamp_(min=floor)
            beyond.append(limits.lt_(errors).sum(1))

        figures = torch.stack(sums + peaks + beyond).cpu().numpy()
        with np.errstate(over="ignore"):
            self.sums += figures[:3]
        np.maximum(self.peaks, figures[3:6], out=self.peaks)
        self.beyond_thresholds += figures[6:]

    def _add_float64(
        self, differences: torch.Tensor, float64: torch.Tensor, ulps: torch.Tensor, spacings: torch.Tensor
    ) -> None:
        self.squared_ulp += spacings.dot(spacings).item()
        self.ulps_toward_zero += ulps.clamp(max=1.0).copysign_(differences).dot(float64.sign()).item()
        if self.peaks[2, 0] > self.comparison.far_ulps:
            far = differences.abs().masked_fill_(ulps <= self.comparison.far_ulps, 0.0)
            self.far_max_abs = max(self.far_max_abs, far.max().item())
        bins = torch.bucketize(ulps, self.edges)
        self.histogram += bins.bincount(minlength=len(self.histogram)).cpu().numpy()

    def _add_worst(self, errors: torch.Tensor, wide: list[torch.Tensor], first: int) -> None:
        peaks, places = (each.tolist() for each in errors.max(1))
        for pair, (tensor, reference) in enumerate(self.pairs):
            kept, wanted = self.worst[pair], WORST_ELEMENTS if pair == 0 else 1
            if peaks[pair] <= (kept[-1].error if len(kept) == wanted else 0.0):
                continue
            if wanted == 1:
                place = places[pair]
                got, expected = wide[tensor][place].item(), wide[reference][place].item()
                kept[:] = [Candidate(peaks[pair], first + place, got, expected)]
                continue
            top = _largest(errors[pair], wanted)
            fields = errors[pair].take(top), top + first, wide[tensor].take(top), wide[reference].take(top)
            kept += map(Candidate, *(field.tolist() for field in fields))
            kept.sort(key=lambda candidate: (-candidate.error, candidate.position))
            del kept[wanted:]

    def _add_cells(self, errors: torch.Tensor, row: int, column: int, shape: torch.Size) -> None:
        cell_rows = np.arange(row, row + shape[0]) // self.rows.cell_size
        cell_columns = np.arange(column, column + shape[1]) // self.columns.cell_size
        cells = torch.from_numpy(np.add.outer(cell_rows * self.columns.cells, cell_columns).ravel())
        self.cells.scatter_reduce_(0, cells.to(errors.device), errors, "amax")


def _largest(errors: torch.Tensor, count: int) -> torch.Tensor:
    """Positions of the largest non-zero errors, the lowest on ties, which `topk` alone does not promise."""
    peaks, places = errors.topk(min(count + 1, len(errors)))
    cutoff = peaks.tolist()[-1]
    above = places[peaks > cutoff]
    if cutoff == 0 or len(above) == count:
        return above
    return torch.cat([above, (errors == cutoff).nonzero()[: count - len(above), 0]])


def _overflowed(values: torch.Tensor, references: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Where the reference is beyond the dtype's range, and the value is what a cast gives there."""
    form = format_of(dtype)
    cast = values * references.sign() >= form.saturated
    if form.overflows_to_nan:
        cast |= values.isnan()
    return cast & (references.abs() >= form.overflow)


def _needs_integer_difference(*dtypes: torch.dtype) -> bool:
    is_long = torch.int64 in dtypes or torch.uint64 in dtypes
    return is_long and not any(dtype.is_floating_point for dtype in dtypes)


def _integer_difference(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """left - right, rounded to float64 once. By halves, since the whole may overflow int64."""
    high, low = (one - other for one, other in zip(_halves(left), _halves(right), strict=True))
    return high.double() * 2.0**32 + low.double()


def _halves(integers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if integers.dtype == torch.uint64:
        bits = integers.view(torch.int64)
        return (bits >> 32) & 0xFFFFFFFF, bits & 0xFFFFFFFF
    return integers.long() >> 32, integers.long() & 0xFFFFFFFF
