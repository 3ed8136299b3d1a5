"""Finds the files that a case's code is made of, by reading it. Nothing is imported. No torch."""

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from harness.case.schema import Case
from harness.case.values import strings_in

NATIVE_SUFFIXES = (".cu", ".cuh", ".h", ".hpp", ".c", ".cc", ".cpp", ".ptx")
BINARY_SUFFIXES = (".so", ".cubin")
SOURCE_SUFFIXES = (".py", ".yaml", ".json", *NATIVE_SUFFIXES, *BINARY_SUFFIXES)

# The versions in run.json stand for these, which are too large to read.
_VERSIONED = {"torch", "triton", "numpy", *sys.stdlib_module_names}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_NEARBY = ("", "*/", "*/*/", "../", "../*/")
_MODULE_TARGET = re.compile(r"([A-Za-z_][\w.]*):[\w.:]+")
_FILE_TARGET = re.compile(r"(.+\.(?:py|cu)):[\w.:]+")
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">]+)[">]')
_FILE_NAME = re.compile(r"""["'](?:[\w.-]+/)*([\w.-]+\.\w+)["']""")

Folders = tuple[Path, ...]


@dataclass
class Sources:
    # What the case names, and the modules and headers that those reach outside installed packages.
    files: set[Path] = field(default_factory=set)
    # Each top-level module that is imported by name, with its file or its folders.
    modules: dict[str, Folders] = field(default_factory=dict)


def is_installed(name: str, places: Folders) -> bool:
    """Whether the package is the harness or an installed one. An editable install is the user's work."""
    return name == "harness" or all(_INSTALL_FOLDERS & set(path.parts) for path in places)


def module_files(places: Folders) -> list[Path]:
    below = [path for place in places for path in place.rglob("*") if path.suffix in SOURCE_SUFFIXES]
    return sorted(path for path in (*places, *below) if path.is_file())


class SourceFinder:
    """Errs towards too many files. It remembers what it has read, so make one for each run."""

    def __init__(self) -> None:
        self._imports, self._places, self._natives = cache(_imports), cache(_places), cache(_natives_named)
        self._listing = cache(_modules_by_name)

    def of(self, case: Case) -> Sources:
        sources, strings = Sources(), set(strings_in(case.model_dump()))
        include_folders = [text[2:].strip() for text in sorted(strings) if text.startswith("-I")]
        pending: list[tuple[Path, Folders]] = []
        for text in sorted(strings):
            if text.startswith("/"):
                found = _FILE_TARGET.fullmatch(text)
                file = Path(found[1] if found else text)
                # As for the compiler, a relative -I starts from the source's folder.
                pending.append((file, tuple(file.parent / folder for folder in include_folders)))
            elif found := _MODULE_TARGET.fullmatch(text):
                pending += [(path, ()) for path in self._by_name(found[1], sources)]
        while pending:
            path, folders = pending.pop()
            with suppress(OSError):  # what cannot be read fails, with a reason, when the point runs
                if (path := Path(os.path.normpath(path))) not in sources.files and path.is_file():
                    path.open("rb").close()
                    sources.files.add(path)
                    near = dict.fromkeys((path.parent, _import_root(path), *folders))
                    folders = tuple(folder for folder in near if folder.name not in _INSTALL_FOLDERS)
                    pending += [(reached, folders) for reached in self._reached(path, folders, sources)]
        return sources

    def _reached(self, path: Path, folders: Folders, sources: Sources) -> Iterator[Path]:
        if path.suffix in NATIVE_SUFFIXES:
            names = _INCLUDE.findall(path.read_text(errors="replace"))
            yield from (folder / name for folder in folders for name in names)
        if path.suffix != ".py":
            return
        packages = path.parents[: path.parents.index(_import_root(path))]
        yield from (package / "__init__.py" for package in packages)
        yield from self._natives(path)
        for level, name in self._imports(path):
            top = name.partition(".")[0]
            if level:
                yield from self._modules_in(path.parents[level - 1 : level], name)
            elif top != "harness" and (nearby := self._modules_in(folders, name)):
                yield from nearby
            elif top not in _VERSIONED:
                yield from self._by_name(name, sources)
                if not self._places(top):
                    # Code that extends sys.path itself mostly points it at a folder above.
                    roots = [above / sub for above in path.parents for sub in ("", "src")]
                    yield from self._modules_in(roots, name)

    def _by_name(self, name: str, sources: Sources) -> list[Path]:
        top, _, rest = name.partition(".")
        places = () if top in _VERSIONED else self._places(top)
        if places:
            sources.modules[top] = places
        if is_installed(top, places):
            return []
        return [*places, *(place / "__init__.py" for place in places), *self._modules_in(places, rest)]

    def _modules_in(self, folders: Sequence[Path], name: str) -> list[Path]:
        """The files that importing the dotted `name` from each folder would run."""
        files: list[Path] = []
        for part in filter(None, name.split(".")):
            found = [path for folder in folders for path in self._listing(folder).get(part, ())]
            folders = [path for path in found if not path.suffix]
            files += [path for path in found if path.suffix]
            files += [path for folder in folders for path in self._listing(folder).get("__init__", ())]
        return files


def _import_root(path: Path) -> Path:
    return next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)


def _modules_by_name(folder: Path) -> dict[str, list[Path]]:
    modules = defaultdict(list)
    with suppress(OSError):
        for path in folder.iterdir():
            if path.suffix in ("", ".py", ".so"):
                modules[path.name.partition(".")[0]].append(path)
    return dict(modules)


def _imports(path: Path) -> list[tuple[int, str]]:
    """The file's imports, each as its number of leading dots and its dotted name."""
    found = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
    return found


def _natives_named(path: Path) -> list[Path]:
    """The C++ and CUDA files that a module mentions, near it."""
    names = set(_FILE_NAME.findall(path.read_text(errors="replace")))
    native = [name for name in names if name.endswith((*NATIVE_SUFFIXES, *BINARY_SUFFIXES))]
    return [found for name in native for place in _NEARBY for found in path.parent.glob(place + name)]


def _places(name: str) -> Folders:
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            places = spec.submodule_search_locations or [spec.origin or ""]
            return tuple(Path(place) for place in places if place and Path(place).exists())
    return ()
