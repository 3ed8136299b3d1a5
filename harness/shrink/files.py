"""The three files of a shrunk point, which replace only earlier ones of their kind. No torch."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from harness.case.point import Point
from harness.errors import UsageError
from harness.shrink.records import MARK
from harness.trial.result import digest


@dataclass(frozen=True)
class Files:
    case: Path
    tensors: Path
    script: Path

    @classmethod
    def claim(cls, directory: Path, point: Point) -> "Files":
        """Named for the point that was found, so that several findings share a folder."""
        stem = re.sub(r"\W+", "_", point.case.name)[:80] + f"_{digest(point.id, point.seed)[:6]}"
        files = cls(*(directory / f"{stem}.{suffix}" for suffix in ("yaml", "safetensors", "py")))
        for path in (files.case, files.tensors, files.script):
            if os.path.lexists(path) and not _is_ours(path):
                raise UsageError(
                    f"{path} would be overwritten, and the harness did not write it. Use another --out, "
                    "or move it."
                )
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
