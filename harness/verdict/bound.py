"""The automatic bound: a tensor's error against float64, in units of what rounding alone explains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch

from harness.backends.transfers import fetching
from harness.dtypes import number_format
from harness.measure import row_blocks, ulp
from harness.measure.measurement import Measurement
from harness.reference.noise import WIDE_WEIGHT, weighted_eps
from harness.results.records import ULP_BIN_EDGES
from harness.verdict.constants import (
    DILUTION,
    ELEMENT_BOUND,
    FEWEST_IN_A_STRATUM,
    FLUSHED,
    GAP,
    MOST_PAST_AN_ULP,
    MOST_PEELS,
    NEGLIGIBLE,
    RIVALS_THE_SIGNAL,
    SLOPE,
    TENSOR_MEAN_SHARE,
    WHOLE_BOUND,
)

MOST_SCORED_ON_THE_HOST = 1 << 13  # elements; up to here, a GPU's launches and waits take longer


@dataclass(frozen=True)
class Scores:
    """float32 noise is weighted (see WIDE_WEIGHT), so the same bounds hold for every dtype."""

    whole: float
    element: float | None  # None: known to be within the bound
    samples: float = math.inf  # how many elements carry the noise, in effect
    signal: float = math.inf  # the true result's own whole-tensor score: near 1, it is all cancellation
    stratum: int = 0  # the one that scored worst; 0 is the whole tensor

    @property
    def whole_bound(self) -> float:
        # A few elements do not average out.
        return WHOLE_BOUND * (1 + 2 / self.samples)

    @property
    def excess(self) -> float:
        return max(self.whole / self.whole_bound, (self.element or 0.0) / ELEMENT_BOUND)

    @property
    def holds(self) -> bool:
        return self.excess <= 1

    @property
    def is_settled(self) -> bool:
        """Whether it holds with no allowance for few elements, and on noise that leaves a signal."""
        return (
            self.holds and self.whole <= WHOLE_BOUND and (self.signal > RIVALS_THE_SIGNAL or not self.whole)
        )

    def described(self, unit: float, noise: str) -> str:
        subject, score, bound = "the error", self.whole, self.whole_bound
        if self.whole <= self.whole_bound:
            subject, score, bound = "one element's error", self.element or 0, ELEMENT_BOUND
        among = "with the far larger values left out, " * bool(self.stratum)
        return f"{among}{subject} is {score * unit:.3g} times {noise} (bound {bound * unit:.4g})"


@dataclass(frozen=True)
class LastRounding:
    """The rounding of a result to its dtype, which is noise that every kernel has."""

    dtype: torch.dtype
    weight: float
    eps: float  # of what comes before a cast to float8
    negligible: float = NEGLIGIBLE
    slope: float = SLOPE

    @classmethod
    def of(cls, dtype: torch.dtype, point_dtype: str) -> "LastRounding":
        return cls(dtype, weight(dtype), weighted_eps(point_dtype))


def weight(dtype: torch.dtype) -> int:
    return WIDE_WEIGHT if number_format(dtype).is_wide else 1


def far_ulps(dtype: torch.dtype) -> float:
    """Returns the ulps within which an element meets the element bound on its last rounding alone."""
    return ELEMENT_BOUND * weight(dtype) / math.sqrt(12)


def quick_scores(measurement: Measurement, dtype: torch.dtype) -> Scores | None:
    """Scores most tensors from their statistics alone, on the last rounding. None when it cannot."""
    errors, is_float8 = measurement.float64, number_format(dtype).is_storage_only
    if errors.squared_error == 0 or (is_float8 and errors.stats.max_ulp <= 0.5):
        return Scores(0.0, None)
    noise = measurement.squared_ulp * weight(dtype) ** 2 / 12
    if is_float8 or not 0 < noise < math.inf:
        return None
    # Large elements could be hiding many that are each a few ulps off.
    bins = zip((0.0, *ULP_BIN_EDGES), errors.stats.ulp_histogram or (), strict=False)
    if sum(count for least, count in bins if least >= weight(dtype)) > errors.finite * MOST_PAST_AN_ULP:
        return None
    whole = math.sqrt(errors.squared_error / noise)
    floor = math.sqrt(noise / errors.finite * TENSOR_MEAN_SHARE)
    negligible = NEGLIGIBLE * min(math.sqrt(errors.squared_reference / errors.finite), 1)
    holds = whole <= WHOLE_BOUND and measurement.far_max_abs <= ELEMENT_BOUND * min(floor, negligible)
    return Scores(whole, None) if holds else None


@dataclass
class _Block:
    row: int
    column: int
    truth: torch.Tensor
    squared_error: torch.Tensor
    noise: torch.Tensor


class Scorer:
    """Scores `got` in blocks, against its last rounding and any further `variance`.

    Large or noisy elements would hide the errors of the rest: a mask's fill values, a target's entry in a
    gradient, a constant row under a norm. So wherever the noise falls by a gap, the elements below the gap
    are a stratum that is scored again by itself, and the worst stratum counts.
    """

    def __init__(
        self, got: torch.Tensor, truth: torch.Tensor, last: LastRounding, variance: torch.Tensor | None
    ) -> None:
        self._tensors: tuple[torch.Tensor, ...] = (got, truth) if variance is None else (got, truth, variance)
        self._last = last
        if got.numel() <= MOST_SCORED_ON_THE_HOST:
            with fetching() as fetch:
                self._tensors = tuple(map(fetch, self._tensors))
            got, truth = self._tensors[:2]
        self._limit = 1 << (22 if got.is_cuda else 18)
        self._held = list(self._read()) if truth.numel() <= self._limit else None
        # The first block stands for all in finding the strata, which are then sets of every block's elements.
        first = next(iter(self._blocks()), None)
        self._negligible, self._ceilings = 0.0, [math.inf]
        if first:
            noise = first.noise.flatten()
            with fetching() as fetch:
                sample, square = (
                    fetch(noise[:: max(len(noise) >> 16, 1) | 1]),
                    fetch(first.truth.square().mean()),
                )
            self._negligible = (last.negligible * min(math.sqrt(square), 1)) ** 2
            self._ceilings += _ceilings(sample, self._negligible, last.slope)
        self._totals = truth.new_zeros((len(self._ceilings), 4), dtype=torch.float64)
        for block in self._blocks():
            for stratum, (members, noise) in enumerate(self._strata(block)):
                parts = block.squared_error, noise, block.truth.square(), torch.ones_like(noise)
                self._totals[stratum] += torch.stack([part.where(members, 0).sum() for part in parts])
        self._totals.clamp_(min=math.ulp(0) * 2**52)

    def scores(self) -> Scores:
        return self._scores

    @cached_property
    def _scores(self) -> Scores:
        peaks, concentrations = torch.zeros_like(self._totals[:, :2]).unbind(1)
        for block in self._blocks():
            for stratum, (members, noise) in enumerate(self._strata(block)):
                peaks[stratum] = peaks[stratum].maximum(
                    self._element_scores(block, stratum, members, noise).max()
                )
                concentrations[stratum] += (noise.where(members, 0) / self._totals[stratum, 1]).square().sum()
        found = torch.column_stack([self._totals, peaks, concentrations]).tolist()
        signal = max(math.sqrt(truth / noise) for _, noise, truth, *_ in found)
        by_stratum = [
            Scores(math.sqrt(error / noise), peak, 1 / share if share else math.inf, signal, stratum)
            for stratum, (error, noise, _, _, peak, share) in enumerate(found)
        ]
        worst = max(by_stratum, key=lambda scores: scores.excess)
        return by_stratum[0] if worst.holds or not by_stratum[0].holds else worst

    def holds_element_by_element(self) -> bool:
        """Whether the bound holds on each element's own noise, so that no stratum can be hiding errors."""
        past_the_bound, far_past = self._totals.new_zeros(2)
        for block in self._blocks():
            squares = block.squared_error / (block.noise + self._negligible)
            past_the_bound += (squares > WHOLE_BOUND**2).sum()
            far_past += (squares > ELEMENT_BOUND**2).sum()
        return bool((far_past == 0) & (past_the_bound <= self._totals[0, 3] * MOST_PAST_AN_ULP))

    def beyond(self, score: float, stratum: int) -> Iterator[tuple[int, int, torch.Tensor]]:
        """Yields blocks of a mask of the elements that score above `score`."""
        for block in self._blocks():
            yield (
                block.row,
                block.column,
                self._element_scores(block, stratum, *self._strata(block)[stratum]) > score,
            )

    def _strata(self, block: _Block) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Returns each stratum's members, and their noise in it."""
        lifted = block.noise + self._negligible
        return [
            (block.noise <= ceiling, block.noise if ceiling == math.inf else lifted)
            for ceiling in self._ceilings
        ]

    def _element_scores(
        self, block: _Block, stratum: int, members: torch.Tensor, noise: torch.Tensor
    ) -> torch.Tensor:
        row_mean = noise.where(members, 0).sum(-1, keepdim=True) / members.sum(-1, keepdim=True).clamp(min=1)
        floor = self._totals[stratum, 1] / self._totals[stratum, 3] * TENSOR_MEAN_SHARE + math.ulp(0)
        return (
            (block.squared_error / torch.maximum(noise, row_mean.clamp(min=floor))).sqrt().where(members, 0)
        )

    def _blocks(self) -> Iterator[_Block] | list[_Block]:
        return self._read() if self._held is None else self._held

    def _read(self) -> Iterator[_Block]:
        last, number = self._last, number_format(self._last.dtype)
        for row, column, (got, truth, *variance) in row_blocks(*self._tensors, limit=self._limit):
            got, truth = got.double(), truth.double()
            finite = got.isfinite() & truth.isfinite()
            truth = torch.where(finite, truth, 0)
            error = torch.where(finite, got - truth, 0).abs()
            if number.is_storage_only:
                # float8 is only ever the last step. So its one rounding is taken off, and the rest must be
                # noise at the point's precision; four float8 roundings would hide a 10% error.
                error = torch.where(finite, got - truth.clamp(-number.largest, number.largest), 0).abs()
                error = (error - ulp(truth, last.dtype) / 2).clamp(min=0)
                spacing = truth.abs() * last.eps
            else:
                spacing = ulp(truth, last.dtype) * last.weight
            own = spacing.square() / 12 + (0 if last.dtype == torch.float64 else FLUSHED**2)
            yield _Block(row, column, truth, error.square(), own + variance[0] * finite if variance else own)


def _ceilings(noise: torch.Tensor, negligible: float, slope: float) -> Iterator[float]:
    """Yields the noise below each gap, found by peeling off the elements above the mean again and again."""
    noise = noise + negligible
    top = level = noise.mean().item()
    quarter = len(noise) / 4
    for _ in range(MOST_PEELS):
        ceiling, before, noise = level, len(noise), noise[noise < level]
        if len(noise) < FEWEST_IN_A_STRATUM:
            return
        level = noise.mean().item()
        gap = DILUTION if before == 4 * quarter and (before - len(noise)) * DILUTION <= before else GAP
        if gap * level < ceiling or (slope * level < top and len(noise) >= quarter):
            top = level
            yield ceiling
