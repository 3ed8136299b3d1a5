"""What a dtype can represent, as the statistics need it."""

import math
from functools import cache
from typing import NamedTuple

import torch

from harness.dtypes import DTYPES, FLOATS, dtype_name
from harness.errors import UsageError

EXPONENT_MASK = 0x7FF << 52
# The others are measured as the real numbers that they stand for.
MEASURED = [name for name, number in DTYPES.items() if not (number.part or number.is_coded)]


class Format(NamedTuple):
    # ulp(x) is eps times the power of two at or below |x|, kept between these two binades.
    eps: float
    lowest_binade: float
    highest_binade: float
    overflow: float  # the smallest magnitude that rounds beyond the range
    saturated: float  # what a saturating cast gives there; infinite for a dtype that has no such cast
    overflows_to_nan: bool

    @property
    def underflow(self) -> float:
        """The largest magnitude that rounds to zero."""
        return self.lowest_binade * self.eps / 2


@cache
def format_of(dtype: torch.dtype) -> Format:
    name = dtype_name(dtype)
    if name not in MEASURED:
        raise UsageError(f"cannot compare a tensor of dtype {name}; the dtypes are {', '.join(MEASURED)}")
    if name not in FLOATS:
        return Format(1.0, 1.0, 1.0, math.inf, math.inf, False)
    spec = FLOATS[name]
    midpoint = spec.largest + math.ldexp(spec.eps, math.frexp(spec.largest)[1] - 2)
    # Only float8_e4m3fn ends on an even mantissa, so only there does the tie round back into range.
    ends_even = math.frexp(spec.largest)[0] * 2 / spec.eps % 2 == 0
    return Format(
        eps=spec.eps,
        lowest_binade=2.0**spec.min_exponent,
        highest_binade=2.0**1023,
        overflow=math.nextafter(midpoint, math.inf) if ends_even else midpoint,
        saturated=spec.largest if spec.is_storage_only else math.inf,
        overflows_to_nan=not spec.has_infinity,
    )


def ulp(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The spacing of `dtype` at each float64 value: the smallest subnormal at zero, 1 for integers.

    The spacing keeps growing beyond the dtype's range, and is finite even for NaN and infinities.
    """
    form = format_of(dtype)
    binades = (values.view(torch.int64) & EXPONENT_MASK).view(torch.float64)
    return binades.clamp_(form.lowest_binade, form.highest_binade).mul_(form.eps)
