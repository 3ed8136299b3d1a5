"""Judges one tensor against eager and float64: measurements and criteria in, rows out."""

from collections.abc import Collection
from dataclasses import replace
from itertools import permutations
from typing import Any

from harness.case.point import APPROXIMATE_MARGIN
from harness.codes import unequal
from harness.dtypes import number_format
from harness.errors import SourceLine
from harness.measure.measurement import Errors, Threshold
from harness.measure.places import describe_place
from harness.results.causes import Cause
from harness.results.records import FAILING, SEVERITY, Row, TierResult
from harness.verdict.bound import weight
from harness.verdict.comparison import TensorComparison
from harness.verdict.constants import (
    BLAMED_SHARE,
    ELEMENT_BOUND,
    FEW_SAMPLES,
    FEW_SAMPLES_OF_ITS_OWN,
    GROSS,
    MOST_EXCESS_IN_CANCELLATION,
    REFERENCE_APART,
    RIVALS_THE_SIGNAL,
    TIMES_EAGER,
    WHOLE_BOUND,
)
from harness.verdict.criteria import AUTO, Against, Criteria, Limit, Verdict
from harness.verdict.diagnosis import describe_worst, diagnose
from harness.verdict.maths import MathsComparison, judge_maths
from harness.verdict.tiers import check_tier, describe_breach, fraction_holds

_UNTOLD = (Cause.BOUND, Cause.NON_FINITE, Cause.ALL_ZERO)  # these do not say why a result is wrong


def judge(
    comparison: TensorComparison, criteria: Criteria, maths: MathsComparison | Verdict | None = None
) -> list[Row]:
    """Returns a tensor's rows. In place of its `maths` may stand the reason why that was not compared."""
    of_maths, maths_tiers = (
        judge_maths(maths, criteria) if isinstance(maths, MathsComparison) else (maths, [])
    )
    is_here = isinstance(maths, MathsComparison) and not maths.elsewhere
    comparison.has_wrong_maths = bool(is_here and of_maths and of_maths.status == "fail")
    measured = comparison.measurement
    errors: dict[Against, Errors] = {"eager": measured.eager} if measured.eager else {}
    errors["host"] = measured.float64
    tiers = {
        reference: [
            _check(limit, criteria, comparison, errors[reference]) for limit in criteria.against(reference)
        ]
        for reference in errors
    }
    safety = _safety(comparison, criteria) if comparison.format.is_float else None
    verdicts = {
        reference: _verdict(comparison, criteria, reference, tiers[reference], safety) for reference in errors
    }
    for unjudged, judged in permutations(errors, 2):
        # A row with no tier of its own must not read as a pass beside a failure of the same size, or a skip.
        if not tiers[unjudged] and verdicts[unjudged].status == "pass":
            shares_error = errors[unjudged].squared_error >= errors[judged].squared_error / 4
            if verdicts[judged].status == "skip" or (shares_error and verdicts[judged].status in FAILING):
                verdicts[unjudged] = verdicts[judged]
    is_own = comparison.noise.references.oracle == "self"  # then only rounding can part the two sides
    cause, source = _why_wrong(
        comparison, verdicts["host"], Verdict() if is_own else of_maths, is_here or is_own
    )

    def row(against: Any, verdict: Verdict, **figures: Any) -> Row:
        reason = verdict.reason and f"{comparison.name}: {verdict.reason}"
        named = {"tensor": comparison.name, "against": against, "tensor_dtype": comparison.returned_as.name}
        return Row(status=verdict.status, cause=verdict.cause, reason=reason, **named, **figures)

    rows = [
        row(
            reference,
            _with_cause(verdict, cause, source, is_own) if verdict is verdicts["host"] else verdict,
            source=str(source or "") if verdict is verdicts["host"] else "",
            oracle=comparison.noise.references.oracle if reference == "host" else "",
            stats=errors[reference].stats,
            eager_stats=measured.eager_own.stats if reference == "host" and measured.eager_own else None,
            tiers=tiers[reference],
        )
        for reference, verdict in verdicts.items()
    ]
    if of_maths:
        verdict = _beside_the_real_result(of_maths, criteria, verdicts.values())
        stats = (
            maths.measurement.float64.stats
            if isinstance(maths, MathsComparison) and verdict.status != "skip"
            else None
        )
        # A map of float64's own rounding says nothing, and is most of a row's size.
        bare = {"ulp_histogram": None} | ({"error_map": None} if verdict.status == "pass" else {})
        rows.append(
            row("unrounded", verdict, stats=stats and stats.model_copy(update=bare), tiers=maths_tiers)
        )
    return rows


