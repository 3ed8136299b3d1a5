"""Says what a failing tensor's errors look like, and only what the evidence supports."""

from collections.abc import Callable

import torch

from harness.dtypes import FLOATS, dtype_name, number_format
from harness.measure.places import EVERYWHERE, describe_place
from harness.results.advice import Advice
from harness.results.records import Stats
from harness.verdict.comparison import Measured, TensorComparison
from harness.verdict.constants import (
    FEWEST_FOR_A_FIT,
    SPREAD_OF_A_CONSTANT,
    UNEXPLAINED_SHARE,
)

_IEEE_ADVICE = f"Ask for IEEE precision in the kernel{Advice.TF32}"


def diagnose(comparison: Measured, wrong: torch.Tensor, stats: Stats, among_small: bool = False) -> str:
    """Returns the clauses that follow a failure: where, what it looks like, and the worst element."""
    place = describe_place(wrong.any(-1) if comparison.returned_as.part else wrong)
    clauses = [f"wrong {place}"] if place else []
    if among_small:  # the tensor's largest errors, and any fit to all of it, are those of sound elements
        got, truth = comparison.sample(wrong)
        clauses += filter(
            None, ["those elements are zero" if len(got) and not got.any() else _constant(got, truth)]
        )
        clauses += [f"one is {got[0]:.7g}, expected {truth[0]:.7g}"] if len(got) else []
        return "".join(f"; {clause}" for clause in clauses)
    if comparison.format.is_float:
        clauses += filter(None, [_likeness(comparison, wrong, is_local=place not in ("", EVERYWHERE))])
    return "".join(f"; {clause}" for clause in clauses) + describe_worst(stats)


def describe_worst(stats: Stats) -> str:
    if not stats.worst:
        return ""
    worst = stats.worst[0]
    return f"; worst at {worst.index}: {worst.got:.7g}, expected {worst.expected:.7g}"


def _likeness(comparison: Measured, wrong: torch.Tensor, is_local: bool) -> str:
    got, float64 = comparison.sample(wrong)
    if len(got) and not got.any():
        return "those elements are zero"
    if not (got.isfinite().all() and float64.isfinite().all()):
        return ""
    whole = [tensor.nan_to_num(0, 0, 0) for tensor in comparison.sample()]
    if comparison.returned_as.part and _explains(
        whole[0] - whole[1] * got.new_tensor([1, -1]), whole[0] - whole[1]
    ):
        return "it is the complex conjugate"
    patterns: list[Callable[[], str]] = [
        lambda: _constant(*whole) or (_constant(got, float64) if is_local else ""),
        lambda: _factor_per_row(*whole),
    ]
    if isinstance(real := comparison, TensorComparison):  # only that was ever rounded
        patterns[1:1] = [lambda: _narrower_dtype(real, *whole), lambda: _truncated(real)]
        patterns.insert(0, lambda: _seen_narrowing(real, *whole))
        if not real.has_wrong_maths:
            patterns += [lambda: _narrow_arithmetic(real, *whole), lambda: _narrow_step(real)]
    return next(filter(None, (pattern() for pattern in patterns)), "")


def _explains(left_over: torch.Tensor, error: torch.Tensor) -> bool:
    return bool(left_over.norm() < UNEXPLAINED_SHARE * error.norm())


def _constant(got: torch.Tensor, float64: torch.Tensor) -> str:
    if int(float64.count_nonzero()) < FEWEST_FOR_A_FIT or not float64.std() > 0.01 * float64.abs().mean():
        return ""
    factor = ((got * float64).sum() / float64.square().sum()).item()
    left_over, error = got - factor * float64, got - float64
    if _explains(left_over, error) and left_over.norm() < SPREAD_OF_A_CONSTANT * got.norm():
        digits = (
            f"{factor:.4g}"
            if abs(factor - 1) > 0.01
            else f"1 {'+' if factor > 1 else '-'} {abs(factor - 1):.2g}"
        )
        return f"off by a constant factor of {digits}"
    if _explains(error - error.mean(), error) and _explains(error - error.mean(), float64 - float64.mean()):
        return f"off by a constant offset of {error.mean().item():.4g}"
    return ""


