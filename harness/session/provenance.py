"""What a result was made from: the commit for run.json, and the digests that resuming and merging trust."""

import hashlib
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.case.point import LoadedCase
from harness.trial.result import digest
from harness.workers.sources import Folders, SourceFinder, Sources, module_files


def commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        described = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.check_output(described, stderr=subprocess.DEVNULL, text=True, timeout=10).strip()
    return ""


class Provenance:
    def __init__(self, cases: Iterable[LoadedCase]) -> None:
        self.sources = Sources()  # of all the cases together
        self.fingerprints: dict[str, str] = {}  # by case: changes with the case, its files or its packages
        self.content = ""  # of every case and file; the same in any checkout, wherever it lies
        finder, file_digest, module_stamp = SourceFinder(), cache(_file_digest), cache(_module_stamp)
        for loaded in cases:
            sources, text = finder.of(loaded.case), repr(loaded.case)
            contents = sorted((path.name, file_digest(path)) for path in sources.files)
            stamps = sorted(map(module_stamp, sources.modules.values()))
            self.fingerprints[loaded.case.name] = digest(loaded.origin.path, text, contents, stamps)
            self.content = digest(self.content, re.sub(r"'(-I)?/[^']*/", "'", text), contents)
            self.sources.files |= sources.files
            self.sources.modules |= sources.modules


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _module_stamp(places: Folders) -> str:
    """Digests a module's files by size and time of change, since a package may be too large to read."""
    statuses = {str(path): path.stat() for path in module_files(places)}
    return digest([(path, status.st_size, status.st_mtime_ns) for path, status in statuses.items()])
