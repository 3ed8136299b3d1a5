"""A whole run against a baseline: to gate it, or to accept it."""

from collections.abc import Iterator
from pathlib import Path

from harness.errors import UsageError
from harness.gate.baseline import Baseline, Entries, PointKey, entries_of, load_baseline, point_key
from harness.gate.diff import PointDiff, point_status
from harness.gate.scope import Absence, RunScope, case_of
from harness.results.changes import Change, Changes
from harness.results.outcome import incompleteness
from harness.results.records import FAILING
from harness.results.store import read_results, read_run


def compare(directory: Path | str, baseline: Baseline | Path | str) -> Changes:
    review = _Review(Path(directory), baseline if isinstance(baseline, Baseline) else load_baseline(baseline))
    for _ in review.points():
        pass
    return review.changes


def accept(directory: Path | str, path: Path | str) -> Changes:
    """Writes a baseline, or merges the run into one. The file is not touched if nothing changed."""
    path = Path(path)
    is_new = not path.exists() or (path.is_file() and not path.stat().st_size)
    baseline = Baseline(path) if is_new else load_baseline(path)
    review = _Review(Path(directory), baseline)
    points = dict(baseline.points)
    failing = 0
    for key, entries in review.points():
        if entries:
            points[key] = entries
            failing += point_status(entries) in FAILING
        else:
            points.pop(key, None)
    changes = review.changes
    if changes.incomplete:
        raise UsageError(f"{directory}: not accepted, because {changes.incomplete}. Finish it with --resume.")
    if not changes.compared:
        raise UsageError(f"{directory}: not accepted, because the run compared nothing.")
    if failing:
        changes.notes.append(f"Failing points accepted: {failing}. The gate will not report them again.")
    if points != baseline.points:
        Baseline(path, points).save()
    return changes


class _Review:
    def __init__(self, directory: Path, baseline: Baseline) -> None:
        self._directory = directory
        self._baseline = baseline
        self._info = read_run(directory)
        baseline.check_device(self._info.device)
        self.changes = Changes(str(baseline.path))

    def points(self) -> Iterator[tuple[PointKey, Entries]]:
        """Yields each point's lines as accepting would leave them, none if it is gone. Fills `changes`."""
        changes = self.changes
        missing = dict(self._baseline.points)
        cases = set()
        count = 0
        for result in read_results(self._directory):
            key = point_key(result)
            missing.pop(key, None)
            cases.add(case_of(key[0]))
            count += 1
            diff = PointDiff(result, self._baseline.points.get(key, {}), entries_of(result, self._info))
            changes.items.extend(diff.changes)
            changes.unchanged += not diff.changes
            changes.compared |= any(row.compared_values for row in result.rows)
            yield key, diff.accepted()
        changes.incomplete = incompleteness(self._info, count)
        if missing and not changes.incomplete:
            yield from self._gone(missing, cases)

    def _gone(self, missing: dict[PointKey, Entries], cases: set[str]) -> Iterator[tuple[PointKey, Entries]]:
        scope = RunScope(self._info.selection, cases, near=(self._directory, self._baseline.path))
        outside = 0
        for key, entries in missing.items():
            entry = next(iter(entries.values()))
            absence = scope.absence(entry)
            if absence is None:
                outside += 1
                continue
            gone = Change("gone", *key, point_status(entries), absence.value, file=entry.file)
            self.changes.items.append(gone)
            if absence is not Absence.UNSEEN:  # enough to trip the gate, but not to delete a line
                yield key, {}
        if outside:
            self.changes.notes.append(
                f"{outside:,} of the baseline's {len(self._baseline.points):,} points lie outside this run."
                + (" A shard cannot show that one vanished: gate the merged run." if scope.sharded else "")
            )
