"""Judges a kernel's maths: its unrounded run against float64, apart from all rounding."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch

from harness.case.point import APPROXIMATE_MARGIN
from harness.measure.places import describe_place
from harness.results.causes import Cause
from harness.results.records import TierResult
from harness.verdict.bound import LastRounding, Scorer, Scores
from harness.verdict.comparison import Measured, standing_out
from harness.verdict.constants import (
    FAR_PAST_THE_BOUND,
    GAP,
    INVISIBLE,
    RIVALS_THE_SIGNAL,
    UNFAITHFUL,
    WHOLE_BOUND,
)
from harness.verdict.criteria import Criteria, Verdict
from harness.verdict.diagnosis import describe_worst, diagnose


@dataclass
class MathsComparison(Measured):
    """`got` is the unrounded result. The callables cost runs, so only a difference pays for them."""

    variance: Callable[[], torch.Tensor]  # from moving the literals and scalars of both sides
    rough_variance: Callable[[], torch.Tensor | None]  # from one pair of such runs, if no tie can matter
    unexplained: Callable[[], torch.Tensor]  # the integers that no tie explains
    real: Callable[[], torch.Tensor | None]  # the kernel's ordinary result on the same inputs
    truth_is_exact: bool
    elsewhere: str = ""  # the smaller shape that it ran at, if not the point's own

    @cached_property
    def scores(self) -> Scores:
        errors = self.measurement.float64
        size = min(math.sqrt(errors.squared_reference / max(errors.finite, 1)), 1)
        if errors.stats.max_abs <= INVISIBLE * size / WHOLE_BOUND or errors.stats.max_ulp <= 0.5:
            return Scores(0.0, None)
        scores = self._scorer(None).scores()
        return scores if scores.is_settled else self.scorer.scores()

    @cached_property
    def scorer(self) -> Scorer:
        """Scores it against the noise of its constants."""
        if (rough := self.rough_variance()) is not None:
            scorer = self._scorer(rough)
            if scorer.scores().excess > FAR_PAST_THE_BOUND:
                return scorer
        return self._scorer(self.variance())

    def _scorer(self, variance: torch.Tensor | None) -> Scorer:
        dtype = self.got.dtype if self.format.is_storage_only else torch.float32
        return Scorer(self.got, self.float64, LastRounding(dtype, 1, 2 * INVISIBLE, INVISIBLE, GAP), variance)


def judge_maths(comparison: MathsComparison, criteria: Criteria) -> tuple[Verdict, list[TierResult]]:
    """Returns a verdict that takes no account of the real result, and the figures behind it."""
    errors = comparison.measurement.float64
    tiers: list[TierResult] = []
    if not comparison.format.is_float:
        if not errors.differing or not (untied := comparison.unexplained()).any():
            return Verdict(), tiers
        difference = f"{int(untied.count_nonzero())} of {errors.stats.elements} elements differ"
        return _differs(
            comparison, criteria, lambda: difference + diagnose(comparison, untied, errors.stats)
        ), tiers
    if (wrong := comparison.nonfinite_misses(criteria)) is not None:
        place, worst = describe_place(wrong), describe_worst(errors.stats)
        difference = f"{int(wrong.count_nonzero())} elements are NaN or infinite on one side only"
        return _differs(
            comparison, criteria, lambda: difference + (place and f", {place}") + worst, finite=False
        ), tiers
    if not errors.finite and errors.stats.elements:
        return Verdict("skip", Cause.INCONCLUSIVE, "no element is finite, so no value was compared"), tiers
    if limit := criteria.approximates * (APPROXIMATE_MARGIN if criteria.is_probe else 1):
        holds = errors.stats.rel_rms <= limit
        tiers.append(TierResult(kind="max_rel_rms", measured=errors.stats.rel_rms, limit=limit, holds=holds))
        if holds:
            return Verdict("pass", Cause.APPROXIMATE, criteria.approximation), tiers
    scores = comparison.scores
    if scores.signal <= RIVALS_THE_SIGNAL and (scores.holds or errors.stats.max_abs <= INVISIBLE):
        return Verdict("skip", Cause.INCONCLUSIVE, "the true result is no larger than its rounding noise"), []
    if scores.holds:
        return Verdict(), []

    def described() -> str:
        size = f"it is off by a relative RMS of {errors.stats.rel_rms:.2g}"
        size += f", and `approximates` allows {limit:.2g}" if limit else ""
        score = scores.described(1, "the rounding noise of its constants")
        wrong = standing_out(comparison.scorer, scores, comparison.got)
        return f"{size}: {score}{diagnose(comparison, wrong, errors.stats, scores.stratum > 0)}"

    return _differs(comparison, criteria, described), tiers


def _differs(
    comparison: MathsComparison, criteria: Criteria, described: Callable[[], str], finite: bool = True
) -> Verdict:
    if comparison.real() is None:
        reason = f"it is wrong at {comparison.elsewhere}, the smaller shape that was tried for its maths"
        return Verdict("warn", Cause.INCONCLUSIVE, f"{reason}; declare a small shape that it is meant for")
    if why := _why_unfaithful(comparison):
        return Verdict("skip", Cause.NO_UNROUNDED_FORM, why)
    where = f" and at {comparison.elsewhere}" if comparison.elsewhere else ""
    reason = f"the maths is wrong: with no rounding{where}, {described()}"
    if finite and criteria.approximates and criteria.has_other_values:
        return Verdict("skip", Cause.INCONCLUSIVE, "an approximation has no stated size on these values")
    return Verdict("fail", Cause.MATHS, reason)


def _why_unfaithful(comparison: MathsComparison) -> str:
    """Says why the unrounded run cannot be what the real one approximates; empty if it can.

    A wrong formula shows in the real result too, unless rounding hides it.
    """
    real = comparison.real()
    assert real is not None
    exact, truth, dtype, real = (
        comparison.got.double(),
        comparison.float64.double(),
        real.dtype,
        real.double(),
    )
    if not comparison.format.is_float:
        return "its real result is right, so its rounding is part of the op" if real.equal(truth) else ""
    counted = real.isfinite() & truth.isfinite()
    if (counted & ~exact.isfinite()).any():
        return "its result is finite only with its rounding, or comes from code that cannot be seen into"
    difference, error = (exact - truth)[counted], (real - truth)[counted]
    last = (exact.to(dtype).double() - exact)[counted].nan_to_num(0, 0, 0)
    if difference.square().sum() > UNFAITHFUL * (error.square().sum() + last.square().sum()):
        return "its real result is far nearer to float64, so its rounding is part of the op"
    # A reference that cannot be seen into may round on purpose. The real result then follows it.
    nearer = ((error - difference).square() - error.square()).sum()
    if not comparison.truth_is_exact and nearer > 2 * WHOLE_BOUND * (difference * error).norm():
        return "its real result is nearer to the reference, which may round on purpose"
    return ""
