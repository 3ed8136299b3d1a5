"""What a gate's changes mean for the reports: their order, and the commands that show them again."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy

from harness.results.changes import KINDS, REGRESSIONS, Change, Changes
from harness.results.records import PointResult


def case_of(change: Change) -> str:
    return change.id.partition("[")[0]


def worst_first(changes: Iterable[Change], group_of: Callable[[Change], Hashable]) -> list[list[Change]]:
    """Groups the changes. Each group opens with its worst, and of two as bad the larger comes first."""
    groups: dict[Hashable, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=_gravity):
        groups[group_of(change)].append(change)
    return sorted(groups.values(), key=lambda group: (_gravity(group[0]), -len(group)))


def _gravity(change: Change) -> tuple[bool, int, float]:
    return change.kind not in REGRESSIONS, KINDS.index(change.kind), -change.growth


def with_baseline(results: Iterable[PointResult], changes: Changes | None) -> Iterator[PointResult]:
    """Yields the results with the baseline in their rerun commands. It may come only after the run."""
    flags = f" --baseline {shlex.quote(changes.baseline)}" if changes else ""
    for result in results:
        if flags and result.rerun:
            result = copy(result)
            result.rerun += flags
        yield result
