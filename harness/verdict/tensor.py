"""Judges one tensor against eager and float64: a rule and the evidence in, rows out."""

from dataclasses import dataclass, replace

from harness.dtypes import dtype_name, number_format
from harness.measure.measurement import Errors, Threshold
from harness.measure.places import describe_place
from harness.reference.noise import weighted_eps
from harness.results.causes import Cause
from harness.results.records import SEVERITY, Row, Status, TierResult
from harness.verdict.bound import ELEMENT_BOUND, WHOLE_BOUND, Scores, weight
from harness.verdict.comparison import GROSS, TensorComparison
from harness.verdict.criteria import AUTO, Against, Criteria, Limit
from harness.verdict.diagnosis import describe_worst, diagnose
from harness.verdict.tiers import check_tier, describe_breach, fraction_holds

ALL_CANCELLATION = 4.0  # a true result within this many units of its own noise
MOST_EXCESS_IN_CANCELLATION = 64.0
FEW_SAMPLES = 32
FEWEST_FOR_BULK = 256
LEAST_BULK_ERROR = 0.01


@dataclass(frozen=True)
class Verdict:
    status: Status = "pass"
    cause: Cause = Cause.NONE
    reason: str = ""


def judge(comparison: TensorComparison, criteria: Criteria) -> list[Row]:
    measured = comparison.measurement
    errors: dict[Against, Errors] = {"eager": measured.eager} if measured.eager else {}
    errors["host"] = measured.float64
    tiers = {
        reference: [
            _check(limit, criteria, comparison, errors[reference]) for limit in criteria.against(reference)
        ]
        for reference in errors
    }
    safety = _safety(comparison, criteria) if comparison.got.is_floating_point() else None
    verdicts = {
        reference: _verdict(comparison, criteria, reference, tiers[reference], safety) for reference in errors
    }
    for unjudged, judged in (("eager", "host"), ("host", "eager")):
        # A row with no tier of its own must not read as a pass beside a failure of the same size.
        if len(errors) == 2 and not tiers[unjudged] and verdicts[unjudged].status == "pass":  # type: ignore[index]
            shares_error = errors[unjudged].squared_error >= errors[judged].squared_error / 4  # type: ignore[index]
            if shares_error and verdicts[judged].status in ("fail", "error"):  # type: ignore[index]
                verdicts[unjudged] = verdicts[judged]  # type: ignore[index]
    return [
        Row(
            status=verdict.status,
            tensor=comparison.name,
            against=reference,
            reason=verdict.reason and f"{comparison.name}: {verdict.reason}",
            cause=verdict.cause,
            tensor_dtype=dtype_name(comparison.got.dtype),
            oracle=comparison.noise.references.oracle if reference == "host" else "",
            stats=errors[reference].stats,
            eager_stats=measured.eager_own.stats if reference == "host" and measured.eager_own else None,
            tiers=tiers[reference],
        )
        for reference, verdict in verdicts.items()
    ]


def _check(limit: Limit, criteria: Criteria, comparison: TensorComparison, errors: Errors) -> TierResult:
    if limit.kind != "auto":
        return check_tier(limit, criteria, errors, comparison.measurement.eager_own)
    scores, unit = comparison.bound_scores(), weight(comparison.got.dtype)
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
    if safety and safety.status == "fail":
        return safety
    verdicts = [safety] if safety else []
    for limit, tier in zip(criteria.against(reference), tiers, strict=True):
        if tier.holds:
            verdicts += filter(None, [_cluster(comparison, limit, tier, reference)])
        elif not (safety and safety.cause == Cause.OVERFLOW and _only_nonfinite_miss(comparison, tier)):
            verdicts.append(_breach(comparison, criteria, limit, tier, reference))
    if reference == "host" and comparison.got.is_floating_point():
        if AUTO in criteria.limits and not any(verdict.status == "fail" for verdict in verdicts):
            verdicts += filter(None, [_beside_fill(comparison, criteria) or _drowned(comparison, criteria)])
        verdicts += _cautions(comparison, criteria)
    return max(verdicts, key=lambda verdict: SEVERITY[verdict.status], default=Verdict())