def _factor_per_row(got: torch.Tensor, float64: torch.Tensor) -> str:
    if len(float64) < 2 or int(float64.count_nonzero()) < FEWEST_FOR_A_FIT * len(float64):
        return ""
    # Fitted on the small elements too, or a row with one dominant element would fit any error.
    weights = 1 / (float64.abs() + float64.abs().median(-1, keepdim=True).values).clamp(min=1e-300)
    got, float64 = got * weights, float64 * weights
    factors = ((got * float64).sum(-1, keepdim=True) / float64.square().sum(-1, keepdim=True)).nan_to_num(1)
    left_over = got - factors * float64
    if _explains(left_over, got - float64) and left_over.norm() < SPREAD_OF_A_CONSTANT * got.norm():
        return "each row is off by a factor of its own, as a wrong normaliser would make it"
    return ""


def _seen_narrowing(comparison: TensorComparison, got: torch.Tensor, float64: torch.Tensor) -> str:
    """Names the narrow format that a float32 kernel was seen to use, if it is right without the rounding."""
    kernel, truth = comparison.kernel, comparison.float64
    if not kernel or comparison.point_dtype != "float32" or comparison.noise.declared:
        return ""
    seen = [name for name in ("bfloat16", "float16", "tf32") if name in kernel.computed_in]
    if not seen or not _explains(kernel.exact(comparison.name) - truth, comparison.got.double() - truth):
        return ""
    if seen[0] == "tf32":
        return f"it computes TF32 products, as `tl.dot` does by default. {_IEEE_ADVICE}"
    return _narrower_dtype(comparison, got, float64) or f"it computes in {seen[0]}, where float32 was asked"


def _narrower_dtype(comparison: TensorComparison, got: torch.Tensor, float64: torch.Tensor) -> str:
    if len(got.unique()) < FEWEST_FOR_A_FIT:
        return ""
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        is_narrower = FLOATS[dtype_name(dtype)].eps > FLOATS[dtype_name(comparison.got.dtype)].eps
        if (
            is_narrower
            and torch.equal(got.to(dtype).double(), got)
            and comparison.measurement.float64.stats.rel_rms < 0.05
        ):
            return f"every value is a {dtype_name(dtype)} number, so the result passed through that dtype"
    return ""


def _truncated(comparison: TensorComparison) -> str:
    if not comparison.looks_truncated():
        return ""
    if comparison.measurement.float64.stats.max_ulp > 2:
        return "it looks truncated towards zero, or scaled by a factor just below 1"
    return "it looks truncated towards zero, not rounded"


def _narrow_step(comparison: TensorComparison) -> str:
    """Names a 16-bit step behind a float32 result, such as a loss or a log-sum-exp, if that fits."""
    if not comparison.format.is_wide or not number_format(comparison.point_dtype).is_half:
        return ""
    scores = comparison.scores("narrow-steps")
    if comparison.scores().holds or not 0.05 < scores.whole <= 1 or not scores.holds:
        return ""
    return (
        f"errors of this size fit a step rounded to {comparison.point_dtype}, or a slightly wrong formula"
        + Advice.NARROW_STEP
    )


def _narrow_arithmetic(comparison: TensorComparison, got: torch.Tensor, float64: torch.Tensor) -> str:
    """Names a cause only if imitating it gives errors of about the size seen, spread as widely."""
    error = (got - float64).abs()
    if (
        comparison.measurement.float64.stats.rel_rms > 0.25
        or error.numel() < FEWEST_FOR_A_FIT
        or comparison.scores().holds
    ):
        return ""

    def fits(arithmetic: str, least: float) -> bool:
        scores = comparison.scores(arithmetic)  # type: ignore[arg-type]
        return scores.holds and scores.whole > least and (scores.element or 0) < 16 * max(scores.whole, 1)

    noise = comparison.noise
    if (
        comparison.point_dtype == "float32"
        and noise.has_products
        and noise.declared is None
        and fits("tf32", 0.2)
    ):
        return f"errors of this size fit TF32 products. {_IEEE_ADVICE}"
    if not noise.has_sums or noise.declared in ("float16", "bfloat16"):
        return ""
    # Size alone cannot tell these from a wrong count or mask.
    if number_format(comparison.point_dtype).is_half and fits("narrow-sums", 0.1):
        return "errors of this size fit 16-bit accumulation, another narrow step, or a slightly wrong formula"
    if comparison.point_dtype == "float32" and fits("float16", 0.1):
        return "errors of this size fit a slightly wrong formula, 16-bit accumulation or another narrow step"
    return ""
