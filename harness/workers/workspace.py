"""Where a case's `package.module` targets are found, beyond what is installed. No torch."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path

import harness


@dataclass(frozen=True)
class Workspace:
    # Searched after everything else, so that nothing in it hides the standard library or a package.
    folder: Path = field(default_factory=Path.cwd)
    # Top-level modules at a file or in folders of their own. They come before what is installed.
    pinned: Mapping[str, Sequence[Path]] = field(default_factory=dict)

    @contextmanager
    def importable(self) -> Iterator[None]:
        # Finders, since all of sys.path would come before the hooks that editable installs rely on.
        first, last = _Pinned(self.pinned), _LastResort(self.folder)
        sys.meta_path[:] = [first, *sys.meta_path, last]
        try:
            yield
        finally:
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder not in (first, last)]


def search_path_without(folder: Path) -> list[str]:
    """sys.path, less `folder` where Python put it there unasked."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    asked_for = [Path(entry).resolve() for entry in entries]
    kept = [entry for entry in map(str, sys.path) if folder in asked_for or Path(entry).resolve() != folder]
    holds_harness = folder == Path(harness.__file__).resolve().parents[1]
    return [*kept, str(folder)] if holds_harness else kept


@dataclass(eq=False)
class _LastResort:
    folder: Path

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = None if "." in name else PathFinder.find_spec(name, [str(self.folder)])
        # A namespace package of PathFinder's would look for its folders on sys.path again later.
        return spec if spec is None or spec.loader else _namespace(name, [self.folder / name])


@dataclass(eq=False)
class _Pinned:
    places: Mapping[str, Sequence[Path]]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.places:
            return None
        place = self.places[name][0]
        file = place / "__init__.py" if place.is_dir() else place
        return spec_from_file_location(name, file) if file.is_file() else _namespace(name, self.places[name])


def _namespace(name: str, folders: Sequence[Path]) -> ModuleSpec:
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [str(folder) for folder in folders]
    return spec
