"""What an audit's workers report. No torch."""

from dataclasses import dataclass, field

from harness.case.point import LoadedCase, Point
from harness.results.records import PointResult


@dataclass(frozen=True)
class Caught:
    """The smallest size of a fault that is rejected, or None if no size is."""

    by_tiers: float | None
    at_all: float | None  # with the safety rules


@dataclass(frozen=True)
class TensorAudit:
    name: str
    rule: str
    # A fault is missing where it would change nothing, as dropping a row of zeros does.
    faults: dict[str, Caught] = field(default_factory=dict)
    narrower: str = ""
    fails: str = ""  # why the kernel's own result fails, which leaves nothing to corrupt

    @property
    def accepts_zeros(self) -> bool:
        return "zeros" in self.faults and self.faults["zeros"].by_tiers is None


@dataclass(frozen=True)
class PointAudit:
    point: Point
    result: PointResult
    tensors: list[TensorAudit]


@dataclass(frozen=True)
class Accuracy:
    """One tensor of one run, against float64."""

    name: str
    is_float: bool
    needs_no_tolerance: bool  # it meets the automatic bound with room to spare, or is an exact integer
    rel_rms: float  # infinite where a value that is not finite disagrees
    max_abs: float


@dataclass(frozen=True)
class Suggestion:
    text: str  # YAML; only comments where nothing was measured
    complete: bool


@dataclass(frozen=True)
class CaseAudit:
    loaded: LoadedCase
    selected: int
    points: list[PointAudit]
    suggestion: Suggestion | None = None
