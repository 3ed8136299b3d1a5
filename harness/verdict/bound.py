"""The automatic bound: a tensor's error against float64, in units of what rounding alone explains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from harness.dtypes import FLOATS, dtype_name, number_format
from harness.measure import row_blocks, ulp
from harness.measure.measurement import Measurement
from harness.reference.noise import WIDE_WEIGHT, weighted_eps

WHOLE_BOUND = 4.0
ELEMENT_BOUND = 64.0
COMFORTABLY_INSIDE = 0.75  # of the bound; a kernel nearer than this would cross it on other inputs
TENSOR_MEAN_SHARE = 1 / 64
# An element this much noisier than its size explains sits on a tie or a threshold. A few such elements
# would otherwise lend their noise to all the rest.
DISCONTINUITY = 1000.0
MOST_DISCONTINUOUS = 1 / 16
FLUSHED = 2.0**-126  # fast float32 code flushes results below this to zero


@dataclass(frozen=True)
class Scores:
    """float32 noise is weighted (see WIDE_WEIGHT), so the same bounds hold for every dtype."""

    whole: float
    element: float | None  # None: known to be within the bound
    samples: float = math.inf  # how many elements carry the noise, in effect
    signal: float = math.inf  # the true result's own whole-tensor score: near 1, it is all cancellation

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


def weight(dtype: torch.dtype) -> int:
    return WIDE_WEIGHT if number_format(dtype).is_wide else 1


def far_ulps(dtype: torch.dtype) -> float:
    """An element within this many ulps meets the element bound on its own ulp term."""
    return ELEMENT_BOUND * weight(dtype) / math.sqrt(12)


def quick_scores(measurement: Measurement, dtype: torch.dtype) -> Scores | None:
    """Settles most tensors from the statistics alone, on the ulp term. None when it cannot."""
    errors = measurement.float64
    if errors.squared_error == 0 or (number_format(dtype).is_storage_only and errors.stats.max_ulp <= 0.5):
        return Scores(0.0, None)
    noise = measurement.squared_ulp * weight(dtype) ** 2 / 12
    if number_format(dtype).is_storage_only or not 0 < noise < math.inf:
        return None
    whole = math.sqrt(errors.squared_error / noise)
    floor = math.sqrt(noise / errors.finite * TENSOR_MEAN_SHARE)
    return (
        Scores(whole, None)
        if whole <= WHOLE_BOUND and measurement.far_max_abs <= ELEMENT_BOUND * floor
        else None
    )


@dataclass
class _Block:
    row: int
    column: int
    truth: torch.Tensor
    squared_error: torch.Tensor
    own: torch.Tensor  # the ulp term
    noise: torch.Tensor


class Scorer:
    """Scores `got` in blocks, with the variance from jittered reruns if there is one."""

    def __init__(
        self,
        got: torch.Tensor,
        float64: torch.Tensor,
        dtype: torch.dtype,
        point_dtype: str,
        variance: torch.Tensor | None,
    ) -> None:
        self._tensors = (got, float64) if variance is None else (got, float64, variance)
        self._dtype = dtype
        self._eps = weighted_eps(point_dtype)
        self._elements = max(float64.numel(), 1)
        self._typical = math.inf
        if variance is not None:
            self._typical = (
                sum(self._expected(block).sum().item() for block in self._blocks()) / self._elements
            )
            if (
                sum(int(self._is_discontinuous(block).sum()) for block in self._blocks())
                > MOST_DISCONTINUOUS * self._elements
            ):
                self._typical = math.inf
        self._totals = torch.zeros(3, dtype=torch.float64, device=float64.device)
        for block in self._blocks():
            smooth = ~self._is_discontinuous(block)
            self._totals += torch.stack(
                [(part * smooth).sum() for part in (block.squared_error, block.noise, block.truth.square())]
            )

    def scores(self) -> Scores:
        squared_error, noise, signal = self._totals.tolist()
        noise = max(noise, math.ulp(0))
        element = concentration = 0.0
        for block in self._blocks():
            element = max(element, self._element_scores(block).max().item())
            concentration += ((block.noise / noise).square() * ~self._is_discontinuous(block)).sum().item()
        samples = 1 / concentration if concentration else math.inf
        return Scores(math.sqrt(squared_error / noise), element, samples, math.sqrt(signal / noise))

    def bulk(self) -> float:
        """The whole-tensor score without squares, so that a few large elements do not drown many small."""
        error = noise = 0.0
        for block in self._blocks():
            smooth = ~self._is_discontinuous(block)
            error += (block.squared_error.sqrt() * smooth).sum().item()
            noise += (block.noise.sqrt() * smooth).sum().item()
        return error / max(noise, math.ulp(0))

    def beyond(self, score: float) -> Iterator[tuple[int, int, torch.Tensor]]:
        """Blocks of a mask: the elements that score above `score`."""
        for block in self._blocks():
            yield block.row, block.column, self._element_scores(block) > score

    def _element_scores(self, block: _Block) -> torch.Tensor:
        row_mean = (block.noise * ~self._is_discontinuous(block)).mean(-1, keepdim=True)
        floor = self._totals[1] / self._elements * TENSOR_MEAN_SHARE + math.ulp(0)
        return (block.squared_error / torch.maximum(block.noise, row_mean.clamp(min=floor))).sqrt()

    def _expected(self, block: _Block) -> torch.Tensor:
        return block.own + (block.truth * self._eps).square() / 12

    def _is_discontinuous(self, block: _Block) -> torch.Tensor:
        return block.noise > DISCONTINUITY * self._expected(block).clamp(min=self._typical)

    def _blocks(self) -> Iterator[_Block]:
        largest = FLOATS[dtype_name(self._dtype)].largest
        for row, column, (got, truth, *variance) in row_blocks(
            *self._tensors, limit=1 << (22 if self._tensors[0].is_cuda else 18)
        ):
            got, truth = got.double(), truth.double()
            finite = got.isfinite() & truth.isfinite()
            truth = torch.where(finite, truth, 0)
            error = torch.where(finite, got - truth, 0).abs()
            if number_format(self._dtype).is_storage_only:
                # float8 is only ever the last step. So its one rounding is taken off, and the rest must be
                # noise at the point's precision; four float8 roundings would hide a 10% error.
                error = torch.where(finite, got - truth.clamp(-largest, largest), 0).abs()
                error = (error - ulp(truth, self._dtype) / 2).clamp(min=0)
                spacing = truth.abs() * self._eps
            else:
                spacing = ulp(truth, self._dtype) * weight(self._dtype)
            own = spacing.square() / 12 + (0 if self._dtype == torch.float64 else FLUSHED**2)
            noise = own + variance[0] * finite if variance else own
            yield _Block(row, column, truth, error.square(), own, noise)
