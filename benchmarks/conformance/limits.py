"""The ways in which a stand-in is known to differ. docs/without-a-gpu.md lists each, by this name.

Each is held to the programs and lanes that it explains, so that another fault does not hide behind it.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.conformance.comparing import Pair
from benchmarks.conformance.programs import Outcome, Program, Refusal
from benchmarks.conformance.records import TRITON_RELEASE
from harness.dtypes import FLOATS

_UNEVEN_FLUSHERS = (
    "cbrt|rcbrt|rhypot|rnorm3d|pow|fast_powf|erfcinv|normcdfinv|tgamma|logb|nextafter|ldexp|scalbn|fdim"
)


def _is(program: Program, pattern: str) -> bool:
    return bool(re.search(pattern, str(program)))


def _in_any_operand(program: Program, holds: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.any([holds(values) for values in program.floats()], axis=0)


def _uneven_flushing(pair: Pair) -> Any:
    if not _is(pair.program, rf"libdevice\.({_UNEVEN_FLUSHERS})\("):
        return False
    least = 2.0 ** FLOATS[pair.gpu.dtype].min_exponent

    def is_subnormal(values: np.ndarray) -> np.ndarray:
        return (values != 0) & (abs(values) < least)

    return _in_any_operand(pair.program, is_subnormal) | is_subnormal(pair.real) | is_subnormal(pair.ours)


def _last_digits(pair: Pair) -> Any:
    applies = pair.gpu.dtype == "float64" and _is(pair.program, r"\b(cbrt|tanh|erfcx|normcdf)\(")
    return applies and np.isclose(pair.real, pair.ours, rtol=1e-13, atol=0)


def _cast_out_of_range(pair: Pair) -> Any:
    if pair.program.operands[0].dtype not in ("float32", "float64"):
        return False
    if not _is(pair.program, r"CUDA: (static_cast<(u|long)[\w ]+>|l?l(rint|round)f?)\(x\) "):
        return False
    (x,), limits = pair.program.floats(), np.iinfo(pair.real.dtype)
    return ~((x >= limits.min) & (x < max(limits.max, 2**31)))


def _least_int16(pair: Pair) -> Any:
    if not _is(pair.program, r"Triton: .*(tl\.abs\(|\(-).*\bint16"):
        return False
    return _in_any_operand(pair.program, lambda values: values == -(2**15))


def _long_shift(pair: Pair) -> Any:
    return _is(pair.program, r"CUDA: x (<<|>>) y ") and abs(pair.program.floats()[1]) > 224


def _nan_in_a_clamp(pair: Pair) -> Any:
    return _is(pair.program, r"tl\.clamp\(x, -") and _in_any_operand(pair.program, np.isnan)


def _unordered_in_std_max(pair: Pair) -> Any:
    if not _is(pair.program, r"std::(min|max)\(x"):
        return False
    x, y = pair.program.floats()
    return ~((x < y) | (x > y))


def _nan_among_candidates(pair: Pair) -> Any:
    return _is(pair.program, r"tl\.arg(max|min)") and np.isnan(pair.program.floats()).any()


def _fp8_accumulation(pair: Pair) -> Any:
    if not _is(pair.program, r"tile\(xs, 64.*moderate float8"):
        return False
    return abs(pair.real - pair.ours) <= 2**-11 * abs(pair.real).max()


def _e5m2_not_finite(pair: Pair) -> Any:
    return _is(pair.program, r"x\.to\(tl\.bfloat16\) \[float8_e5m2") and ~np.isfinite(pair.ours)


_OF_LANES: dict[str, Callable[[Pair], Any]] = {
    "fp8 products": _fp8_accumulation,
    "Subnormals in libdevice": _uneven_flushing,
    "Last digits in float64": _last_digits,
    "Casts out of range": _cast_out_of_range,
    "NaN in a clamp": _nan_in_a_clamp,
    "NaN in `std::max`": _unordered_in_std_max,
    "Long shifts": _long_shift,
    "NaN in `tl.argmax`": _nan_among_candidates,
    "Histograms": lambda pair: TRITON_RELEASE == "3.6" and _is(pair.program, r"tl\.histogram.*count"),
    "e5m2 to bfloat16": _e5m2_not_finite,
    "The least int16": _least_int16,
}
GATHERING, SCALED_PRODUCTS = "Gathering from outside", "`tl.dot_scaled`"
NAMES = (*_OF_LANES, GATHERING, SCALED_PRODUCTS)


def of_lanes(pair: Pair, differing: np.ndarray) -> str | None:
    """Returns the limit that explains every differing lane."""
    return next((name for name, explained in _OF_LANES.items() if np.all(explained(pair) | ~differing)), None)


def of_refusal(program: Program, gpu: Outcome) -> str | None:
    """Returns the limit that explains why one side gave no answer."""
    if isinstance(gpu, Refusal):
        return GATHERING if _is(program, r"tl\.gather\(x, i [+-] 1") else None
    return SCALED_PRODUCTS if TRITON_RELEASE in ("3.6", "3.7") and _is(program, "dot_scaled") else None
