"""Declared tiers, as pure functions of the measured errors."""

import math

from harness.measure.measurement import Errors
from harness.results.records import TierResult
from harness.verdict.criteria import Criteria, Limit


def fraction_holds(mismatches: int, elements: int, max_mismatch: float) -> bool:
    """Strictly below the limit, as in bitsandbytes."""
    # Rounded, or 100 * 0.07 would be just above 7 and let a seventh mismatch through.
    return mismatches == 0 or mismatches < round(elements * max_mismatch, 6)


def check_tier(
    limit: Limit, criteria: Criteria, errors: Errors, eager_own: Errors | None = None
) -> TierResult:
    stats = errors.stats
    if limit.kind == "max_rel_rms":
        holds = stats.rel_rms <= limit.most
        return TierResult(kind=limit.kind, measured=stats.rel_rms, limit=limit.most, holds=holds)
    if limit.kind == "eager_factor":
        assert eager_own is not None
        eager = eager_own.stats.max_abs
        factor = stats.max_abs / eager if eager else math.inf if stats.max_abs else 0.0
        # Eager can be exact by luck, and nothing beats a correctly rounded result.
        holds = factor <= limit.most or stats.max_ulp <= 0.5
        return TierResult(kind=limit.kind, measured=factor, limit=limit.most, holds=holds)
    threshold = limit.threshold
    mismatches = errors.mismatches[criteria.thresholds.index(threshold)] if threshold else errors.differing
    return TierResult(
        kind=limit.kind,
        measured=mismatches / max(stats.elements, 1),
        limit=limit.most,
        holds=fraction_holds(mismatches, stats.elements, limit.most),
        mismatches=mismatches,
        **(vars(threshold) if threshold else {}),
    )


def describe_breach(tier: TierResult, elements: int) -> str:
    if tier.kind == "max_rel_rms":
        return f"relative RMS error is {tier.measured:.3g}, above max_rel_rms {tier.limit:.3g}"
    if tier.kind == "eager_factor":
        return f"the largest error is {tier.measured:.3g} times eager's, above eager_factor {tier.limit:g}"
    count = f"{tier.mismatches} of {elements} elements ({100 * tier.measured:.3g}%)"
    if tier.kind == "exact":
        return f"{count} differ, and must be equal"
    allowed = f"fewer than {100 * tier.limit:g}% may" if tier.limit else "none may"
    return f"{count} miss atol {tier.atol:g}, rtol {tier.rtol:g}; {allowed}"