def _why_wrong(
    comparison: TensorComparison, real: Verdict, maths: Verdict | None, is_here: bool
) -> tuple[Cause | None, SourceLine | None]:
    """Returns whether the maths, the precision or the device made a result wrong, and the line if known."""
    is_exact_integer = (
        real.cause == Cause.TOLERANCE and not comparison.format.is_float and maths and maths.status == "pass"
    )
    if real.status != "fail" or maths is None or not (real.cause in _UNTOLD or is_exact_integer):
        return None, None
    if maths.status == "fail":
        return Cause.MATHS if real.cause == Cause.BOUND else None, None
    kernel, name = comparison.kernel, comparison.name
    if maths.status != "pass" or not (is_here and kernel) or (rounded := kernel.stand_in(name)) is None:
        return None, None
    if (
        comparison.excess_of(rounded)
        > min(comparison.excess_of(comparison.got), 1 / BLAMED_SHARE) * BLAMED_SHARE / 2
    ):
        return Cause.PRECISION, kernel.blame(name, comparison.excess_of)
    return Cause.DEVICE if kernel.ran_on_a_gpu else None, None


def _with_cause(verdict: Verdict, cause: Cause | None, source: SourceLine | None, is_own: bool) -> Verdict:
    note = {
        Cause.MATHS: ". It is wrong with no rounding too",
        Cause.PRECISION: (". That is against its own run in float64" if is_own else ". The maths is right")
        + (f", and rounding at {source} adds most of the error" if source else ""),
        Cause.DEVICE: ". The source gives a right result on a CPU, so suspect a race or the compiler",
    }
    return replace(verdict, cause=cause, reason=verdict.reason + note.get(cause, "")) if cause else verdict


def _beside_the_real_result(maths: Verdict, criteria: Criteria, real: Collection[Verdict]) -> Verdict:
    if maths.status != "fail":
        return maths
    if any(verdict.cause == Cause.REFERENCE for verdict in real):
        return Verdict("skip", Cause.INCONCLUSIVE, "the reference computes something else in float64")
    if criteria.has_tiers and not any(verdict.status in FAILING for verdict in real):
        advice = "The tiers hold; if this is meant, say so under `approximates`"
        return Verdict("warn", Cause.MATHS, f"{maths.reason}. {advice}")
    return maths


def _check(limit: Limit, criteria: Criteria, comparison: TensorComparison, errors: Errors) -> TierResult:
    if limit.kind != "auto":
        return check_tier(limit, criteria, errors, comparison.measurement.eager_own)
    scores, unit = comparison.bound_scores, weight(comparison.got.dtype)
    return TierResult(
        kind="auto",
        measured=scores.whole * unit,
        limit=(WHOLE_BOUND if scores.whole <= WHOLE_BOUND else scores.whole_bound) * unit,
        holds=scores.holds,
        element_score=scores.element and scores.element * unit,
        element_limit=ELEMENT_BOUND * unit,
        arithmetic=comparison.noise.declared,
    )


def _verdict(
    comparison: TensorComparison,
    criteria: Criteria,
    reference: Against,
    tiers: list[TierResult],
    safety: Verdict | None,
) -> Verdict:
    if safety and safety.status in ("fail", "skip"):
        return safety
    verdicts = [safety] if safety else []
    for limit, tier in zip(criteria.against(reference), tiers, strict=True):
        if tier.holds:
            verdicts += filter(None, [_cluster(comparison, limit, tier, reference)])
            verdicts += filter(None, [_without_signal(comparison) if limit is AUTO else None])
        elif not (safety and safety.cause == Cause.OVERFLOW and _only_nonfinite_miss(comparison, tier)):
            verdicts.append(_breach(comparison, criteria, limit, tier, reference))
    if reference == "host" and comparison.format.is_float:
        verdicts += _cautions(comparison, criteria)
    # A skip says that nothing could be told, so it outweighs a pass.
    return max(
        verdicts, key=lambda verdict: SEVERITY[verdict.status] or SEVERITY["pass"] + 0.5, default=Verdict()
    )


