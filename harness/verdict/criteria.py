"""Picks the tiers that apply to one tensor of one point."""

from dataclasses import dataclass
from typing import Literal

from harness.case.changes import EditValues
from harness.case.point import APPROXIMATE_MARGIN, Point
from harness.case.roles import direction_of, is_gradient
from harness.case.schema import Tier
from harness.measure.measurement import Threshold

Against = Literal["eager", "host", "same_as"]


@dataclass(frozen=True)
class Limit:
    """A tier with its numbers worked out."""

    kind: Literal["mismatch", "max_rel_rms", "eager_factor", "auto", "exact"]
    against: tuple[Against, ...]
    most: float = 0.0
    threshold: Threshold | None = None


SATURATED = 0.1
AUTO = Limit("auto", ("host",))


@dataclass(frozen=True)
class Criteria:
    limits: tuple[Limit, ...]
    # Saturating inputs make sound kernels erratic: a finite excess passes up to this share of the RMS.
    excess_allowed: float = 0.0
    is_probe: bool = False

    @property
    def thresholds(self) -> tuple[Threshold, ...]:
        return tuple(dict.fromkeys(limit.threshold for limit in self.limits if limit.threshold))

    def against(self, reference: Against) -> list[Limit]:
        return [limit for limit in self.limits if reference in limit.against]


def criteria_for(point: Point, tensor: str, is_float: bool, has_eager: bool) -> Criteria:
    """Against eager and host."""
    available: tuple[Against, ...] = ("eager", "host") if has_eager else ("host",)
    limits = []
    for tier in _selecting(point, tensor, is_float):
        against = tuple(reference for reference in available if reference in (tier.against or available))
        if against and (has_eager or tier.eager_factor is None):
            limits.append(_limit(tier, point, against))
    criteria = Criteria(tuple(limits) or (AUTO if is_float else Limit("exact", ("host",)),))
    return _on_derived_point(criteria, point, tensor, is_float) if point.probe else criteria


def same_as_criteria(point: Point, tensor: str, is_float: bool) -> Criteria:
    tiers = [tier for tier in _selecting(point, tensor, is_float) if "same_as" in tier.against]
    limits = [
        _limit(tier, point, ("same_as",)) for tier in tiers if not tier.auto and tier.eager_factor is None
    ]
    return Criteria(tuple(limits) or (Limit("exact", ("same_as",)),))


def _on_derived_point(declared: Criteria, point: Point, tensor: str, is_float: bool) -> Criteria:
    """Declared tolerances were chosen for the declared sizes and values, and do not carry over.

    A tensor that met the automatic bound there is held to it. An approximate one, such as an int8
    product's, is held to its own accuracy there.
    """
    assert point.probe
    allowed, usual_error = point.probe.excess_allowed, point.probe.usual_errors.get(tensor)
    if not is_float:
        return Criteria(declared.limits, allowed, is_probe=True)
    if usual_error is None:
        # Only gradients vanish under saturation, and leave nothing to measure an excess against.
        return Criteria((AUTO,), allowed if is_gradient(tensor) else min(allowed, SATURATED), is_probe=True)
    if point.change(EditValues):
        allowed = float("inf")
    return Criteria(
        (Limit("max_rel_rms", ("host",), APPROXIMATE_MARGIN * usual_error),), allowed, is_probe=True
    )


def _selecting(point: Point, tensor: str, is_float: bool) -> list[Tier]:
    def selects(tier: Tier) -> bool:
        if not is_float:  # integers compare exactly, unless a tier names them
            return tensor in tier.tensors and not tier.auto
        return not tier.tensors or tensor in tier.tensors or direction_of(tensor) in tier.tensors

    return [tier for tier in point.case.tolerances if selects(tier) and point.matches(tier.when, tensor)]


def _limit(tier: Tier, point: Point, against: tuple[Against, ...]) -> Limit:
    if tier.auto:
        return AUTO
    if tier.eager_factor is not None:
        return Limit("eager_factor", ("host",), point.number(tier.eager_factor))
    if tier.max_rel_rms is not None:
        return Limit("max_rel_rms", against, point.number(tier.max_rel_rms))
    threshold = Threshold(point.number(tier.atol or 0), point.number(tier.rtol or 0), tier.combine)
    return Limit("mismatch", against, tier.max_mismatch, threshold)
