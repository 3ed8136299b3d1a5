"""Gives inline C++ the line numbers of the file that it was written in, so that reports lead there."""

import json
import linecache
import re
import traceback
from collections.abc import Iterator
from difflib import SequenceMatcher
from operator import itemgetter
from pathlib import Path

import torch

from harness.backends.cuda.cache import cached
from harness.errors import SourceLine

_NOT_THE_USERS = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[3]}/", "<")
_QUOTES = re.compile(r"""^.*[=(,]\s*\w{0,2}("{3}|'{3})\\?|("{3}|'{3}).*$""")
LEAST_MATCHED = 1 / 3  # of the text; less may be boilerplate


def located(name: str, text: str) -> Path:
    """Returns a file of this text with `#line` directives. A line found nowhere points into a copy."""
    plain, lines = _stored(name, text), text.split("\n")
    matched, origins = max(
        (_match(lines, file) for file in _candidates()), key=itemgetter(0), default=(0, {})
    )
    if matched < LEAST_MATCHED * len(_bare(text)):
        origins = {}
    marked: list[str] = []
    expected = None
    for index, line in enumerate(lines):
        origin = origins.get(index, SourceLine(str(plain), index + 1))
        if origin != expected and not (index and lines[index - 1].endswith("\\")):
            marked.append(f"#line {origin.number} {json.dumps(origin.file, ensure_ascii=False)}")
            expected = origin
        marked.append(line)
        expected = expected and SourceLine(expected.file, expected.number + 1)
    return _stored(name, "\n".join(marked))


def _candidates() -> Iterator[str]:
    """Yields the files of the nearest callers, and then the C++ files beside the first."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    callers = [Path(file).absolute() for file in dict.fromkeys(files) if not file.startswith(_NOT_THE_USERS)]
    yield from map(str, callers[:3])
    for pattern in ("*.cu", "*.cpp") if callers else ():
        yield from map(str, sorted(callers[0].parent.glob(pattern)))


def _match(lines: list[str], file: str) -> tuple[int, dict[int, SourceLine]]:
    """Returns how many characters match, and the origin of each line from the first match to the last.

    A line that Python has joined, formatted or replaced matches nothing, and is placed by its neighbours.
    """
    linecache.checkcache(file)
    wanted, written = (
        [*map(_bare, lines)],
        [_bare(_QUOTES.sub("", line)) for line in linecache.getlines(file)],
    )
    steps = SequenceMatcher(None, wanted, written, autojunk=False).get_opcodes()
    sizes = [len("".join(wanted[first:end])) * (kind == "equal") for kind, first, end, _, _ in steps]
    found = [at for at, size in enumerate(sizes) if size]
    return sum(sizes), {
        index: SourceLine(file, 1 + min(start + index - first, max(start, stop - 1)))
        for _, first, end, start, stop in (steps[found[0] : found[-1] + 1] if found else ())
        for index in range(first, end)
    }


def _bare(text: str) -> str:
    """Drops what indenting, escaping and an f-string's doubled braces may change."""
    return re.sub(r"([{}])\1+", r"\1", re.sub(r"[\s\\]", "", text))


def _stored(name: str, text: str) -> Path:
    def write(folder: Path) -> None:
        (folder / name).write_text(text)

    return cached((name, text), write) / name
