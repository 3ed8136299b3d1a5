"""Keeps what one point's code does to the process from reaching the next point, or the caller."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.calling.exits import exits_caught
from harness.calling.process_state import MISSING, Snapshot, StateChange

_HARNESS = Path(__file__).parents[1]
_INSTALLED = ("site-packages", "dist-packages")


@dataclass(eq=False)
class Isolation:
    """What a point left behind. It is known once its block has ended."""

    changed: bool = False  # anything, so another case is safer in a fresh process
    changed_in_a_call: bool = False  # a function or a setting, which code that does so once would now miss
    imports: dict[str, StateChange] = field(default_factory=dict)  # in force, by module or file


_active: list[Isolation] = []
_import_changes: dict[str, StateChange] = {}
_import_undoings: dict[str, StateChange] = {}
_own_functions: dict[ModuleType, dict[str, Any]] = {}  # of the modules that cases brought with them


@contextmanager
def isolated() -> Iterator[Isolation]:
    """Undoes the block's changes to settings, the environment and libraries' functions."""
    before, isolation, libraries = Snapshot(), Isolation(), len(torch.ops.loaded_libraries)
    _active.append(isolation)
    try:
        yield isolation
    finally:
        _active.remove(isolation)
        done, undoing = before.changes()
        undoing.apply()
        imported = {id(patch.value) for change in isolation.imports.values() for patch in change.patches}
        settings = [pair for change in isolation.imports.values() for pair in change.settings.items()]
        isolation.changed_in_a_call = any(id(patch.value) not in imported for patch in done.patches) or any(
            pair not in settings for pair in done.settings.items()
        )
        # A library's operators cannot be unregistered, and another case's of the same name would abort.
        registered = len(torch.ops.loaded_libraries) > libraries
        isolation.changed = bool(done) or registered or _own_code_was_patched()


@contextmanager
def importing(place: str) -> Iterator[None]:
    """Records what a module's first import changes, for `reapply`."""
    if place in _import_changes:
        reapply(place)
        yield
        return
    before, known = Snapshot(), set(sys.modules)
    yield
    change, _import_undoings[place] = before.changes()
    _import_changes[place] = change
    if _active:
        _active[-1].imports[place] = change
    for module in [module for name, module in list(sys.modules.items()) if name not in known]:
        if _is_own(module):
            _own_functions[module] = dict(inspect.getmembers_static(module, inspect.isfunction))


def reapply(place: str) -> None:
    """Makes a module's changes again, once for each point that uses it, as it is imported only once."""
    if _active and place not in _active[-1].imports and (change := _import_changes.get(place)):
        _active[-1].imports[place] = change
        change.apply()


@contextmanager
def unpatched_by(places: Iterable[str]) -> Iterator[None]:
    """Puts back, for the block, the functions that these modules replaced when they were imported."""
    undoing = [
        patch for place in places if place in _import_undoings for patch in _import_undoings[place].patches
    ]
    present = [replace(patch, value=vars(patch.owner).get(patch.name, MISSING)) for patch in undoing]
    for patch in reversed(undoing):
        patch.apply()
    try:
        yield
    finally:
        for patch in present:
            patch.apply()


_case_folders: list[str] = []


@contextmanager
def in_the_callers_process() -> Iterator[None]:
    """Keeps cases' folders off the caller's `sys.path`, and a kernel from ending the process as a success."""
    before = list(sys.path)
    sys.path[:0] = [entry for entry in _case_folders if entry not in before]
    try:
        with exits_caught():
            yield
    finally:
        _case_folders[:] = [entry for entry in sys.path if entry not in before]
        sys.path[:] = before


def _is_own(module: object) -> bool:
    """Whether it is the user's own module, or one of the catalogue's references."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str) or file.startswith(str(Path(inspect.__file__).parent)):
        return False
    path = Path(file)
    return path.parent == _HARNESS / "ops" or not (
        path.is_relative_to(_HARNESS) or any(part in _INSTALLED for part in path.parts)
    )


def _own_code_was_patched() -> bool:
    return any(
        vars(module).get(name) is not function
        for module, functions in _own_functions.items()
        for name, function in functions.items()
    )
