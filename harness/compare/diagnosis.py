"""Says what a failing tensor's errors look like, and only what the evidence supports."""

from collections.abc import Callable

import torch

from harness.compare.evidence import Evidence
from harness.compare.places import describe_place
from harness.dtypes import FLOATS, dtype_name
from harness.results.records import Stats

FEWEST_FOR_A_FIT = 8
UNEXPLAINED_SHARE = 0.25  # of the error's RMS, that a fitted pattern may leave over
SPREAD_OF_A_CONSTANT = 1 / 16  # a factor that varies by more than this share of itself is not one


def diagnose(evidence: Evidence, wrong: torch.Tensor, stats: Stats) -> str:
    """The clauses that follow a failure: where, what it looks like, and the worst element."""
    place = describe_place(wrong)
    clauses = [f"wrong {place}"] if place else []
    if evidence.got.is_floating_point():
        clauses += filter(None, [_likeness(evidence, wrong, is_local=place.startswith("in "))])
    return "".join(f"; {clause}" for clause in clauses) + describe_worst(stats)


def describe_worst(stats: Stats) -> str:
    if not stats.worst:
        return ""
    worst = stats.worst[0]
    return f"; worst at {worst.index}: {worst.got:.7g}, expected {worst.expected:.7g}"


def _likeness(evidence: Evidence, wrong: torch.Tensor, is_local: bool) -> str:
    got, host = evidence.sample(wrong)
    if len(got) and not got.any():
        return "those elements are zero"
    if not (got.isfinite().all() and host.isfinite().all()):
        return ""
    whole = [tensor.nan_to_num(0, 0, 0) for tensor in evidence.sample()]
    patterns: list[Callable[[], str]] = [
        lambda: _constant(*whole) or (_constant(got, host) if is_local else ""),
        lambda: _narrower_dtype(evidence, *whole),
        lambda: _truncated(evidence),
        lambda: _factor_per_row(*whole),
        lambda: _narrow_arithmetic(evidence, *whole),
        lambda: _narrow_step(evidence),
    ]
    return next(filter(None, (pattern() for pattern in patterns)), "")


def _explains(left_over: torch.Tensor, error: torch.Tensor) -> bool:
    return bool(left_over.norm() < UNEXPLAINED_SHARE * error.norm())


def _constant(got: torch.Tensor, host: torch.Tensor) -> str:
    if int(host.count_nonzero()) < FEWEST_FOR_A_FIT or not host.std() > 0.01 * host.abs().mean():
        return ""
    factor = ((got * host).sum() / host.square().sum()).item()
    left_over, error = got - factor * host, got - host
    if _explains(left_over, error) and left_over.norm() < SPREAD_OF_A_CONSTANT * got.norm():
        digits = (
            f"{factor:.4g}"
            if abs(factor - 1) > 0.01
            else f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}"
        )
        return f"off by a constant factor of {digits}"
    if _explains(error - error.mean(), error) and _explains(error - error.mean(), host - host.mean()):
        return f"off by a constant offset of {error.mean().item():.4g}"
    return ""


def _factor_per_row(got: torch.Tensor, host: torch.Tensor) -> str:
    if len(host) < 2 or int(host.count_nonzero()) < FEWEST_FOR_A_FIT * len(host):
        return ""
    # Fitted on the small elements too, or a row with one dominant element would fit any error.
    weights = 1 / (host.abs() + host.abs().median(-1, keepdim=True).values).clamp(min=1e-300)
    got, host = got * weights, host * weights
    factors = ((got * host).sum(-1, keepdim=True) / host.square().sum(-1, keepdim=True)).nan_to_num(1)
    left_over = got - factors * host
    if _explains(left_over, got - host) and left_over.norm() < SPREAD_OF_A_CONSTANT * got.norm():
        return "each row is off by a factor of its own, as a wrong normaliser would make it"
    return ""


def _narrower_dtype(evidence: Evidence, got: torch.Tensor, host: torch.Tensor) -> str:
    if len(got.unique()) < FEWEST_FOR_A_FIT:
        return ""
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        is_narrower = FLOATS[dtype_name(dtype)].eps > FLOATS[dtype_name(evidence.got.dtype)].eps
        if (
            is_narrower
            and torch.equal(got.to(dtype).double(), got)
            and evidence.measurement.host.stats.rel_rms < 0.05
        ):
            return f"every value is a {dtype_name(dtype)} number, so the result passed through that dtype"
    return ""


def _truncated(evidence: Evidence) -> str:
    if not evidence.looks_truncated():
        return ""
    if evidence.measurement.host.stats.max_ulp > 2:
        return "it looks truncated towards zero, or scaled by a factor just below 1"
    return "it looks truncated towards zero, not rounded"


def _narrow_step(evidence: Evidence) -> str:
    """For a float32 result of 16-bit inputs, such as a loss or a log-sum-exp."""
    if evidence.got.itemsize <= 2 or evidence.point_dtype not in ("float16", "bfloat16"):
        return ""
    scores = evidence.scores("narrow-steps")
    if evidence.scores().holds or not 0.05 < scores.whole <= 1 or not scores.holds:
        return ""
    return (
        f"errors of this size fit a step rounded to {evidence.point_dtype}, or a slightly wrong formula. "
        "If that rounding is meant, give this tensor a `max_rel_rms`"
    )


def _narrow_arithmetic(evidence: Evidence, got: torch.Tensor, host: torch.Tensor) -> str:
    """Names a cause only if imitating it gives errors of about the size seen, spread as widely."""
    error = (got - host).abs()
    if (
        evidence.measurement.host.stats.rel_rms > 0.25
        or error.numel() < FEWEST_FOR_A_FIT
        or evidence.scores().holds
    ):
        return ""

    def fits(arithmetic: str, least: float) -> bool:
        scores = evidence.scores(arithmetic)  # type: ignore[arg-type]
        return scores.holds and scores.whole > least and (scores.element or 0) < 16 * max(scores.whole, 1)

    noise = evidence.noise
    if (
        evidence.point_dtype == "float32"
        and noise.has_products
        and noise.declared is None
        and fits("tf32", 0.2)
    ):
        return (
            "errors of this size fit TF32 products. Ask for IEEE precision in the kernel, "
            "or declare `arithmetic: tf32`"
        )
    if not noise.has_sums or noise.declared == "float16":
        return ""
    # Size alone cannot tell these from a wrong count or mask.
    if evidence.point_dtype in ("float16", "bfloat16") and fits("narrow-sums", 0.1):
        return "errors of this size fit 16-bit accumulation, another narrow step, or a slightly wrong formula"
    if evidence.point_dtype == "float32" and fits("float16", 0.1):
        return "errors of this size fit a slightly wrong formula, 16-bit accumulation or another narrow step"
    return ""
