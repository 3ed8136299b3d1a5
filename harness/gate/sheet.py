"""Reading a CSV file however a spreadsheet has saved it."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from harness.errors import UsageError

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 20


def read_sheet(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, and its cells by column. The header is the first line that has `required`."""
    text = _decode(path)
    try:
        for delimiter in _DELIMITERS:
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            headers = (_names(cells) for cells in islice(reader, _MAX_LINES_ABOVE_HEADER))
            if header := next((names for names in headers if set(required) <= set(names)), None):
                break
        else:
            raise UsageError(f"{path}: not a baseline: no header line names {' and '.join(required)}.")
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if not any(cells):
                continue
            if cells[0].startswith(("<<<<<<<", "=======", ">>>>>>>")):
                raise UsageError(f"{path}:{reader.line_num}: a merge conflict is still unresolved here.")
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{path}:{reader.line_num}: {len(cells)} cells under {len(header)} columns. "
                    f"Does a value hold an unquoted {delimiter!r}?"
                )
            yield reader.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(f"{path}:{reader.line_num}: not a baseline: {error}.") from None


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def _decode(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from error
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # what Excel's plain "CSV" is in the West
