"""One tensor's measurements. The statistics come first; costlier ones are taken only when a verdict asks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import torch

from harness.dtypes import NumberFormat, number_format
from harness.errors import SourceLine
from harness.measure import row_blocks, ulp
from harness.measure.measurement import Measurement, Threshold
from harness.measure.places import find_cluster, mask_from
from harness.reference.noise import Arithmetic, Noise
from harness.verdict.bound import LastRounding, Scorer, Scores, quick_scores
from harness.verdict.constants import (
    FEW_RERUNS,
    GROSS,
    INVISIBLE,
    MOST_ULPS_TRUNCATED,
    NEAR_THE_BOUND,
    RIVALS_THE_SIGNAL,
    SAMPLE,
    WHOLE_BOUND,
)
from harness.verdict.criteria import Criteria


class KernelInFloat64(Protocol):
    """The kernel's own runs in float64 at the point, each with some of its roundings switched back on."""

    computed_in: frozenset[str]  # the formats that its steps were seen to have, `tf32` among them

    def exact(self, name: str) -> torch.Tensor: ...

    def legal_variance(self, name: str) -> torch.Tensor | None:
        """Returns the squared change that products' operands and the stores before them make, if any."""

    def stand_in(self, name: str) -> torch.Tensor | None:
        """Returns the result with every rounding on."""

    def blame(self, name: str, excess: Callable[[torch.Tensor], float]) -> SourceLine | None:
        """Returns the line whose rounding gives the largest `excess`."""

    @property
    def ran_on_a_gpu(self) -> bool:
        """Whether the real run launched the same kernels on a GPU, in the same way."""


