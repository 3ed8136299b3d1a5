"""What to measure, and what comes back. Verdicts are pure functions of these figures."""

from dataclasses import dataclass
from typing import Literal

import torch

from harness.measure.formats import format_of
from harness.results.records import Stats


@dataclass(frozen=True)
class Threshold:
    """An element mismatches when |got - ref| exceeds atol + rtol*|ref|, or the larger of the two."""

    atol: float
    rtol: float
    combine: Literal["sum", "max"] = "sum"

    def terms(self) -> tuple[float, float, float]:
        """Returns (offset, slope, floor): a mismatch is above both offset + slope*|ref| and floor."""
        return (0.0, self.rtol, self.atol) if self.combine == "max" else (self.atol, self.rtol, 0.0)


@dataclass(frozen=True)
class Comparison:
    """Tensors of one shape on one device, with any strides and dtypes."""

    got: torch.Tensor
    float64: torch.Tensor  # the reference that gets the histogram and the error map
    eager: torch.Tensor | None = None
    thresholds: tuple[Threshold, ...] = ()
    far_ulps: float = 16.0

    def operands(self) -> list[torch.Tensor]:
        """Returns got, float64 and any eager, once they are checked to share a shape and a device."""
        tensors = [tensor for tensor in (self.got, self.float64, self.eager) if tensor is not None]
        shape, device = self.got.shape, self.got.device
        for tensor in tensors:
            format_of(tensor.dtype)
            if tensor.shape != shape or tensor.device != device:
                got, other = (f"{list(each.shape)} on {each.device}" for each in (self.got, tensor))
                raise ValueError(f"cannot compare {got} with {other}")
        return [tensor.resolve_neg() for tensor in tensors]


@dataclass(frozen=True)
class Errors:
    """One tensor against one reference. Ulps are those of `Comparison.got`'s dtype; 1 for integers.

    Elements agree, and count as no error, when both are NaN, when both are the same infinity, or when
    a finite reference rounds beyond the dtype's range and the tensor holds what a cast gives there (the
    infinity of that sign; for float8_e4m3fn, NaN or the largest value of that sign; for float8_e5m2 also
    the largest value). Any other non-finite pair mismatches under every threshold. The range is that of the
    tensor's own dtype, so for `eager_own` it is eager's.

    `stats.worst` starts with the true worst element, the first on ties. Against float64 it has up to five;
    on a GPU, the other four of a large tensor are each the worst of a different part of it.
    """

    stats: Stats
    mismatches: tuple[int, ...]  # exact, per threshold
    differing: int  # elements that neither are equal nor agree as above; integers compare exactly
    finite: int  # elements that the sums cover: both finite, and not agreeing by overflow
    unexpected_nonfinite: int  # non-finite, and not agreeing, where the reference is finite
    missing_nonfinite: int  # not agreeing where the reference is non-finite
    squared_error: float
    squared_reference: float


@dataclass(frozen=True)
class Measurement:
    float64: Errors  # got against float64
    eager: Errors | None  # got against eager
    eager_own: Errors | None  # eager against float64
    # The rest is of got against float64.
    any_nonzero: bool
    reference_any_nonzero: bool  # once rounded to got's dtype
    squared_ulp: float  # sum of ulp(float64)^2 over the finite elements; ulp(0) is the smallest subnormal
    far_max_abs: float  # largest error among the elements that are more than `far_ulps` off
    ulps_toward_zero: float  # sum of sign(float64) * (float64 - got) / ulp(float64), each clamped to [-1, 1]
