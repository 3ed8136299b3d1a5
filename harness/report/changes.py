"""What a gate's changes mean for the reports: their order, and the commands that show them again."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.results.changes import KINDS, REGRESSIONS, Change, ChangeKind, Changes
from harness.results.records import PointResult


@dataclass(frozen=True)
class CaseChanges:
    case: str
    items: list[Change]  # worst first

    @property
    def kinds(self) -> Counter[ChangeKind]:
        """How many there are of each kind, worst first."""
        return Counter(change.kind for change in self.items)


def gravity(kind: ChangeKind) -> tuple[bool, int]:
    """Returns a key that sorts the worst kind first."""
    return kind not in REGRESSIONS, KINDS.index(kind)


def by_case(changes: Changes) -> list[CaseChanges]:
    """Groups the changes by case. The case with the most of the worst kind comes first."""
    grouped: dict[str, list[Change]] = defaultdict(list)
    for change in sorted(changes.items, key=lambda change: gravity(change.kind)):
        grouped[change.id.partition("[")[0]].append(change)
    cases = (CaseChanges(case, items) for case, items in grouped.items())
    return sorted(cases, key=lambda case: [(gravity(kind), -count) for kind, count in case.kinds.items()][:1])


def with_baseline(results: Iterable[PointResult], changes: Changes | None) -> Iterator[PointResult]:
    """Yields the results with the baseline in their rerun commands. It may come only after the run."""
    flags = f" --baseline {shlex.quote(changes.baseline)}" if changes else ""
    for result in results:
        yield result.model_copy(update={"rerun": result.rerun + flags}) if flags and result.rerun else result
