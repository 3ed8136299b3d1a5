"""How far a tensor's relative RMS error may move before it counts as a change.

RMS, because a largest error is one sample and doubles by luck.
"""

import math

from harness.dtypes import FLOATS
from harness.results.records import Row

RATIO = 2.0

# Rounding floors, in units of the dtype's eps. Correct rounding alone gives 0.14 to 0.29, and a narrow
# result has little else in it. A float32 result also shows the order of its sums, which varies by machine.
_NARROW_FLOOR = 0.35
_WIDE_FLOOR = 2.0
_INTEGER_FLOOR = 2.0**-8  # about one step in 2% of an int8 tensor's elements


def allowed_error(before: float, row: Row, repeatable: bool) -> float:
    """The largest error that still reads as unchanged for this row's tensor."""
    floor = _floor(row)
    elements = max(row.stats.elements if row.stats else 1, 1)
    # The RMS of a few elements is itself noisy, and a kernel with atomics draws it afresh in every run.
    spread = 16 / elements if repeatable else 0.25 + max(16 / elements, 1024 / elements**2)
    return max(RATIO * before, floor) + spread * max(before, floor)


def _floor(row: Row) -> float:
    if number_format := FLOATS.get(row.tensor_dtype or "float32"):
        return number_format.eps * (_WIDE_FLOOR if number_format.bits >= 32 else _NARROW_FLOOR)
    # Integers with no tolerance differ only at ties, which may fall either way.
    return _INTEGER_FLOOR if any(tier.kind not in ("exact", "auto") for tier in row.tiers) else math.inf
