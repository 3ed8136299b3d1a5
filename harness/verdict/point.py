"""Decides a point's rows, once, from all that was observed of it. No torch."""

from dataclasses import dataclass, field

from harness.case.point import Point
from harness.case.roles import is_gradient
from harness.case.schema import KnownFailure
from harness.results.advice import Advice
from harness.results.causes import Cause
from harness.results.records import FAILING, Row
from harness.verdict.races import Rescheduled, with_races_weighed, with_rescheduled
from harness.verdict.repeats import Difference, with_repeat

MOST_NAMED_LOADS = 3
_NEVER_KNOWN = (Cause.CASE, Cause.INTERNAL, Cause.TERMINATED)


@dataclass(frozen=True)
class RunFindings:
    compared: list[Row] = field(default_factory=list)  # each tensor, as judged alone
    breaches: list[Row] = field(default_factory=list)  # of the contracts
    detached: list[str] = field(default_factory=list)  # outputs with an upstream gradient, but no autograd
    all_detached: bool = False

    @property
    def rows(self) -> list[Row]:
        advice = Advice.NO_BACKWARD if self.all_detached else Advice.NO_UPSTREAM
        compared = [
            row.noting(f". The kernel's `{self.detached[0]}` is not tied to autograd{advice}")
            if self.detached and is_gradient(row.tensor) and row.status == "fail"
            else row
            for row in self.compared
        ]
        return compared + self.breaches


@dataclass
class Observed:
    first: RunFindings = field(default_factory=RunFindings)
    second: RunFindings | None = None
    differences: list[Difference] | None = None  # between those two; None if they gave the same bits
    rescheduled: list[Rescheduled] = field(default_factory=list)
    others: list[Row] = field(default_factory=list)  # against `same_as`, and what stopped the point
    undefined_loads: list[str] | None = None  # the lines of those that a probe poisoned
    config: str = ""  # the autotune config that a probe chose
    tuned: list[str] = field(default_factory=list)  # the kernels that the autotuner reran in the first run


def decide(point: Point, device: str, observed: Observed) -> list[Row]:
    rows = observed.first.rows
    if observed.second:
        rows = with_repeat(point, rows, observed.second.rows, observed.differences, observed.tuned)
    for other in observed.rescheduled:
        rows = with_rescheduled(point, rows, other)
    rows = [_under_its_probe(row, point, observed) for row in with_races_weighed([*rows, *observed.others])]
    if not rows:
        rows = [Row(status="skip", cause=Cause.NOTHING, reason="the case leaves no tensor to compare")]
    return with_known_failures(point, rows, device)


def _under_its_probe(row: Row, point: Point, observed: Observed) -> Row:
    if row.status not in FAILING:
        return row
    if observed.undefined_loads is None:
        return row.noting(f"; with the config {observed.config}") if observed.config else row
    loads = "; ".join(observed.undefined_loads[:MOST_NAMED_LOADS])
    reason = (
        "the result depends on lanes that a masked load with no `other` leaves undefined; GPUs give zero "
        f"today ({row.reason}){loads and f'. Such loads: {loads}'}"
    )
    return row.model_copy(update={"status": "warn", "cause": Cause.UNDEFINED_LANES, "reason": reason})


def _is_meant_here(known: KnownFailure, point: Point) -> bool:
    """Whether a pass here says that the failure is gone. In a combination, another move may hide it."""
    named = known.match.get("probe", ())
    return point.probe is None or point.probe.name in named or (bool(named) and not point.is_combination)


def with_known_failures(point: Point, rows: list[Row], device: str) -> list[Row]:
    for known in point.case.known_failures:
        if known.device not in (None, device):
            continue
        covered = [point.matches(known.match, row.tensor or None) for row in rows]
        failed = [
            is_covered and row.status in (*FAILING, "xfail") and row.cause not in _NEVER_KNOWN
            for row, is_covered in zip(rows, covered, strict=True)
        ]
        rows = [
            row.model_copy(update={"status": "xfail", "reason": f"{known.reason} ({row.reason})"})
            if fails and row.status != "xfail"
            else row
            for row, fails in zip(rows, failed, strict=True)
        ]
        compared = any(is_covered and row.stats for row, is_covered in zip(rows, covered, strict=True))
        if compared and not any(failed) and _is_meant_here(known, point):
            rows.append(
                Row(
                    status="warn",
                    cause=Cause.FIXED,
                    reason=f"listed under known_failures, but it passes: {known.reason}",
                )
            )
    return rows