@dataclass
class Measured:
    """A tensor beside its true values."""

    name: str
    got: torch.Tensor
    float64: torch.Tensor
    measurement: Measurement
    decoded_from: NumberFormat | None = field(default=None, kw_only=True)

    @property
    def returned_as(self) -> NumberFormat:
        return self.decoded_from or number_format(self.got.dtype)

    @property
    def format(self) -> NumberFormat:
        return self.returned_as.real

    def mask(self, marks: Callable[..., torch.Tensor], *references: torch.Tensor) -> torch.Tensor:
        """Returns what `marks` says of float64 blocks of the tensor and of each reference."""
        blocks = row_blocks(self.got, *references, limit=1 << 22)
        return mask_from(
            ((row, column, marks(*(t.double() for t in block))) for row, column, block in blocks), self.got
        )

    def mismatching(self, reference: torch.Tensor, threshold: Threshold, factor: float = 1.0) -> torch.Tensor:
        def marks(got: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
            return ((got - expected).abs() > factor * tolerance(expected, threshold)) | nonfinite_apart(
                got, expected, self.got.dtype
            )

        return self.mask(marks, reference)

    def nonfinite(self) -> torch.Tensor:
        return self.mask(lambda got, float64: nonfinite_apart(got, float64, self.got.dtype), self.float64)

    def nonfinite_misses(self, criteria: Criteria) -> torch.Tensor | None:
        """Marks where one side alone is not finite, if anywhere. At a probe, a true NaN is undefined."""
        errors = self.measurement.float64
        if not (errors.unexpected_nonfinite or errors.missing_nonfinite):
            return None
        wrong = self.nonfinite() & ~self.float64.isnan() if criteria.is_probe else self.nonfinite()
        if criteria.has_infinite_inputs:  # a sum on tensor cores multiplies each by zero too
            wrong &= ~(self.got.float().isnan() & self.float64.isinf())
        return wrong if wrong.any() else None

    def sample(self, mask: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the leading rows of the tensor and of float64, or the first elements that `mask` marks."""
        if mask is None:
            _, _, (got, float64) = next(row_blocks(self.got, self.float64, limit=SAMPLE))
            return got.double(), float64.double()
        for _, _, (got, float64, marked) in row_blocks(self.got, self.float64, mask, limit=SAMPLE):
            if marked.any():
                return got.double()[marked], float64.double()[marked]
        return self.float64.new_zeros(0), self.float64.new_zeros(0)


@dataclass
class TensorComparison(Measured):
    point_dtype: str
    eager: torch.Tensor | None
    noise: Noise
    kernel: KernelInFloat64 | None = None
    approximates: float = 0.0  # the relative RMS by which its maths may differ
    legal_share: Callable[[], float] | None = None  # its legal roundings' relative RMS at a smaller shape
    has_wrong_maths: bool = False  # so the point fails, whatever these scores
    _scores: dict[tuple[bool, Arithmetic], Scores] = field(default_factory=dict)

    def with_kernel(
        self, kernel: KernelInFloat64 | None, legal_share: Callable[[], float] | None
    ) -> "TensorComparison":
        return replace(self, kernel=kernel, legal_share=legal_share, _scores={})

    @cached_property
    def bound_scores(self) -> Scores:
        """The scores on as little noise as settles them. Each further kind costs runs."""
        if scores := quick_scores(self.measurement, self.got.dtype):
            return scores
        scores = self._scorer(self.got, None).scores()
        if not scores.is_settled and (variance := self._kernel_variance()) is not None:
            scores = self._scorer(self.got, variance).scores()
        return scores if scores.is_settled else self._settled_early() or self.scores()

    def scores(self, arithmetic: Arithmetic = None, of_eager: bool = False) -> Scores:
        if (of_eager, arithmetic) not in self._scores:
            tensor = self.eager if of_eager else self.got
            assert tensor is not None
            is_usual = not (arithmetic or of_eager)
            scorer = self._usual_scorer if is_usual else self._scorer(tensor, self._variance(arithmetic))
            self._scores[of_eager, arithmetic] = scorer.scores()
        return self._scores[of_eager, arithmetic]

    def excess_of(self, other: torch.Tensor) -> float:
        """Returns how far past the bound another result would be."""
        if not self.format.is_float:
            return float(self.noise.unexplained(self.name, other).count_nonzero())
        if nonfinite_apart(other.double(), self.float64, self.got.dtype).any():
            return math.inf
        return self._scorer(other, self._variance()).scores().excess

    def cancels_to_zero(self) -> bool:
        """Whether the truth is all zeros, and the kernel's residue vanishes with its rounding."""
        if self.measurement.reference_any_nonzero or not self.kernel:
            return False
        return bool(self.kernel.exact(self.name).norm() <= INVISIBLE * self.got.double().norm())

    def agrees_with_eager(self) -> bool:
        """Whether the bound holds with eager taken as the truth, for when float64 cannot be trusted."""
        assert self.eager is not None
        last = LastRounding.of(self.got.dtype, self.point_dtype)
        return Scorer(self.got, self.eager, last, self._variance("narrow-steps")).scores().holds

    def beyond_noise(self) -> torch.Tensor:
        return standing_out(self._usual_scorer, self.scores(), self.got)

    def cluster(self, reference: torch.Tensor, threshold: Threshold, rate: float) -> torch.Tensor | None:
        gross = self.mismatching(reference, threshold, GROSS)
        return find_cluster(gross, rate) if gross.any() else None

    def nonfinite_is_excused(self, inaccuracy: float) -> bool:
        """Whether eager overflows at each such element too, or rounding or `inaccuracy` may make it."""
        number = self.format
        edge = number.largest * (1 - min(max(4 * number.eps, inaccuracy), 1 / 16))

        def unexcused(got: torch.Tensor, float64: torch.Tensor, eager: torch.Tensor) -> torch.Tensor:
            at_the_edge = (got * float64 == torch.inf) & (float64.abs() > edge)
            return (
                nonfinite_apart(got, float64, self.got.dtype)
                & ~got.isfinite()
                & eager.isfinite()
                & ~at_the_edge
            )

        return not self.mask(
            unexcused, self.float64, self.float64 if self.eager is None else self.eager
        ).any()

    def zero_mismatches(self, reference: torch.Tensor, threshold: Threshold, enough: float) -> int:
        """Counts the mismatches that an all-zero result would have, up to `enough`."""
        count = 0
        for _, _, (block,) in row_blocks(reference, limit=1 << 20):
            block = block.double()
            count += int((block.abs() > tolerance(block, threshold)).count_nonzero())
            if count and count >= enough:
                break
        return count

    def looks_truncated(self) -> bool:
        """Whether errors point towards zero and fill one ulp. A scale rounded once spills outside it."""
        finite = self.measurement.float64.finite
        if self.format.is_wide or finite < 32 or self.measurement.ulps_toward_zero < 0.3 * finite:
            return False
        got, float64 = self.sample()
        inward = (float64.sign() * (float64 - got) / ulp(float64, self.got.dtype))[
            (float64 != 0) & (got != 0)
        ]
        if len(inward) < 32 or inward.median() > MOST_ULPS_TRUNCATED:
            return False
        within_one = ((inward > -0.02) & (inward < 1.02)).double().mean()
        fills_one = within_one > 0.98 and (inward > 0.55).double().mean() > 0.2 and len(got.unique()) >= 16
        return bool(fills_one or (len(inward) >= 256 and inward.clamp(-1, 1).mean() > 0.8))

    def _kernel_variance(self) -> torch.Tensor | None:
        """Returns what the kernel's own form adds: its legal roundings, and its stated approximation."""
        parts = [self.kernel.legal_variance(self.name)] if self.kernel else []
        if self.approximates and self.kernel:
            parts.append((self.kernel.exact(self.name) - self.float64).square().nan_to_num(0, 0, 0))
        elif self.approximates:
            parts.append(self._spread(self.approximates / WHOLE_BOUND))
        if self.legal_share and (share := self.legal_share()):
            parts.append(self._spread(share))
        found = [part for part in parts if part is not None]
        return sum(found[1:], found[0]) if found else None

    def _spread(self, relative_rms: float) -> torch.Tensor:
        squares = self.float64.square().nan_to_num(0, 0, 0)
        return (squares + squares.mean()) * relative_rms**2 / 2

    def _settled_early(self) -> Scores | None:
        """Returns scores that hold on a part of the reruns. The rest could only add to the noise."""
        if self._rough:
            return None
        for variance in self.noise.least_variances(self.name, self._usual_arithmetic):
            scorer = self._scorer(self.got, self._with_the_kernels(variance))
            if scorer.holds_element_by_element():
                scores = scorer.scores()
                if scores.is_settled and scores.signal > RIVALS_THE_SIGNAL * self.noise.sample_size:
                    return scores
        return None

    @property
    def _usual_arithmetic(self) -> Arithmetic:
        is_known = self.kernel or self.legal_share or self.noise.declared
        # Where the kernel cannot be asked, the reference's products stand in.
        return "operands" if not is_known and number_format(self.point_dtype).is_half else None

    @cached_property
    def _rough(self) -> tuple[torch.Tensor, Scorer] | None:
        """The noise from a few reruns, where that is enough to describe what wrong maths does to it."""
        if not self.has_wrong_maths:
            return None
        variance = self._with_the_kernels(self.noise.variance(self.name, self._usual_arithmetic, FEW_RERUNS))
        scorer = self._scorer(self.got, variance)
        is_near = 1 / NEAR_THE_BOUND < scorer.scores().excess < NEAR_THE_BOUND
        return None if is_near else (variance, scorer)

    @cached_property
    def _usual_scorer(self) -> Scorer:
        if self._rough:
            return self._rough[1]
        scorer = self._scorer(self.got, self._variance())
        for reruns in self.noise.larger_samples:
            if scorer.scores().holds:
                break
            variance = self.noise.variance(self.name, self._usual_arithmetic, reruns)
            scorer = self._scorer(self.got, self._with_the_kernels(variance))
        return scorer

    def _variance(self, arithmetic: Arithmetic = None) -> torch.Tensor:
        if not arithmetic and self._rough:
            return self._rough[0]
        return self._with_the_kernels(self.noise.variance(self.name, arithmetic or self._usual_arithmetic))

    def _with_the_kernels(self, variance: torch.Tensor) -> torch.Tensor:
        return variance if (own := self._kernel_variance()) is None else variance + own

    def _scorer(self, tensor: torch.Tensor, variance: torch.Tensor | None) -> Scorer:
        return Scorer(tensor, self.float64, LastRounding.of(self.got.dtype, self.point_dtype), variance)


def standing_out(scorer: Scorer, scores: Scores, like: torch.Tensor) -> torch.Tensor:
    """Marks the elements past their noise. Rounding's own outliers are left out beside gross errors."""
    return mask_from(scorer.beyond(min(max(4.0, (scores.element or 0) / 32), 64.0), scores.stratum), like)


def tolerance(expected: torch.Tensor, threshold: Threshold) -> torch.Tensor:
    relative = threshold.rtol * expected.abs()
    return relative.clamp(min=threshold.atol) if threshold.combine == "max" else relative + threshold.atol


def nonfinite_apart(got: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Marks the elements where one side is not finite and the other does not match it."""
    if dtype.is_floating_point:
        overflowed = expected.to(dtype).double()
        expected = torch.where(got.isfinite() | overflowed.isfinite(), expected, overflowed)
    return ~(got.isfinite() & expected.isfinite()) & ~((got == expected) | (got.isnan() & expected.isnan()))
