"""Brings the user's code into a script: imported, or copied in where its reader may not have the file."""

import ast
import inspect
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from harness.calling.targets import resolve
from harness.shrink.script.source import Module, NoScript, literal

_COPIED_LINES = 80


def imported(module: Module, target: str) -> str:
    """Adds the import of `target`, and returns the name that the script calls it by."""
    place, _, dotted = target.rpartition(":")
    if not place:
        return target  # under torch.ops
    if place.partition(".")[0] == "harness":
        raise NoScript(f"{target} is part of the harness")
    first, dot, rest = dotted.partition(".")
    found = resolve(f"{place}:{first}")
    name = first if module.objects.get(first) is found else module.unused(first)
    module.objects[name] = found
    source = _module_name(module, Path(place)) if place.endswith(".py") else place
    is_shadowed = source != place and source.partition(".")[0] in sys.stdlib_module_names
    if all(part.isidentifier() for part in source.split(".")) and not is_shadowed:
        module.imports[f"from {source} import {first}" + (f" as {name}" if name != first else "")] = None
    else:
        module.imports[f"{name} = runpy.run_path({place!r})[{first!r}]"] = None
    return name + dot + rest


def working_directory_in_use() -> list[str]:
    """The working directory, if a module came from there: a worker looks in it last, and a script never."""
    here = Path.cwd()
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec and "." not in name and name != "harness":
            places = spec.submodule_search_locations or [spec.origin]
            if {str(here / name), str(here / f"{name}.py")}.intersection(places):
                return [str(here)]
    return []


def copied_or_imported(module: Module, target: str, name: str, widen: bool = False) -> str:
    """Copies a function in, or imports a library's, and returns its name. `widen` makes float32 float64."""
    function, place = resolve(target), target.rpartition(":")[0]
    if place.endswith(".py") or place.startswith(("harness.", "harness_cases.")):
        name = module.unused(name)
        copy = _Copy(module, widen)
        is_whole = copy.take(name, function)
        if (
            is_whole
            and sum(len(source.splitlines()) for source in copy.definitions.values()) <= _COPIED_LINES
        ):
            module.imports |= dict.fromkeys(copy.imports)
            module.definitions |= copy.definitions
            module.objects |= copy.objects
            for source in copy.definitions.values():
                exec(source, module.objects)
            return name
    if any(_is_of_harness(value) for value in getattr(function, "__globals__", {}).values()):
        raise NoScript(f"{target} uses the harness")
    return imported(module, target)


class _Copy:
    """A function with the helpers, modules and constants that it reads."""

    def __init__(self, module: Module, widen: bool) -> None:
        self.imports: list[str] = []
        self.definitions: dict[str, str] = {}
        self.objects: dict[str, Any] = {}
        self._module, self._widen = module, widen

    def take(self, name: str, value: Any) -> bool:
        if self.objects.get(name, self._module.objects.get(name, ...)) is value:
            return True
        if name in self.objects or self._module.is_taken(name) or _is_of_harness(value):
            return False
        self.objects[name] = value
        if isinstance(value, ModuleType):
            alias = f" as {name}" if name != value.__name__ else ""
            self.imports.append(f"import {value.__name__}{alias}")
            return value.__name__.partition(".")[0] in {"torch", *sys.stdlib_module_names}
        if isinstance(value, FunctionType):
            return self._take_function(name, value)
        try:
            self.definitions[name] = f"{name} = {literal(value)}"
        except NoScript:
            return False
        return True

    def _take_function(self, name: str, function: FunctionType) -> bool:
        try:
            tree = ast.parse(inspect.getsource(function)).body[0]
        except (OSError, SyntaxError):
            return False
        if not isinstance(tree, ast.FunctionDef) or tree.decorator_list or function.__closure__:
            return False
        tree.name, tree.returns = name, None
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                return False
            if isinstance(node, ast.arg):
                node.annotation = None
            if self._widen and isinstance(node, ast.Attribute):
                node.attr = {"float": "double", "float32": "float64"}.get(node.attr, node.attr)
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        needed = sorted((read - {*function.__code__.co_varnames}) & function.__globals__.keys())
        if not all(self.take(other, function.__globals__[other]) for other in needed):
            return False
        self.definitions[name] = ast.unparse(tree)
        return True


def _is_of_harness(value: Any) -> bool:
    """Whether it is the harness's own. The catalogue's references are plain torch, and may be copied."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(home).partition(".")[0] == "harness" and not str(home).startswith("harness.ops.")


def _module_name(module: Module, file: Path) -> str:
    """Puts the folders that the import needs on the script's path."""
    root, parts = file.parent, [file.stem]
    module.folders[str(root)] = None
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    module.folders[str(root)] = None
    return ".".join(parts)
