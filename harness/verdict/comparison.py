"""One tensor's measurements. The statistics come first; costlier ones are taken only when a verdict asks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch

from harness.dtypes import NumberFormat, number_format
from harness.measure import measure, row_blocks, ulp
from harness.measure.measurement import Comparison, Measurement, Threshold
from harness.measure.places import find_cluster, mask_from
from harness.reference.noise import Arithmetic, Noise
from harness.verdict.bound import WHOLE_BOUND, Scorer, Scores, far_ulps, quick_scores

GROSS = 3.0  # a mismatch this many times its tolerance may count towards a cluster
SAMPLE = 1 << 20
MOST_ULPS_TRUNCATED = 4.0  # a result further inwards than this has lost terms, not low bits
SMALLEST_FILL = 2.0**13  # masks fill with -1e4, -1e9 or the dtype's lowest number
FILL_GAP = 64.0  # fill values agree to one part in this, and are this many times larger than any other
NEGLIGIBLE_BESIDE_FILL = 2.0**-14  # what saturation leaves, and no mask's doing


@dataclass
class TensorComparison:
    name: str
    point_dtype: str
    got: torch.Tensor
    float64: torch.Tensor
    eager: torch.Tensor | None
    measurement: Measurement
    noise: Noise
    left_out: torch.Tensor | None = None
    _scores: dict[tuple[bool, Arithmetic], Scores] = field(default_factory=dict)

    @property
    def format(self) -> NumberFormat:
        return number_format(self.got.dtype)

    def bound_scores(self) -> Scores:
        """Reruns only add noise, so they are paid for only when the ulp term is not enough."""
        scores = quick_scores(self.measurement, self.got.dtype) or self._scorer(self.got, None).scores()
        return scores if scores.holds and scores.whole <= WHOLE_BOUND else self.scores()

    def scores(self, arithmetic: Arithmetic = None, of_eager: bool = False) -> Scores:
        if (of_eager, arithmetic) not in self._scores:
            tensor = self.eager if of_eager else self.got
            assert tensor is not None
            scorer = self._scorer(tensor, self._variance(arithmetic))
            self._scores[of_eager, arithmetic] = scorer.scores()
        return self._scores[of_eager, arithmetic]

    def without_fill(self) -> "TensorComparison | None":
        """The same, with zeros for a mask's fill values. None if there are no such values."""
        fill = (
            _fill_values(self.float64)
            if self.measurement.float64.squared_reference > SMALLEST_FILL**2
            else None
        )
        if fill is None:
            return None
        got, float64 = self.got.masked_fill(fill, 0), self.float64.masked_fill(fill, 0)
        eager = None if self.eager is None else self.eager.masked_fill(fill, 0)
        (measured,) = measure([Comparison(got, float64, eager, (), far_ulps(got.dtype))])
        return replace(
            self, got=got, float64=float64, eager=eager, measurement=measured, left_out=fill, _scores={}
        )

    def bulk_score(self, of_eager: bool = False) -> float:
        tensor = self.eager if of_eager else self.got
        assert tensor is not None
        return self._scorer(tensor, self._variance()).bulk()

    def summed_error(self) -> float:
        """The sum of the errors' sizes, as a share of that of the true values'."""
        sums = self.float64.new_zeros(2, dtype=torch.float64)
        for _, _, (got, float64) in row_blocks(self.got, self.float64, limit=1 << 22):
            sums += torch.stack([part.abs().nan_to_num_(0, 0, 0).sum() for part in (got - float64, float64)])
        error, size = sums.tolist()
        return error / size if size else 0.0

    def agrees_with_eager(self) -> bool:
        """For when float64 cannot be trusted: the bound, with eager taken as the truth."""
        assert self.eager is not None
        variance = self._variance("narrow-steps")
        return Scorer(self.got, self.eager, self.got.dtype, self.point_dtype, variance).scores().holds

    def beyond_noise(self) -> torch.Tensor:
        """A mask of the elements that stand out; rounding's own outliers are left out beside gross errors."""
        scorer = self._scorer(self.got, self._variance())
        return mask_from(scorer.beyond(min(max(4.0, (self.scores().element or 0) / 32), 64.0)), self.got)

    def mask(self, marks: Callable[..., torch.Tensor], *references: torch.Tensor) -> torch.Tensor:
        """`marks` is given float64 blocks of the tensor and of each reference."""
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

    def cluster(self, reference: torch.Tensor, threshold: Threshold, rate: float) -> torch.Tensor | None:
        gross = self.mismatching(reference, threshold, GROSS)
        return find_cluster(gross, rate) if gross.any() else None

    def nonfinite(self) -> torch.Tensor:
        return self.mask(lambda got, float64: nonfinite_apart(got, float64, self.got.dtype), self.float64)

    def nonfinite_is_excused(self, inaccuracy: float) -> bool:
        """Eager overflows at each such element too, or rounding or the relative `inaccuracy` may make it."""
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
        """The mismatches that an all-zero result would have. It stops counting at `enough`."""
        count = 0
        for _, _, (block,) in row_blocks(reference, limit=1 << 20):
            block = block.double()
            count += int((block.abs() > tolerance(block, threshold)).count_nonzero())
            if count and count >= enough:
                break
        return count

    def sample(self, mask: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The tensor and float64 in step: the leading rows, or the leading elements that `mask` marks."""
        if mask is None:
            _, _, (got, float64) = next(row_blocks(self.got, self.float64, limit=SAMPLE))
            return got.double(), float64.double()
        for _, _, (got, float64, marked) in row_blocks(self.got, self.float64, mask, limit=SAMPLE):
            if marked.any():
                return got.double()[marked], float64.double()[marked]
        return self.float64.new_zeros(0), self.float64.new_zeros(0)

    def looks_truncated(self) -> bool:
        """Errors point towards zero and fill one ulp. A scale that was rounded once spills outside it."""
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

    def _variance(self, arithmetic: Arithmetic = None) -> torch.Tensor:
        variance = self.noise.variance(self.name, arithmetic)
        return variance if self.left_out is None else variance.masked_fill(self.left_out, 0)

    def _scorer(self, tensor: torch.Tensor, variance: torch.Tensor | None) -> Scorer:
        return Scorer(tensor, self.float64, self.got.dtype, self.point_dtype, variance)


def _fill_values(truth: torch.Tensor) -> torch.Tensor | None:
    if torch.linalg.vector_norm(truth, torch.inf) < SMALLEST_FILL:  # the usual case, and it needs no copy
        return None
    sizes = truth.abs().nan_to_num_(0, 0, 0)
    largest = sizes.max().item()
    fill = sizes > largest / FILL_GAP
    is_constant = 1 < int(fill.count_nonzero()) == int((sizes > largest - largest / FILL_GAP).count_nonzero())
    is_rest_real = sizes.masked_fill_(fill, 0).max() > NEGLIGIBLE_BESIDE_FILL
    return fill if largest >= SMALLEST_FILL and is_constant and is_rest_real else None


def tolerance(expected: torch.Tensor, threshold: Threshold) -> torch.Tensor:
    relative = threshold.rtol * expected.abs()
    return relative.clamp(min=threshold.atol) if threshold.combine == "max" else relative + threshold.atol


def nonfinite_apart(got: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Elements where one side is not finite and the other does not match it."""
    if dtype.is_floating_point:
        overflowed = expected.to(dtype).double()
        expected = torch.where(got.isfinite() | overflowed.isfinite(), expected, overflowed)
    return ~(got.isfinite() & expected.isfinite()) & ~((got == expected) | (got.isnan() & expected.isnan()))
