"""Picks the tiers that apply to one tensor of one point."""

from dataclasses import dataclass
from typing import Literal

from harness.case.changes import EditValues, OtherInit, Probe
from harness.case.point import APPROXIMATE_MARGIN, Point
from harness.case.roles import is_within, selects
from harness.case.schema import Tier
from harness.measure.measurement import Threshold
from harness.results.causes import Cause
from harness.results.records import Status

Against = Literal["eager", "host", "same_as"]


@dataclass(frozen=True)
class Verdict:
    status: Status = "pass"
    cause: Cause = Cause.NONE
    reason: str = ""


@dataclass(frozen=True)
class Limit:
    """A tier with its numbers worked out."""

    kind: Literal["mismatch", "max_rel_rms", "eager_factor", "auto", "exact"]
    against: tuple[Against, ...]
    most: float = 0.0
    threshold: Threshold | None = None


AUTO = Limit("auto", ("host",))


@dataclass(frozen=True)
class Criteria:
    limits: tuple[Limit, ...]
    is_probe: bool = False
    has_other_values: bool = False  # than those that the case declares
    has_infinite_inputs: bool = False
    has_tiers: bool = False  # the case sets limits of its own for it, if only at the declared points
    approximates: float = 0.0
    approximation: str = ""  # its reason

    @property
    def thresholds(self) -> tuple[Threshold, ...]:
        return tuple(dict.fromkeys(limit.threshold for limit in self.limits if limit.threshold))

    def against(self, reference: Against) -> list[Limit]:
        return [limit for limit in self.limits if reference in limit.against]


def criteria_for(point: Point, tensor: str, is_float: bool, has_eager: bool) -> Criteria:
    """Returns what a tensor is held to against eager and float64."""
    available: tuple[Against, ...] = ("eager", "host") if has_eager else ("host",)
    limits = []
    for tier in _selecting(point, tensor, is_float):
        against = tuple(reference for reference in available if reference in (tier.against or available))
        if against and (has_eager or tier.eager_factor is None):
            limits.append(_limit(tier, point, against))
    declared = tuple(limits) or (AUTO if is_float else Limit("exact", ("host",)),)
    approximation, edit = point.case.approximates, point.change(EditValues)
    return Criteria(
        _on_a_probe(point.probe, tensor) if point.probe and is_float else declared,
        is_probe=point.probe is not None,
        has_other_values=bool(edit or point.change(OtherInit)),
        has_infinite_inputs=edit is not None and edit.edit == "masked-start",
        has_tiers=any(limit is not AUTO for limit in limits),
        approximates=approximation.max_rel_rms if approximation else 0.0,
        approximation=approximation.reason if approximation else "",
    )


def same_as_criteria(point: Point, tensor: str, is_float: bool) -> Criteria:
    tiers = [tier for tier in _selecting(point, tensor, is_float) if "same_as" in tier.against]
    limits = [
        _limit(tier, point, ("same_as",)) for tier in tiers if not tier.auto and tier.eager_factor is None
    ]
    return Criteria(tuple(limits) or (Limit("exact", ("same_as",)),))


def _on_a_probe(probe: Probe, tensor: str) -> tuple[Limit, ...]:
    """Returns a float's limits at a probe. Declared tiers were chosen for other sizes and values.

    A tensor that met the automatic bound there is held to it. An approximate one, such as an int8
    product's, is held to its own accuracy there.
    """
    usual = probe.usual_errors.get(tensor)
    return (AUTO if usual is None else Limit("max_rel_rms", ("host",), APPROXIMATE_MARGIN * usual),)


def _selecting(point: Point, tensor: str, is_float: bool) -> list[Tier]:
    def applies(tier: Tier) -> bool:
        if not is_float:  # integers compare exactly, unless a tier names them
            return any(is_within(tensor, name) for name in tier.tensors) and not tier.auto
        return not tier.tensors or selects(tier.tensors, tensor)

    return [tier for tier in point.case.tolerances if applies(tier) and point.matches(tier.when, tensor)]


def _limit(tier: Tier, point: Point, against: tuple[Against, ...]) -> Limit:
    if tier.auto:
        return AUTO
    if tier.eager_factor is not None:
        return Limit("eager_factor", ("host",), point.number(tier.eager_factor))
    if tier.max_rel_rms is not None:
        return Limit("max_rel_rms", against, point.number(tier.max_rel_rms))
    threshold = Threshold(point.number(tier.atol or 0), point.number(tier.rtol or 0), tier.combine)
    return Limit("mismatch", against, tier.max_mismatch, threshold)
