"""Copies the code around a blamed line into its row, so that no report has to open a source file."""

import linecache
from pathlib import Path

from harness.results.records import Excerpt, Row

_CONTEXT = 3  # lines on each side
_MAX_WIDTH = 200


def with_excerpt(row: Row) -> Row:
    """Returns the row with the code around its `source`, where that can be read."""
    file, _, number = row.source.rpartition(":")
    if not number.isdecimal():
        return row
    lines, blamed = _lines_of(file), int(number)
    if not 1 <= blamed <= len(lines):
        return row
    first = max(blamed - _CONTEXT, 1)
    around = [line.rstrip()[:_MAX_WIDTH] for line in lines[first - 1 : blamed + _CONTEXT]]
    return row.model_copy(update={"excerpt": Excerpt(first=first, blamed=blamed, lines=around)})


def _lines_of(file: str) -> list[str]:
    # Python stays as it was imported, and Triton reads it through this cache. CUDA is compiled afresh.
    if file.endswith(".py") and file in linecache.cache:
        return linecache.getlines(file)
    try:
        if not Path(file).is_file():  # a judged candidate may name anything, such as a pipe
            return []
        return Path(file).read_text(encoding="utf-8", errors="replace").removesuffix("\n").split("\n")
    except (OSError, ValueError):
        return []
