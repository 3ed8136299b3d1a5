"""Imports the code that a case names."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from packaging.requirements import Requirement

from harness.calling.isolation import importing, reapply
from harness.calling.missing_extensions import despite_missing_extensions
from harness.case.values import Live, Target
from harness.errors import UsageError

OPERATORS = "torch.ops."

_resolved: dict[str, Any] = {}


def resolve(target: Target) -> Any:
    """Returns the object that a target names, importing it if need be. The name may be dotted."""
    if isinstance(target, Live):
        return target.function
    place, name = place_and_name(target)
    if target in _resolved:
        reapply(place)
    else:
        with importing(place):
            found = _import(place, target)
        for part in name.split("."):
            if not hasattr(found, part):
                raise UsageError(f"{target}: there is no `{part}`{_advice(target, part, found)}")
            found = getattr(found, part)
        _resolved[target] = found
    return _resolved[target]


def place_and_name(target: str) -> tuple[str, str]:
    """Splits a target into its file or module, and the name in it."""
    place, _, name = target.rpartition(":")
    return (place, name) if place else target.partition(".")[::2]


def import_packages(requirements: Iterable[str]) -> None:
    for requirement in requirements:
        with importing(name := Requirement(requirement).name.replace("-", "_")):
            _import(name, requirement)


def name_clash() -> str:
    """Says that a module of the user's is called `harness` too; empty if none is in sight."""
    ours = Path(__file__).resolve().parents[1]
    for folder in (*sys.path, "."):
        for file in (Path(folder, "harness.py"), Path(folder, "harness", "__init__.py")):
            if file.is_file() and file.resolve().parent != ours:
                return (
                    f"the name `harness` is taken by kernel-harness, so {file.absolute()} cannot be imported "
                    "under it. Rename that module"
                )
    return ""


def _advice(target: str, missing: str, owner: Any) -> str:
    if owner is sys.modules["harness"] and (clash := name_clash()):
        return f": {clash}"
    if matches := get_close_matches(missing, dir(owner), 1):
        return f"; did you mean `{matches[0]}`?"
    if target.startswith(OPERATORS):
        return f". List the package that registers it under `requires`, or write FILE.py:{target}"
    return ""


def _import(place: str, target: str) -> ModuleType:
    return despite_missing_extensions(
        lambda: _import_file(Path(place)) if place.endswith(".py") else _import_module(place, target)
    )


def _import_module(name: str, target: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        if name.startswith("harness.") and (clash := name_clash()):
            raise UsageError(f"{target}: {clash}") from None
        advice = "Install it, or list it under `requires` to skip without it"
        raise UsageError(f"{target}: no module is named `{error.name}`. {advice}") from None


def _import_file(path: Path) -> ModuleType:
    """Imports a file as its own folder or package would, so that it finds its neighbours."""
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    _put_first(root)
    if len(parts) > 1:
        # Under a private name, as the folder's own (`kernels`, `tests`) may belong to another package.
        package = _load(root / parts[0] / "__init__.py")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        return importlib.import_module(".".join([package.__name__, *parts[1:]]))
    return _load(path)


def _load(path: Path) -> ModuleType:
    label = path.parent.name if path.stem == "__init__" else "".join(filter(str.isalnum, path.stem))
    name = f"_case_{label}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


_folders: set[Path] = set()


def _put_first(folder: Path) -> None:
    # Two cases' folders may each hold a `utils.py`; the one that was imported first must not serve both.
    for own in folder.glob("*.py"):
        module = sys.modules.get(own.stem)
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and (other := Path(file)) != own and other.name == own.name and other.parent in _folders:
            del sys.modules[own.stem]
    _folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