def _safety(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """What fails whatever the tiers allow."""
    measured = comparison.measurement
    errors, elements = measured.float64, measured.float64.stats.elements
    if errors.unexpected_nonfinite or errors.missing_nonfinite:
        place = describe_place(comparison.nonfinite())
        where = (f", {place}" if place else "") + describe_worst(errors.stats)
        if errors.missing_nonfinite:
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
        if comparison.nonfinite_is_excused(max(known, default=0.0)):
            return Verdict("warn", Cause.OVERFLOW, f"{reason}; eager overflows there too, or nearly does")
        return Verdict("fail", Cause.NON_FINITE, reason)
    if (
        not measured.any_nonzero
        and measured.reference_any_nonzero
        and comparison.scores().signal > ALL_CANCELLATION
    ):
        as_eager = criteria.is_probe and comparison.eager is not None and not comparison.eager.double().any()
        if not as_eager and not criteria.excess_allowed > 1:
            return Verdict(
                "fail",
                Cause.ALL_ZERO,
                f"the result is all zeros, and the reference is not{describe_worst(errors.stats)}",
            )
    if elements and not errors.finite:
        return Verdict("warn", Cause.NOTHING_FINITE, "no element is finite, so no value was compared")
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
    size = tier.measured if limit.kind == "exact" else measured.float64.stats.rel_rms
    if criteria.excess_allowed and size <= criteria.excess_allowed:
        return Verdict(
            "pass", Cause.SATURATED, "past the bound, but finite and close enough for inputs this extreme"
        )
    if limit.kind == "exact":
        return _inexact_integers(comparison, tier)
    if limit.kind == "auto":
        return _past_the_bound(comparison, criteria)
    errors = measured.eager if reference == "eager" else measured.float64
    assert errors is not None
    reason = describe_breach(tier, errors.stats.elements)
    if criteria.is_probe and errors.stats.elements < FEW_SAMPLES:
        return Verdict("warn", Cause.TOLERANCE, f"{reason}, over too few elements to tell")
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
    if not wrong.any():
        return Verdict(
            "pass", Cause.TIE, f"{tier.mismatches} elements differ, all at ties that rounding flips"
        )
    stats = comparison.measurement.float64.stats
    if comparison.eager is not None and not (wrong & (comparison.got != comparison.eager)).any():
        return Verdict(
            "warn",
            Cause.AS_EAGER,
            f"{tier.mismatches} elements differ from float64, where eager gives the same as the kernel",
        )
    reason, unexplained = describe_breach(tier, stats.elements), int(wrong.count_nonzero())
    if unexplained < (tier.mismatches or 0):
        reason += f"; ties explain all but {unexplained}"
    return Verdict("fail", Cause.TOLERANCE, reason + diagnose(comparison, wrong, stats))


def _past_the_bound(comparison: TensorComparison, criteria: Criteria) -> Verdict:
    scores = comparison.scores()
    reason = _describe_scores(scores, weight(comparison.got.dtype))
    if scores.signal <= ALL_CANCELLATION and scores.excess <= MOST_EXCESS_IN_CANCELLATION:
        return Verdict("warn", Cause.CANCELLATION, f"{reason}, but the true result is all cancellation")
    if comparison.eager is not None:
        eager = comparison.scores(of_eager=True)
        whole_is_near = scores.whole <= max(2 * eager.whole, scores.whole_bound)
        if whole_is_near and (scores.element or 0) <= max(2 * (eager.element or 0), ELEMENT_BOUND):
            return _blame_reference(comparison, criteria) or Verdict(
                "warn", Cause.AS_EAGER, f"{reason}, but within twice eager's error{_suspects(comparison)}"
            )
    # Over a few elements eager's own error is a matter of luck, so its expected error stands in.
    if (
        scores.samples < FEW_SAMPLES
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
    reason += diagnose(comparison, comparison.beyond_noise(), stats)
    # An error this small may be the reference's own, if it holds something that cannot be widened.
    return Verdict("fail", Cause.BOUND, reason + (_suspects(comparison) if stats.rel_rms < 1e-3 else ""))


def _beside_fill(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """One rounding of a mask's -1e9 outweighs any error in the elements that it keeps."""
    if (
        criteria.excess_allowed
        or comparison.format.is_storage_only
        or (rest := comparison.without_fill()) is None
    ):
        return None
    if rest.bound_scores().holds:
        return None
    verdict = _past_the_bound(rest, criteria)
    return replace(verdict, reason=f"with the far larger values left out, {verdict.reason}")


def _drowned(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """In a cross-entropy gradient, one rounding of the target's entry outweighs all the other entries."""
    errors = comparison.measurement.float64
    if (
        criteria.is_probe  # the probes try small sizes, where nothing drowns
        or not comparison.format.is_half
        or errors.finite < FEWEST_FOR_BULK
        or not comparison.measurement.far_max_abs
        or (share := comparison.summed_error()) < LEAST_BULK_ERROR
        or (score := comparison.bulk_score()) <= WHOLE_BOUND
        or comparison.scores().signal <= ALL_CANCELLATION
        or (comparison.eager is not None and score <= 2 * comparison.bulk_score(of_eager=True))
    ):
        return None
    reason = (
        f"many small elements are wrong: the errors add up to {100 * share:.2g}% of the values, and to "
        f"{score:.3g} times the rounding noise (bound {WHOLE_BOUND:g})"
    )
    wrong = comparison.mismatching(comparison.float64, Threshold(0, share / 2))
    place = describe_place(wrong)
    return Verdict("fail", Cause.BOUND, reason + (f"; wrong {place}" if place else ""))


def _describe_scores(scores: Scores, unit: int) -> str:
    if scores.whole > scores.whole_bound:
        subject, score, bound = "the error", scores.whole, scores.whole_bound
    else:
        subject, score, bound = "one element's error", scores.element or 0, ELEMENT_BOUND
    return f"{subject} is {score * unit:.3g} times the rounding noise (bound {bound * unit:.4g})"


def _blame_reference(comparison: TensorComparison, criteria: Criteria) -> Verdict | None:
    """When eager and float64 differ by far more than rounding, they compute different things."""
    measured = comparison.measurement
    own = measured.eager_own
    if (
        not (own and measured.eager and comparison.got.is_floating_point())
        or own.squared_error < measured.float64.squared_error / 4
    ):
        return None
    if (
        comparison.scores("narrow-steps", of_eager=True).excess < 8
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
        reason = (
            "these tiers would accept all zeros; add `auto: true` or `max_rel_rms`, or see `harness audit`"
        )
        cautions.append(Verdict("warn", Cause.LOOSE_TIERS, reason))
    if not criteria.is_probe and AUTO in criteria.limits and (error := _hidden_by_noise(comparison)):
        reason = (
            f"off by {100 * error:.2g}%, far more than eager, but the reference is so sensitive to rounding "
            "here that the bound allows it. If it compares an input with a threshold, mark that `exact: true`"
        )
        cautions.append(Verdict("warn", Cause.TOO_SENSITIVE, reason))
    return cautions


def _hidden_by_noise(comparison: TensorComparison) -> float:
    """A large relative error that passes only because the reruns vary even more; otherwise zero."""
    large = max(0.02, 8 * weighted_eps(comparison.point_dtype))
    if (
        comparison.eager is None
        or comparison.format.is_storage_only
        or comparison.measurement.float64.stats.rel_rms < large
    ):
        return 0.0
    scores = comparison.scores()
    is_hidden = scores.holds and scores.whole > max(
        large * scores.signal, 32 * comparison.scores(of_eager=True).whole
    )
    # Where the true result is next to nothing, any error is a large share of it.
    is_resolved = (
        comparison.measurement.eager_own is not None
        and comparison.measurement.eager_own.stats.rel_rms < large
    )
    return (
        comparison.measurement.float64.stats.rel_rms if is_hidden and is_resolved and scores.signal else 0.0
    )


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
