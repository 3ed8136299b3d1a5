"""A baseline: a sorted CSV file with one line per point, tensor and reference."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import UsageError
from harness.gate import rules, waivers
from harness.gate.sheet import read_sheet
from harness.report.text import inert_cell, one_line
from harness.results.files import refuse_newer, replacing
from harness.results.records import SEVERITY, Device, PointResult, Row, RunInfo, Selection, Status

FORMAT_VERSION = 2  # adds the lines against `unrounded`, the errors of failures, and three columns
_SINCE_FORMAT_2 = ("nonfinite", "waivers", "plan")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "null", "nan", "none")

PointKey = tuple[str, int]  # id and seed
RowKey = tuple[str, str]  # tensor and reference


class Entry(NamedTuple):
    """One line. The fields are the file's columns."""

    id: str
    seed: int
    tensor: str
    against: str
    status: Status
    rel_rms: float | None  # only on the row whose error is gated
    tiers: str
    repeatable: bool
    inputs: str
    file: str
    run_seed: int  # the run's --seed, which tells a seed that vanished from one that was not asked for
    backend: str
    device: str
    nonfinite: int | None  # elements, on the row whose error is gated
    waivers: str  # empty where they were not recorded
    plan: int | None  # of a probe: the version of the rules that chose it and drew its values
    format: int = FORMAT_VERSION

    @property
    def is_probe(self) -> bool:
        return "]@" in self.id

    def is_of_another_plan(self, selection: Selection) -> bool:
        return self.is_probe and (self.plan or 1) != selection.plan


Entries = dict[RowKey, Entry]


@dataclass
class Baseline:
    path: Path
    points: dict[PointKey, Entries] = field(default_factory=dict)

    def check_device(self, device: Device) -> None:
        label = device_label(device)
        for entry in (entry for entries in self.points.values() for entry in entries.values()):
            other_backend = entry.status != "skip" and entry.backend == "cuda" and device.kind != "cuda"
            if entry.device != label or other_backend:
                raise UsageError(
                    f"{self.path}: this baseline is from another device or back end: {entry.device} "
                    f"({entry.backend}), and the run is on {label}. Keep one baseline for each."
                )

    def save(self) -> None:
        path = self.path.resolve()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"{self.path}: cannot make its folder: {error.strerror}") from error
        with replacing(path) as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(Entry._fields)
            for _, entries in sorted(self.points.items()):
                writer.writerows(map(_cell, entry) for _, entry in sorted(entries.items()))


def device_label(device: Device) -> str:
    """The device as a baseline names it: the GPU's model, or `cpu` for every CPU."""
    return device.name if device.kind == "cuda" else "cpu"


def gated_rows(result: PointResult) -> dict[RowKey, Row]:
    """The gravest row of each tensor and reference, less bare warnings: those on atomics come and go."""
    rows = [row for row in result.rows if row.against or row.status not in ("pass", "warn")] or result.rows
    by_severity = sorted(rows, key=lambda row: SEVERITY[row.status])
    return {(_plain(row.tensor), row.against): row for row in by_severity}


def point_key(result: PointResult) -> PointKey:
    return _composed(_plain(result.id)), result.seed


def is_steady(result: PointResult) -> bool:
    """Whether its errors repeat across machines. Under extreme values they differ fourfold by CPU."""
    return "values:" not in result.probe


def entries_of(result: PointResult, info: RunInfo) -> Entries:
    rows = gated_rows(result)
    waived = waivers.spell(result.waivers)
    entries, key, steady, file = {}, point_key(result), is_steady(result), _plain(result.file)
    for (tensor, against), row in rows.items():
        # Eager's figures vary with the machine, so they are gated only for want of float64's.
        gated = row.status != "skip" and (against != "eager" or (tensor, "host") not in rows)
        gated &= against != "unrounded"  # its verdict is sharper than any growth of float64's own rounding
        stats = row.stats if gated else None
        is_followed = steady or row.status not in ("pass", "warn")
        error = stats.rel_rms if stats and is_followed else math.nan
        entries[tensor, against] = Entry(
            *key,
            tensor=tensor,
            against=against,
            status=row.status,
            rel_rms=None if math.isnan(error) else float(f"{error:.2e}"),
            tiers=rules.spell(row.tiers),
            repeatable=result.repeatable is not False,
            # The letter keeps a spreadsheet from reading a digest such as 1234e567 as a number.
            inputs=f"h{result.inputs_digest[:10]}" if result.inputs_digest else "",
            file=file,
            run_seed=info.selection.seed,
            backend=result.backend,
            device=device_label(info.device),
            nonfinite=stats.nonfinite if stats else None,
            waivers=waived,
            plan=info.selection.plan if result.probe else None,
        )
    return entries


