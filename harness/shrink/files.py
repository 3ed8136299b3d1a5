"""The three files of a shrunk point: their marks, their contents, and which earlier ones they replace."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from harness.case.point import Point
from harness.errors import UsageError
from harness.trial.result import digest

FORMAT_VERSION = 1
MARK = "kernel-harness shrink"  # opens each text file, and is a key of the tensors' metadata
FIRST_LINE = f"# Written by {MARK}, format {FORMAT_VERSION}.\n"
WRONG = "WRONG:"  # what a script says when it sees the failure


@dataclass(frozen=True)
class Export:
    """What a worker hands back for a shrunk point."""

    tensors: bytes  # a safetensors file
    drawn: list[str]  # inputs and `upstream.NAME`s whose values no `init` gives; stored as `drawn.NAME`
    script: str  # empty where none can stand alone
    # Why there is no script, or why this machine cannot be trusted to run it.
    caveat: str = ""


@dataclass(frozen=True)
class Files:
    case: Path
    tensors: Path
    script: Path

    @classmethod
    def claim(cls, directory: Path, point: Point) -> "Files":
        """Returns paths that may be written, named for the point so that several findings share a folder."""
        stem = re.sub(r"\W+", "_", point.case.name)[:80] + f"_{digest(point.id, point.seed)[:6]}"
        files = cls(*(directory / f"{stem}.{suffix}" for suffix in ("yaml", "safetensors", "py")))
        for path in (files.case, files.tensors, files.script):
            if os.path.lexists(path) and not _is_ours(path):
                advice = "Use another --out, or move it."
                raise UsageError(f"{path} would be overwritten, and the harness did not write it. {advice}")
        return files


def write(path: Path, content: str | bytes) -> None:
    try:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise UsageError(f"{path}: cannot write it: {error.strerror}") from error


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "numpy") as stored:
                return MARK in (stored.metadata() or {})
        with path.open("rb") as file:
            return file.readline(200).startswith(f"# Written by {MARK},".encode())
    except (OSError, SafetensorError):
        return False
