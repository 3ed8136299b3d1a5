"""Which of a baseline's points a run should have had. The rest were just not asked for."""

from collections.abc import Collection
from enum import Enum
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from harness.case.select import keyword_filter
from harness.gate.baseline import Entry
from harness.gate.places import Places
from harness.results.records import Selection


class Absence(Enum):
    VANISHED = "not in the run"
    DELETED = "its case file no longer exists"
    UNSEEN = "not in the run, and the case files are not here to show that it was only left out"


def case_of(point_id: str) -> str:
    return point_id.partition("[")[0]


class RunScope:
    def __init__(self, selection: Selection, cases: Collection[str], places: Places) -> None:
        """`cases` are those that ran."""
        self._selection = selection
        self._cases = cases
        self._places = places
        self._keyword = keyword_filter(selection.keyword)
        self._selected = [places.of_run(path) for path in selection.paths]
        self._file_absence = cache(self._judge_file)
        self.sharded = selection.shard is not None and selection.shard[1] > 1

    def absence(self, entry: Entry) -> Absence | None:
        """Why the run lacks a point; None if the point lay outside its selection."""
        unasked = entry.run_seed != self._selection.seed or (entry.is_probe and not self._selection.probe)
        if unasked or not self._keyword(entry.id):
            return None
        absence = Absence.VANISHED if case_of(entry.id) in self._cases else self._file_absence(entry.file)
        return None if self.sharded and absence is not Absence.DELETED else absence

    def _judge_file(self, name: str) -> Absence | None:
        file = self._places.of_baseline(name)
        named = any(_names(path, file) for path in self._selected)
        # A shell's glob stops naming a file once it is deleted, so look beside the files that it named.
        beside = any(path.parent == file.parent for path in self._selected)
        if not self._places.sees_files:
            return Absence.VANISHED if named else Absence.UNSEEN if beside else None
        # The same goes for a whole folder under `cases/*/*.yaml` or `cases/**/*.yaml`.
        is_cousin = any(file.parent.parent in path.parents[:2] for path in self._selected)
        folder_gone = is_cousin and not file.parent.exists()
        if (named or beside or folder_gone) and not file.exists():
            return Absence.DELETED
        return Absence.VANISHED if named else None


def _names(path: Path, file: Path) -> bool:
    """Whether a selected path covers `file`: as the file itself, its own folder, or a glob."""
    if "**" in path.parts:
        return fnmatchcase(str(file), str(path).replace("**/", "*"))
    return path in (file, file.parent) or file.match(str(path))
