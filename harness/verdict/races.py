"""Says whether a race matters, from runs with the programs in other orders. No torch."""

from dataclasses import dataclass

from harness.backends.observers import Schedule
from harness.case.point import Point
from harness.results.causes import Cause
from harness.results.records import FAILING, Row

_WHEN = {
    Schedule.BACKWARDS: "when the programs run from last to first",
    Schedule.AT_ONCE: "when the programs run at once",
}


@dataclass(frozen=True)
class Rescheduled:
    """A run on a stand-in that differs from the first in its schedule alone."""

    schedule: Schedule
    changed: list[str]  # the tensors that have other bits
    rows: list[Row]


def is_race(row: Row) -> bool:
    """Whether a stand-in saw it in the accesses. A race that only results show has their tensor."""
    return row.cause == Cause.RACE and not row.tensor


def with_rescheduled(point: Point, rows: list[Row], other: Rescheduled) -> list[Row]:
    """Returns the rows with what another schedule adds. Sums with atomics change, and that is no finding."""
    when = _WHEN[other.schedule]
    for name in other.changed:
        theirs = [row for row in other.rows if row.tensor == name]
        if _any_fails([row for row in rows if row.tensor == name]):
            continue
        if _any_fails(theirs):
            rows = [row for row in rows if row.tensor != name] + [_blamed(row, when) for row in theirs]
        elif point.case.deterministic:
            reason = f"{name}: it changes {when}, and the case is `deterministic`"
            rows = [*rows, Row(status="fail", tensor=name, cause=Cause.RACE, reason=reason)]
        elif not theirs and any(map(is_race, [*rows, *other.rows])):  # no reference can excuse the change
            rows = [
                *rows,
                Row(status="fail", tensor=name, cause=Cause.RACE, reason=f"{name}: it changes {when}"),
            ]
    return rows if any(map(is_race, rows)) else [*rows, *filter(is_race, other.rows)]


def with_races_weighed(rows: list[Row]) -> list[Row]:
    """Makes the races warnings if results were compared and nothing else failed."""
    others = [row for row in rows if not is_race(row)]
    if _any_fails(others) or not any(row.against for row in others):
        return rows
    return [row.model_copy(update={"status": "warn"}) if is_race(row) else row for row in rows]


def _any_fails(rows: list[Row]) -> bool:
    return any(row.status in FAILING for row in rows)


def _blamed(row: Row, when: str) -> Row:
    if row.status not in FAILING:
        return row
    reason = f"{row.tensor}: a race makes it wrong {when}; {row.about_its_tensor}"
    return row.model_copy(update={"cause": Cause.RACE, "reason": reason, "source": ""})