def load_baseline(path: Path | str) -> Baseline:
    baseline = Baseline(Path(path))
    if not baseline.path.exists():
        raise UsageError(f"{path}: no such baseline. Write one with `harness accept DIR --baseline {path}`.")
    for line, cells in read_sheet(baseline.path, ("id", "format")):
        entry = _read_entry(cells, f"{path}:{line}")
        entries = baseline.points.setdefault((entry.id, entry.seed), {})
        if entries.setdefault((entry.tensor, entry.against), entry) != entry:
            subject = f"{entry.id} {entry.tensor} {entry.against}"
            raise UsageError(f"{path}:{line}: a second, different line for {subject}. Delete one of the two.")
    if not baseline.points:
        advice = "Restore it, or delete it and accept a run."
        raise UsageError(f"{path}: this baseline has a header and no points. {advice}")
    return baseline


def _read_entry(cells: dict[str, str], place: str) -> Entry:
    # Before the version, which a row of totals would make look like a later one.
    if "[" not in cells.get("id", "["):
        advice = "Delete any line of totals or notes."
        raise UsageError(f"{place}: id is {cells['id']!r}; expected a point's id. {advice}")
    values: dict[str, Any] = {}
    for name in ("format", *Entry._fields[:-1]):  # a newer format may have other columns
        if name in _SINCE_FORMAT_2:
            cells.setdefault(name, "")
        if name not in cells:
            raise UsageError(f"{place}: the column `{name}` is missing. Is the line or the file cut short?")
        try:
            values[name] = _read_cell(name, cells[name])
        except (ValueError, KeyError):
            raise UsageError(f"{place}: {name} is {cells[name]!r}; expected {_READERS[name][1]}.") from None
        if name == "format":
            refuse_newer(values[name], FORMAT_VERSION, place)
    return Entry(**values)


@lru_cache(256)  # most cells repeat one just above them
def _read_cell(column: str, cell: str) -> Any:
    return _READERS[column][0](cell) if column in _READERS else _text(cell)


def _plain(text: str) -> str:
    return one_line(text).strip()


def _composed(text: str) -> str:
    """The text with each accent as one character. Some systems name files with two."""
    return unicodedata.normalize("NFC", text)


def _cell(value: object) -> object:
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.2e}"
        case str():
            return inert_cell(value)
    return value


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and inert_cell(cell[1:]) == cell else cell


def _whole(cell: str) -> int:
    if cell.isdigit():
        return int(cell)
    if re.fullmatch(r"-?[1-9]\d{0,2}([.,'\s]\d{3})+", cell):  # thousands, grouped
        return int(re.sub(r"[.,'\s]", "", cell))
    number = float(cell.replace(",", "."))
    if not number.is_integer():
        raise ValueError(cell)
    return int(number)


def _error(cell: str) -> float | None:
    if cell.lower() in _BLANKS:
        return None
    number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    if number < 0:
        raise ValueError(cell)
    return number


def _count(cell: str) -> int | None:
    return None if cell.lower() in _BLANKS else _whole(cell)


def _waivers(cell: str) -> str:
    cell = "" if cell.lower() in _BLANKS and cell != waivers.NONE else cell
    waivers.parse(cell)
    return cell


def _tiers(cell: str) -> str:
    rules.parse(cell)
    return cell


def _choice(choices: dict[str, Any]) -> tuple[Callable[[str], Any], str]:
    return lambda cell: choices[cell.lower()], "one of " + ", ".join(filter(None, choices))


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "id": (lambda cell: _composed(_text(cell)), ""),
    **dict.fromkeys(("seed", "run_seed", "format"), (_whole, "a whole number")),
    "against": _choice({name: name for name in ("eager", "host", "unrounded", "same_as", "")}),
    "status": _choice({name: name for name in SEVERITY}),
    "rel_rms": (_error, "a number such as 1.66e-03"),
    "tiers": (_tiers, "tiers such as `auto & mismatch atol=0.01 rtol=0.1 limit=0.001`"),
    **dict.fromkeys(("nonfinite", "plan"), (_count, "a whole number")),
    "waivers": (_waivers, "`none`, or keys such as `backward.false & mutates x`"),
    "repeatable": _choice({"yes": True, "no": False, "true": True, "false": False, "1": True, "0": False}),
}
