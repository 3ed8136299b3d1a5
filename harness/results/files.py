"""A results folder: which files in it are ours, who may write there, and how a file is replaced."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from harness.errors import UsageError

RUN = "run.json"
RESULTS = "results.jsonl"
CSV = "results.csv"
HTML = "report.html"
JUNIT = "junit.xml"
MARKDOWN = "summary.md"
REPORTS = (CSV, HTML, JUNIT, MARKDOWN)

# How each of our files opens. A file of the same name that opens otherwise is somebody else's.
_OPENINGS = {
    RUN: rb'\{\s*"format": ?\d+,\s*"state":',
    RESULTS: rb'\{"format": ?\d+, ?"(order|id)":',
    CSV: rb"id,case,op,dtype,shape,seed,probe,backend,",
    HTML: rb'(?s)<!doctype html>.*<meta name="generator" content="kernel-harness">',
    JUNIT: rb'<\?xml [^>]*>\s*<testsuites name="kernel-harness"',
    MARKDOWN: rb"<!-- kernel-harness -->",
}
_OPENING_BYTES = 256


def refuse_foreign(directory: Path, names: Iterable[str]) -> None:
    foreign = [name for name in names if os.path.lexists(directory / name) and not _is_ours(directory / name)]
    if foreign:
        raise UsageError(
            f"{directory}: {', '.join(foreign)} would be overwritten, and the harness did not write "
            f"{'it' if len(foreign) == 1 else 'them'}. Use another folder, or move what is in the way."
        )


def refuse_newer(found: int, known: int, place: str) -> None:
    if found > known:
        advice = "Upgrade kernel-harness."
        raise UsageError(f"{place}: format {found} is newer than this release reads ({known}). {advice}")


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    if re.match(_OPENINGS[path.name], opening):
        return True
    # A run that died before its first line was whole.
    return path.name == RESULTS and b"\n" not in opening and _is_ours(path.with_name(RUN))


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Makes the folder and keeps other runs out. The system frees the lock however the process ends."""
    with ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            advice = "Wait for it, or choose another --out."
            raise UsageError(f"{directory}: another run is writing here. {advice}") from None
        except OSError as error:
            raise UsageError(f"{directory}: cannot use it as a results folder: {error.strerror}") from error
        yield


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Opens a draft that replaces `path` once it is whole, so that readers never see a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path}: cannot write it: {error.strerror}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
