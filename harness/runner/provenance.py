"""What a result was made from: the commit for run.json, and the fingerprint that `--resume` trusts."""

import ast
import hashlib
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.case.schema import Case

SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".h", ".hpp", ".yaml", ".so")
_TARGET = re.compile(r"([^:]+\.(?:py|cu)|[A-Za-z_][\w.]*):[\w.:]+")
_INCLUDE = re.compile(r'#\s*include\s*"([^"]+)"')


def commit() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        described = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
        return subprocess.run(
            described, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    return ""


def case_fingerprints(cases: Iterable[Case]) -> dict[str, str]:
    """By name. Each covers the case, the files that it names, and what those import."""
    file_digest, package_digest = cache(_file_digest), cache(_package_digest)
    fingerprints = {}
    for case in cases:
        files = sorted(case_files(case))
        parts = [*map(file_digest, files), *map(package_digest, sorted(_packages(case, files)))]
        fingerprints[case.name] = hashlib.sha256(b"".join([repr(case).encode(), *parts])).hexdigest()
    return fingerprints


def case_files(case: Case) -> set[Path]:
    """The files that a case names, with the modules and headers that they reach in their own folders."""
    pending = [
        Path(found[1] if (found := _TARGET.fullmatch(text)) else text)
        for text in _strings(case.model_dump())
        if text.startswith("/")
    ]
    files: set[Path] = set()
    while pending:
        path = pending.pop().resolve()
        if path not in files and path.is_file():
            files.add(path)
            pending += _neighbours(path)
    return files


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _packages(case: Case, files: list[Path]) -> set[str]:
    named = [
        found[1]
        for text in _strings(case.model_dump())
        if not text.startswith("/") and (found := _TARGET.fullmatch(text))
    ]
    imported = [name for path in files if path.suffix == ".py" for level, name in _imports(path) if not level]
    # The versions in run.json stand for these, which are too large to read.
    return {name.partition(".")[0] for name in (*named, *imported)} - {
        "torch",
        "triton",
        "numpy",
        *sys.stdlib_module_names,
    }


def _imports(path: Path) -> Iterator[tuple[int, str]]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (
                    (node.level, ".".join(filter(None, (node.module, alias.name)))) for alias in node.names
                )


def _neighbours(path: Path) -> Iterator[Path]:
    if path.suffix in (".cu", ".cuh", ".h", ".hpp"):
        yield from (path.parent / name for name in _INCLUDE.findall(path.read_text(errors="replace")))
    if path.suffix != ".py":
        return
    yield path.with_name("__init__.py")
    yield from (
        path.parent / name
        for name in re.findall(r"""["']([\w./-]+\.cu)["']""", path.read_text(errors="replace"))
    )
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    for level, name in _imports(path):
        for folder in [path.parents[level - 1]] if 0 < level <= len(path.parents) else [path.parent, root]:
            for part in name.split("."):
                folder /= part
                yield from (folder.with_suffix(".py"), folder / "__init__.py") if part != "*" else ()


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _package_digest(name: str) -> bytes:
    """By size and time of change, found without importing it."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(name) or PathFinder.find_spec(name, [str(Path.cwd())])
    if spec is None:
        return b""
    roots = [Path(folder) for folder in spec.submodule_search_locations or ()]
    files = [path for root in roots for path in root.rglob("*") if path.suffix in SOURCE_SUFFIXES] or [
        Path(spec.origin or "")
    ]
    stamps = [
        (str(path), (status := path.stat()).st_size, status.st_mtime_ns)
        for path in sorted(files)
        if path.is_file()
    ]
    return hashlib.sha256(repr(stamps).encode()).digest()
