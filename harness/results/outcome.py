"""What a run amounts to: its exit status, and whether it is whole."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness.errors import Exit
from harness.results.causes import Cause
from harness.results.changes import Changes
from harness.results.records import FAILING, PointResult, Row, RunInfo

_PRECEDENCE = (Exit.NOTHING_COMPARED, Exit.OK, Exit.FAILED, Exit.USAGE, Exit.INTERNAL)


NEARLY_ALL, FEWEST_REFUSED = 0.8, 5


@dataclass
class Refusals:
    """Counts a case's probes that reached its kernel, and those that the kernel refused."""

    probes: int = 0
    refused: int = 0

    def add(self, result: PointResult) -> None:
        if not result.probe:
            return
        is_refused = Cause.REFUSED in [row.cause for row in result.rows]
        if is_refused or result.status != "skip":
            self.probes += 1
            self.refused += is_refused

    @property
    def warning(self) -> str:
        """Says that nearly all were; empty if not."""
        if self.refused < max(NEARLY_ALL * self.probes, FEWEST_REFUSED):
            return ""
        return f"the kernel refused {self.refused} of {self.probes} probes, so they say little of it"


def exit_status(results: Iterable[PointResult], strict: bool) -> Exit:
    refusals: dict[str, Refusals] = defaultdict(Refusals)
    statuses: set[Exit] = set()
    for result in results:
        refusals[result.case].add(result)
        statuses.update(row_status(row, strict) for row in result.rows)
    return gravest([*statuses, *(Exit.FAILED for each in refusals.values() if strict and each.warning)])


def gravest(statuses: Iterable[Exit]) -> Exit:
    return max(statuses, key=_PRECEDENCE.index, default=Exit.NOTHING_COMPARED)


def with_gate(status: Exit, changes: Changes | None) -> Exit:
    """Returns a run's status under its gate, which keeps it from success unless it holds."""
    if changes is None or changes.held:
        return status
    if changes.tripped:
        return gravest([status, Exit.FAILED])
    return Exit.NOTHING_COMPARED if status == Exit.OK else status


def row_status(row: Row, strict: bool) -> Exit:
    if row.cause == Cause.INTERNAL:
        return Exit.INTERNAL
    if row.status == "error" and row.cause == Cause.CASE:
        return Exit.USAGE
    if row.status in FAILING or (strict and row.status == "warn"):
        return Exit.FAILED
    return Exit.OK if row.compared_values else Exit.NOTHING_COMPARED


def incompleteness(info: RunInfo, points: int) -> str:
    """Why a run whose folder holds this many points is not whole; empty if it is."""
    if info.state == "complete":
        if points >= info.recorded:
            return ""
        return f"results.jsonl holds {points} of the {info.recorded} points that the run recorded"
    ending = "was interrupted" if info.state == "interrupted" else "was killed, or is still going,"
    planned = f" of {info.planned}" if info.planned >= points else ""
    return f"the run {ending} after {points}{planned} points"
