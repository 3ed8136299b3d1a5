"""Reading a CSV file however a spreadsheet has saved it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.text import decode

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20


def read_sheet(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, and its cells by column. The header is the first line that has `required`."""
    try:
        lines = io.StringIO(decode(path.read_bytes()), newline=None).readlines()
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from error
    named = (set(_names(re.split(f'[{_DELIMITERS}"]', line))) for line in lines[:_MAX_LINES_ABOVE_HEADER])
    above = next((index for index, names in enumerate(named) if names >= set(required)), None)
    if above is None:
        raise UsageError(f"{path}: not a baseline: no header line names {' and '.join(required)}.")
    sniffer, line = csv.Sniffer(), above
    sniffer.preferred = sorted(_DELIMITERS, key=lines[above].count, reverse=True)  # a name may hold a comma
    try:
        delimiter = sniffer.sniff(lines[above], _DELIMITERS).delimiter
        rows = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
        header, line = _names(next(rows)), above + 1
        for cells in ([cell.strip() for cell in row] for row in rows):
            line = above + rows.line_num
            if not any(cells):
                continue
            if cells[0].startswith(("<<<<<<<", "=======", ">>>>>>>")):
                raise UsageError(f"{path}:{line}: a merge conflict is still unresolved here.")
            if any(cells[len(header) :]):
                advice = f"Does a value hold an unquoted {delimiter!r}?"
                raise UsageError(f"{path}:{line}: {len(cells)} cells under {len(header)} columns. {advice}")
            yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(f"{path}:{line + 1}: not a baseline: {error}.") from None


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
