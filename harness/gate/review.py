"""A whole run against a baseline: to gate it, or to accept it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from harness.errors import UsageError
from harness.gate.baseline import Baseline, Entries, PointKey, entries_of, load_baseline, point_key
from harness.gate.diff import PointDiff, point_status
from harness.gate.places import Places
from harness.gate.scope import Absence, RunScope, case_of
from harness.results.causes import Cause
from harness.results.changes import Change, ChangeKind, Changes
from harness.results.outcome import incompleteness
from harness.results.records import FAILING, PointResult
from harness.results.store import read_run, skim_results
from harness.text import encodable


def compare(directory: Path | str, baseline: Baseline | Path | str) -> Changes:
    review = _Review(Path(directory), baseline if isinstance(baseline, Baseline) else load_baseline(baseline))
    for _ in review.points():
        pass
    if review.compared_any and not review.changes.compared:
        advice = "Has it another --seed, or other cases?"
        review.changes.notes.append(f"No point that this run compared is in the baseline. {advice}")
    return review.changes


def accept(directory: Path | str, path: Path | str) -> Changes:
    """Writes a baseline, or merges the run into one. The file is not touched if nothing changed."""
    path = Path(path)
    is_new = not path.exists() or (path.is_file() and not path.stat().st_size)
    baseline = Baseline(path) if is_new else load_baseline(path)
    review = _Review(Path(directory), baseline)
    points = dict(baseline.points)
    accepted: dict[PointKey, Entries] = {}
    failing = 0
    for key, entries in review.points():
        if entries:
            accepted[key] = entries
            failing += point_status(entries) in FAILING
        else:
            points.pop(key, None)
    changes = review.changes
    if changes.incomplete:
        raise UsageError(f"{directory}: not accepted, because {changes.incomplete}. Finish it with --resume.")
    if not review.compared_any:
        raise UsageError(f"{directory}: not accepted, because the run compared nothing.")
    if failing:
        changes.notes.append(f"Failing points accepted: {failing}. The gate will not report them again.")
    named = cache(review.places.for_baseline)
    for key, entries in accepted.items():
        points[key] = {row: entry._replace(file=named(entry.file)) for row, entry in entries.items()}
    if points != baseline.points:
        Baseline(path, points).save()
    return changes


class _Review:
    def __init__(self, directory: Path, baseline: Baseline) -> None:
        self._directory = directory
        self._baseline = baseline
        self._info = read_run(directory)
        baseline.check_device(self._info.device)
        self.changes = Changes(encodable(str(baseline.path)))
        self.compared_any = False
        self._files: dict[str, str] = {}  # of the cases that ran
        self._loosened: set[str] = set()  # the cases that have a new waiver
        self._probed: set[PointKey] = set()  # the declared points that have probes
        self._excluded: set[PointKey] = set()  # probes

    @cached_property
    def places(self) -> Places:
        """Where the case files are. It is known once the results have been read."""
        entries = (entry for entries in self._baseline.points.values() for entry in entries.values())
        listed = {case_of(entry.id): entry.file for entry in entries}
        return Places(self._info.selection.paths, self._files, listed, self._directory, self._baseline.path)

    def points(self) -> Iterator[tuple[PointKey, Entries]]:
        """Yields each point's lines as accepting would leave them, none if it is gone. Fills `changes`."""
        changes = self.changes
        missing = dict(self._baseline.points)
        count = terminated = replanned = 0
        for result in skim_results(self._directory):
            key = point_key(result)
            missing.pop(key, None)
            self._files[case_of(key[0])] = result.file
            count += 1
            if result.probe:
                self._probed.add(_parent(key))
            for name in result.left_out.excluded if result.left_out else ():
                self._excluded.add((f"{key[0]}@{name}", key[1]))
            if any(row.cause == Cause.TERMINATED for row in result.rows):
                terminated += 1
                continue
            old, new = self._baseline.points.get(key, {}), entries_of(result, self._info)
            if any(row.compared_values for row in result.rows):
                self.compared_any = True
                changes.compared |= point_status(old) not in ("", "skip")
            if result.probe and self._is_replanned(key):
                changes.items.extend(self._first_failures(result, old, new))
                replanned += 1
                yield key, new
                continue
            diff = PointDiff(result, old, new)
            changes.items.extend(diff.changes)
            changes.unchanged += not diff.changes
            if diff.waived:
                self._loosened.add(case_of(key[0]))
            yield key, diff.accepted()
        if replanned:
            changes.notes.append(
                f"The baseline's probes were chosen and drawn by other rules, so this run's {replanned:,} "
                "are held only to failing in no case where none did. Accept the run to gate them in full."
            )
        changes.incomplete = incompleteness(self._info, count)
        if terminated and not changes.incomplete:
            changes.incomplete = f"the worker was ended from outside at {terminated} of {count} points"
        if missing and not changes.incomplete:
            yield from self._gone(missing)

    @cached_property
    def _replanned(self) -> dict[str, bool]:
        """The cases whose probes in the baseline are of another plan, each with whether one fails."""
        cases: dict[str, bool] = defaultdict(bool)
        for entry in (entry for entries in self._baseline.points.values() for entry in entries.values()):
            if entry.is_of_another_plan(self._info.selection):
                cases[case_of(entry.id)] |= entry.status in FAILING
        return dict(cases)

    def _is_replanned(self, key: PointKey) -> bool:
        if entry := next(iter(self._baseline.points.get(key, {}).values()), None):
            return entry.is_of_another_plan(self._info.selection)
        return case_of(key[0]) in self._replanned

    def _first_failures(self, result: PointResult, old: Entries, new: Entries) -> list[Change]:
        """Returns a replanned probe's failures, unless its case had one, which may now show anywhere."""
        if result.status not in FAILING or self._replanned[case_of(point_key(result)[0])]:
            return []
        return [change for change in PointDiff(result, old, new).changes if change.kind == "broken"]

    def _gone(self, missing: dict[PointKey, Entries]) -> Iterator[tuple[PointKey, Entries]]:
        scope = RunScope(self._info.selection, self._files, self.places)
        outside = 0
        for key, entries in missing.items():
            entry = next(iter(entries.values()))
            absence = scope.absence(entry)
            if absence is None:
                outside += 1
                continue
            is_waived = entry.is_probe and case_of(entry.id) in self._loosened
            # Which probes are planned follows the kernel's source and its cost, and may change with them.
            is_unplanned = entry.is_probe and _parent(key) in self._probed and key not in self._excluded
            if entry.is_of_another_plan(self._info.selection) or (is_unplanned and not is_waived):
                yield key, {}
                continue
            kind: ChangeKind = "loosened" if is_waived else "gone"
            file = self._files.get(case_of(entry.id), entry.file)
            self.changes.items.append(Change(kind, *key, point_status(entries), absence.value, file=file))
            if absence is not Absence.UNSEEN:  # enough to trip the gate, but not to delete a line
                yield key, {}
        if outside:
            self.changes.notes.append(
                f"{outside:,} of the baseline's {len(self._baseline.points):,} points lie outside this run."
                + (" A shard cannot show that one vanished: gate the merged run." if scope.sharded else "")
            )


def _parent(probe: PointKey) -> PointKey:
    return probe[0].partition("]@")[0] + "]", probe[1]
