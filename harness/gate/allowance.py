"""How much a tensor's error may grow and still read as unchanged."""

import math

from harness.dtypes import INEXACT
from harness.results.records import Row

RATIO = 2.0
RATIO_OF_A_FAILURE = 4.0
RATIO_UNDER_EXTREME_VALUES = 32.0  # of a failure; a sound tensor's error is not followed there
MOST_REPEATABLE_SPREAD = 12.0

# Rounding floors, in units of the dtype's eps. Correct rounding alone gives 0.14 to 0.29, and a narrow
# result has little else in it. A float32 result also shows the order of its sums, which varies by machine.
_NARROW_FLOOR = 0.35
_WIDE_FLOOR = 2.0
_INTEGER_FLOOR = 2.0**-8  # about one step in 2% of an int8 tensor's elements
_LAST_STEPS = 1.5  # eps that luck in the last roundings may add


def allowed_error(before: float, row: Row, repeatable: bool, ratio: float = RATIO) -> float:
    """Returns the largest RMS error that reads as unchanged. RMS, as a largest error can double by luck."""
    floor = _floor(row)
    elements = max(row.stats.elements if row.stats else 1, 1)
    # The RMS of a few elements is itself noisy, and a kernel with atomics draws it afresh in every run.
    spread = (
        min(16 / elements, MOST_REPEATABLE_SPREAD)
        if repeatable
        else 0.25 + max(16 / elements, 1024 / elements**2)
    )
    return max(ratio * before, floor) + min(spread * max(before, floor), _luck(row, repeatable))


def allowed_nonfinite(before: int, row: Row, is_steady: bool) -> int:
    """Returns the most NaNs and infinities that read as unchanged. A near overflow may fall either way."""
    elements = row.stats.elements if row.stats else 0
    return before + (before // 10 if is_steady else before // 2 + elements // 100)


def _luck(row: Row, repeatable: bool) -> float:
    """Returns the most that rounding can add to the error, where the run measured the tensor's noise."""
    number_format = INEXACT.get(row.tensor_dtype)
    if row.noise is None or number_format is None:
        return math.inf
    # The noise of a float32 result already counts each step 16-fold.
    deviations = 6 if not repeatable else 2 if number_format.is_wide else 4
    return deviations * row.noise + _LAST_STEPS * number_format.eps


def _floor(row: Row) -> float:
    if number_format := INEXACT.get(row.tensor_dtype or "float32"):
        return number_format.eps * (_WIDE_FLOOR if number_format.bits >= 32 else _NARROW_FLOOR)
    # Sound integers with no tolerance differ only at ties, which may fall either way.
    has_tolerance = any(tier.kind not in ("exact", "auto") for tier in row.tiers)
    return _INTEGER_FLOOR if has_tolerance or row.status not in ("pass", "warn") else math.inf
