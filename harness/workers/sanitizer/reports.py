"""Reads compute-sanitizer's XML, and turns its records into rows. No torch."""

import ast
import linecache
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, parse

from harness.errors import SourceLine
from harness.results.causes import Cause
from harness.results.records import Row

_CAUSES = {"memcheck": Cause.OUT_OF_BOUNDS, "racecheck": Cause.RACE, "initcheck": Cause.UNWRITTEN}
TOOLS = tuple(_CAUSES)
CANARY = "harness_canary"
_LIBRARY_FILE = re.compile(r"/(cuda[^/]*|nvidia)/(.+/)?include/|/triton/language/")


@dataclass(frozen=True)
class Place:
    function: str
    line: SourceLine | None  # None in code that was compiled without line information
    access: str = ""

    def __str__(self) -> str:
        return f"{self.access} in {self.function}".strip() + (f" at {self.line}" if self.line else "")


@dataclass(frozen=True)
class Record:
    text: str
    places: tuple[Place, ...]  # none where the tool speaks of itself
    is_error: bool


def read_report(path: Path) -> list[list[Record]]:
    """Returns the records before each canary's, and then those after the last."""
    parts: list[list[Record]] = [[]]
    for record in map(_record, parse(path).iterfind("record")):
        if any(place.function == CANARY for place in record.places):
            parts.append([])
        else:
            parts[-1].append(record)
    return parts


def rows_for(tool: str, records: Iterable[Record]) -> list[Row]:
    """Returns a row for each fault, however many threads made it."""
    faults: dict[tuple[Place, ...], Record] = {}
    for record in records:
        faults.setdefault(record.places, record)
    return [_row(tool, record) for record in faults.values() if record.places]


def _row(tool: str, record: Record) -> Row:
    line = next((place.line for place in record.places if place.line), None)
    # A kernel may load what it never uses, and Triton's or a library's shared memory is not the user's.
    is_users_race = record.is_error and line is not None and not _is_python(line)
    fails = tool == "memcheck" or (tool == "racecheck" and is_users_race)
    return Row(
        status="fail" if fails else "warn",
        cause=_CAUSES[tool],
        reason=f"{tool}: {record.text}, {' and '.join(map(str, record.places))}",
        source=str(line or ""),
    )


def _is_python(line: SourceLine) -> bool:
    """Whether it is a line of Python, as Triton's are, and not of C++ in a string for `load_inline`."""
    if not line.file.endswith(".py"):
        return False
    nodes = ast.walk(ast.parse("".join(linecache.getlines(line.file))))
    strings = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    return not any(node.lineno < line.number < (node.end_lineno or 0) for node in strings)


def _record(element: Element) -> Record:
    sides = [*element.iterfind("what/source"), *element.iterfind("what/destination")] or [element]
    places = dict.fromkeys(_place(side) for side in sides if side.find("where") is not None)
    text = element.findtext("what/text", "").strip()
    return Record(text, tuple(places), element.findtext("level") != "Warning")


def _place(side: Element) -> Place:
    """Returns the innermost frame in the user's code, or else the access's own."""
    frames = [side.findall("where")[0], *side.iterfind("deviceStack/frame")]
    users = (frame for frame in frames if not _LIBRARY_FILE.search(frame.findtext("path", "")))
    frame = next(users, frames[0])
    path, number = frame.findtext("path"), frame.findtext("line", "")
    line = SourceLine(path, int(number)) if path and number.isdecimal() else None
    return Place(frame.findtext("func", "an unknown kernel"), line, side.findtext("direction", "").lower())