def _safety(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """Returns a verdict that holds whatever the tiers allow, if there is one."""
    measured = comparison.measurement
    errors, elements = measured.float64, measured.float64.stats.elements
    if (wrong := comparison.nonfinite_misses(criteria)) is not None:
        place = describe_place(wrong)
        where = (f", {place}" if place else "") + describe_worst(errors.stats)
        if errors.missing_nonfinite and not (criteria.is_probe and errors.unexpected_nonfinite):
            # A reference may mask with -inf or give up with NaN where eager, in its own dtype, does not.
            as_eager = measured.eager and not (
                measured.eager.missing_nonfinite or measured.eager.unexpected_nonfinite
            )
            reason = (
                f"{errors.missing_nonfinite} of {elements} elements do not match float64's NaN or "
                f"infinity{where}"
            )
            return (
                Verdict("warn", Cause.OVERFLOW, f"{reason}; eager agrees with the kernel")
                if as_eager
                else Verdict("fail", Cause.NON_FINITE, reason)
            )
        reason = (
            f"{errors.unexpected_nonfinite} of {elements} elements are NaN or infinite where float64 is "
            f"finite{where}"
        )
        known = [limit.most for limit in criteria.limits if criteria.is_probe and limit.kind == "max_rel_rms"]
        if comparison.nonfinite_is_excused(max([*known, APPROXIMATE_MARGIN * criteria.approximates])):
            return Verdict("warn", Cause.OVERFLOW, f"{reason}; eager overflows there too, or nearly does")
        return Verdict("fail", Cause.NON_FINITE, reason)
    if (
        not measured.any_nonzero
        and measured.reference_any_nonzero
        and comparison.scores().signal > RIVALS_THE_SIGNAL
    ):
        as_eager = criteria.is_probe and comparison.eager is not None and not comparison.eager.double().any()
        if not as_eager:
            return Verdict(
                "fail",
                Cause.ALL_ZERO,
                f"the result is all zeros, and the reference is not{describe_worst(errors.stats)}",
            )
    if elements and not errors.finite:
        return Verdict("skip", Cause.INCONCLUSIVE, "no element is finite, so no value was compared")
    return None


def _only_nonfinite_miss(comparison: TensorComparison, tier: TierResult) -> bool:
    errors = comparison.measurement.float64
    excused = errors.unexpected_nonfinite + errors.missing_nonfinite
    return tier.mismatches is not None and fraction_holds(
        max(tier.mismatches - excused, 0), errors.stats.elements, tier.limit
    )


def _cluster(
    comparison: TensorComparison, limit: Limit, tier: TierResult, reference: Against
) -> Verdict | None:
    measured = comparison.measurement
    tensor, errors = (
        (comparison.float64, measured.float64) if reference == "host" else (comparison.eager, measured.eager)
    )
    if not (limit.threshold and tier.mismatches and errors and reference == limit.against[-1]):
        return None
    assert tensor is not None
    if errors.stats.max_abs <= GROSS * limit.threshold.atol:
        return None
    cluster = comparison.cluster(tensor, limit.threshold, tier.measured)
    if cluster is None:
        return None
    reason = (
        f"the mismatch fraction holds, but {int(cluster.count_nonzero())} elements far beyond the "
        "tolerance cluster"
    )
    return Verdict("fail", Cause.CLUSTER, reason + diagnose(comparison, cluster, errors.stats))


def _breach(
    comparison: TensorComparison, criteria: Criteria, limit: Limit, tier: TierResult, reference: Against
) -> Verdict:
    measured = comparison.measurement
    if limit.kind == "exact":
        return _inexact_integers(comparison, tier)
    if limit.kind == "auto":
        return _past_the_bound(comparison, criteria)
    errors = measured.eager if reference == "eager" else measured.float64
    assert errors is not None
    reason = describe_breach(tier, errors.stats.elements)
    if criteria.is_probe and (criteria.has_other_values or errors.stats.elements < FEW_SAMPLES):
        return Verdict("skip", Cause.INCONCLUSIVE, f"{reason}, a limit that suits other values and sizes")
    own = measured.eager_own
    eager_breaks_it = (
        own is not None and limit.kind != "eager_factor" and not check_tier(limit, criteria, own).holds
    )
    if (
        reference == "eager"
        and "host" in limit.against
        and eager_breaks_it
        and check_tier(limit, criteria, measured.float64).holds
    ):
        return Verdict(
            "pass",
            Cause.MORE_ACCURATE,
            "more accurate than eager, which itself breaks this tier against float64",
        )
    if eager_breaks_it and "host" in limit.against and (blamed := _blame_reference(comparison, criteria)):
        return blamed
    tensor = comparison.float64 if reference == "host" else comparison.eager
    assert tensor is not None
    wrong = comparison.mismatching(tensor, limit.threshold or Threshold(errors.stats.max_abs / 8, 0))
    reason = f"against {reference}, {reason}{diagnose(comparison, wrong, errors.stats)}"
    return Verdict(
        "fail",
        Cause.TOLERANCE,
        reason + ("; eager breaks this tier against float64 too" if eager_breaks_it else ""),
    )


def _inexact_integers(comparison: TensorComparison, tier: TierResult) -> Verdict:
    wrong = comparison.noise.unexplained(comparison.name, comparison.got)
    stats = comparison.measurement.float64.stats
    if not wrong.any():
        where = "ties that rounding flips" + " or where float64 is NaN" * bool(stats.reference_nonfinite)
        return Verdict("pass", Cause.TIE, f"{tier.mismatches} elements differ, all at {where}")
    if comparison.eager is not None and not (wrong & unequal(comparison.got, comparison.eager)).any():
        return Verdict(
            "warn",
            Cause.AS_EAGER,
            f"{tier.mismatches} elements differ from float64, where eager gives the same as the kernel",
        )
    reason, unexplained = describe_breach(tier, stats.elements), int(wrong.count_nonzero())
    if unexplained < (tier.mismatches or 0):
        reason += f"; ties explain all but {unexplained}"
    return Verdict("fail", Cause.TOLERANCE, reason + diagnose(comparison, wrong, stats))


def _without_signal(comparison: TensorComparison) -> Verdict | None:
    scores = comparison.bound_scores
    if scores.signal > RIVALS_THE_SIGNAL or not comparison.measurement.float64.squared_error:
        return None
    return Verdict("skip", Cause.INCONCLUSIVE, "the true result is no larger than its rounding noise")


def _past_the_bound(comparison: TensorComparison, criteria: Criteria) -> Verdict:
    scores = comparison.scores()
    reason = scores.described(weight(comparison.got.dtype), "the rounding noise")
    is_a_residue = scores.excess <= MOST_EXCESS_IN_CANCELLATION or comparison.cancels_to_zero()
    if is_a_residue and (verdict := _without_signal(comparison)):
        return verdict
    if (
        comparison.eager is not None
        and scores.excess <= TIMES_EAGER * comparison.scores(of_eager=True).excess
    ):
        as_eager = Verdict(
            "warn", Cause.AS_EAGER, f"{reason}, but within twice eager's error{_suspects(comparison)}"
        )
        own = comparison.measurement.eager_own
        if own and own.stats.rel_rms * TIMES_EAGER >= 1:
            as_eager = Verdict(
                "skip", Cause.INCONCLUSIVE, f"{reason}, but eager's error is as large as the result"
            )
        return _blame_reference(comparison, criteria) or as_eager
    # Over a few elements eager's own error is a matter of luck, so its expected error stands in.
    is_own = comparison.noise.references.oracle == "self"
    if (
        scores.samples < (FEW_SAMPLES_OF_ITS_OWN if is_own else FEW_SAMPLES)
        and number_format(comparison.point_dtype).is_half
        and (not comparison.format.is_wide or comparison.noise.references.has_narrow_steps)
    ):
        stepwise = comparison.scores("narrow-steps")
        if stepwise.whole <= 3 and stepwise.holds:
            return Verdict(
                "warn",
                Cause.AS_EAGER,
                f"{reason}, but rounding each step to {comparison.point_dtype} would explain it",
            )
    stats = comparison.measurement.float64.stats
    reason += diagnose(comparison, comparison.beyond_noise(), stats, scores.stratum > 0)
    # An error this small may be the reference's own, if it holds something that cannot be widened.
    return Verdict("fail", Cause.BOUND, reason + (_suspects(comparison) if stats.rel_rms < 1e-3 else ""))


def _blame_reference(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """Returns a verdict on the reference, if eager and float64 differ by far more than rounding."""
    measured = comparison.measurement
    own = measured.eager_own
    if (
        not (own and measured.eager and comparison.format.is_float)
        or own.squared_error < measured.float64.squared_error / 4
    ):
        return None
    if (
        comparison.scores("narrow-steps", of_eager=True).excess < REFERENCE_APART
        or comparison.scores("narrow-sums", of_eager=True).holds
    ):
        return None
    source = (
        "`host_reference` and `reference` disagree"
        if comparison.noise.references.case.host_reference
        else "the reference computes something else in float64"
    )
    reason = (
        f"{source}: eager is off by a relative RMS of {own.stats.rel_rms:.2g}"
        f"{_suspects(comparison) or '; it may depend on its dtype, or round on purpose'}. "
        "Use harness.round_to for rounding that is meant, or give a `host_reference`"
    )
    if comparison.agrees_with_eager():
        return Verdict("warn", Cause.REFERENCE, f"{reason}. The kernel agrees with eager")
    return Verdict(
        "warn" if criteria.is_probe or own.stats.rel_rms < 0.01 else "error", Cause.REFERENCE, reason
    )


def _suspects(comparison: TensorComparison) -> str:
    return "".join(f"; {suspect}" for suspect in sorted(comparison.noise.references.suspects))


def _cautions(comparison: TensorComparison, criteria: Criteria) -> list[Verdict]:
    cautions = []
    if not criteria.is_probe and comparison.looks_truncated():
        reason = "errors point towards zero, as from a cast that truncates, or a factor just below 1"
        cautions.append(Verdict("warn", Cause.TRUNCATION, reason))
    if (
        not criteria.is_probe
        and comparison.measurement.reference_any_nonzero
        and accepts_zeros(comparison, criteria)
    ):
        cautions.append(_behind_loose_tiers(comparison))
    return cautions


def _behind_loose_tiers(comparison: TensorComparison) -> Verdict:
    """Holds a tensor to the bound too. The case asked for its tiers alone, so a miss only warns."""
    loose = "these tiers would accept all zeros"
    if comparison.bound_scores.holds and not _without_signal(comparison):
        return Verdict(
            "pass", Cause.LOOSE_TIERS, f"{loose}, so the automatic bound was checked too, and holds"
        )
    found = "cannot tell either" if comparison.bound_scores.holds else "does not hold"
    advice = "add `approximates` or `max_rel_rms`, or see `harness audit`"
    return Verdict("warn", Cause.LOOSE_TIERS, f"{loose}, and the automatic bound {found}; {advice}")


def accepts_zeros(comparison: TensorComparison, criteria: Criteria) -> bool:
    if AUTO in criteria.limits or any(
        limit.kind == "eager_factor" or (limit.kind == "max_rel_rms" and limit.most < 1)
        for limit in criteria.limits
    ):
        return False
    elements = comparison.float64.numel()
    return all(
        fraction_holds(
            comparison.zero_mismatches(comparison.float64, limit.threshold, elements * limit.most),
            elements,
            limit.most,
        )
        for limit in criteria.limits
        if limit.threshold
    )
