"""Finds how a kernel of the running program can be named from outside it."""

import ast
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import harness
from harness.calling.targets import OPERATORS
from harness.capturing.definitions import (
    LOCALS,
    NotSeparable,
    Statement,
    needed,
    needed_inside,
    statements_of,
)

Globals = Mapping[str, Any]
_SCRIPTS = ("__main__", "__mp_main__")
_INFRASTRUCTURE = {"torch", "triton", "harness", *sys.stdlib_module_names}


class Uncapturable(Exception):
    """Says why a call cannot be written as a case."""


@dataclass(frozen=True)
class Address:
    file: Path
    name: str  # dotted
    module: str = ""  # empty for a script, which must not be imported
    package: str = ""  # that a script's relative imports start from
    lacks_torch: bool = False  # through which a plain target finds an operator

    @property
    def root(self) -> Path:
        """The folder that its module is imported from."""
        depth = self.module.count(".") + (self.file.stem == "__init__")
        return self.file.parents[depth]

    @property
    def is_lasting(self) -> bool:
        """Whether its name is no variable of one of a script's loops, or of a function that sets a global."""
        if self.module:
            return True
        binding = [each for each in statements_of(self.file) if self.name.partition(".")[0] in each.binds]
        return bool(binding) and not any(isinstance(each.node, ast.For | ast.While) for each in binding)

    @property
    def reads_the_command_line(self) -> bool:
        read = {name for each in self._statements() for name in each.code.co_names}
        return not read.isdisjoint({"argv", "parse_args", "parse_known_args"})

    def _statements(self) -> list[Statement]:
        if self.module:
            return []
        return needed(
            statements_of(self.file), [self.name.partition(".")[0]], self.name.startswith(OPERATORS)
        )

    def arguments(self, folder: Path) -> tuple[str, ...]:
        """Returns what `Program.find` takes, in a file of that folder."""
        place = self.module or os.path.relpath(self.file, folder)
        return (place, self.name, self.package) if self.package else (place, self.name)

    def target(self, folder: Path) -> str | None:
        """Returns a case's plain target for it, if one would do."""
        if self.lacks_torch or LOCALS in self.name:
            return None
        if self.module and is_installed(self.root):
            return f"{self.module}:{self.name}"
        is_alone = set(import_roots()) <= {self.file.parent} and "." not in self.module and not self.package
        if not is_alone or self.file.with_name("__init__.py").exists() or self.file.suffix != ".py":
            return None
        if not self.module:
            used = self._statements()
            does_more = not all(each.is_inert or each in used for each in statements_of(self.file))
            if does_more or self.reads_the_command_line or any(each.is_guarded for each in used):
                return None
        return f"{os.path.relpath(self.file, folder)}:{self.name}"


def is_infrastructure(scope: Globals) -> bool:
    """Whether a module is part of Python, torch, Triton or the harness."""
    top = str(scope.get("__name__")).partition(".")[0]
    if top in sys.stdlib_module_names:  # a program's own module may have such a name
        return str(scope.get("__file__") or _standard_library()).startswith(_standard_library())
    return top in _INFRASTRUCTURE


def programs_frame(frame: FrameType | None) -> FrameType | None:
    """Returns the innermost frame of the program's own code, from this one outwards."""
    while frame and is_infrastructure(frame.f_globals):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> str:
    """Returns `file:line`, with the file's path from the installation or from the working directory."""
    file = Path(frame.f_code.co_filename).absolute()
    homes = (home for home in (*site.getsitepackages(), str(Path.cwd())) if file.is_relative_to(home))
    return f"{file.relative_to(home) if (home := next(homes, None)) else file}:{frame.f_lineno}"


def address_of(thing: Any) -> Address:
    """Returns the address of a class, a function, a Triton kernel or a custom op's definition."""
    defined = _innermost(thing)
    scope = getattr(defined, "__globals__", None) or _class_globals(defined)
    name = getattr(defined, "__qualname__", "")
    for candidate in (name, *(key for key, value in scope.items() if _leads_to(value, thing))):
        found, path = _looked_up(scope, candidate), candidate
        while found is not thing and hasattr(found, "fn"):  # a jit function under its autotuner
            found, path = found.fn, f"{path}.fn"
        if found is thing and (address := address_in(scope, path)).is_lasting:
            return address
    return _local_address(scope, name)


def address_of_code(code: CodeType, scope: Globals) -> Address:
    """Returns the address of the function that runs this code, with whatever decorates it."""
    if getattr(_innermost(_looked_up(scope, code.co_qualname)), "__code__", None) is code:
        return address_in(scope, code.co_qualname)
    return _local_address(scope, code.co_qualname)


def address_in(scope: Globals, name: str) -> Address:
    file, module = Path(scope.get("__file__") or "").absolute(), str(scope.get("__name__"))
    if not file.is_file():
        raise Uncapturable("it is defined in a notebook or a string, and not in a file")
    lacks_torch = name.startswith(OPERATORS) and "torch" not in scope
    parts = [*file.parent.parts, file.name.partition(".")[0]][: -1 if file.stem == "__init__" else None]
    if module not in _SCRIPTS and parts[-module.count(".") - 1 :] == module.split("."):
        return Address(file, name, module, lacks_torch=lacks_torch)
    if file.suffix != ".py":
        raise Uncapturable(f"its file, {file}, is not one that Python imports")
    return Address(file, name, package=scope.get("__package__") or "", lacks_torch=lacks_torch)


def import_roots() -> list[Path]:
    """Returns the folders outside the installation that the program has imported from, in their order."""
    tops = (
        vars(each) for name, each in list(sys.modules.items()) if "." not in name and inspect.ismodule(each)
    )
    used = set()
    for scope in tops:
        if scope.get("__name__") not in (harness.__name__, "harness_pytest"):
            places = getattr(scope.get("__spec__"), "submodule_search_locations", None) or [
                scope.get("__file__")
            ]
            used |= {Path(place).absolute().parent for place in places if isinstance(place, str)}
    folders = dict.fromkeys(Path(entry).absolute() for entry in sys.path)
    return [folder for folder in folders if folder in used and not is_installed(folder)]


def roots_for(address: Address) -> list[Path]:
    own = [address.root] if address.module and not is_installed(address.root) else []
    return list(dict.fromkeys([*import_roots(), *own]))


def _local_address(scope: Globals, name: str) -> Address:
    function, _, local = name.rpartition(LOCALS)
    if not function or "<" in local:
        raise Uncapturable(f"no name in `{scope.get('__name__')}` leads to it")
    address = address_in(scope, name)
    try:
        needed_inside(address.file, function, local.partition(".")[0])
    except NotSeparable as reason:
        raise Uncapturable(str(reason)) from None
    return address


def _innermost(thing: Any) -> Any:
    """Returns the function under Triton's, torch's and ordinary decorators."""
    for _ in range(16):
        held = {} if isinstance(thing, type) else getattr(thing, "__dict__", {})
        inner = next((held[key] for key in ("fn", "_init_fn", "__wrapped__") if key in held), None)
        if (inner := inner or getattr(thing, "__func__", None)) is None:
            break
        thing = inner
    return thing


def _leads_to(value: Any, thing: Any) -> bool:
    is_tuner = type(value).__module__.startswith("triton.") and hasattr(value, "fn")
    return value is thing or (is_tuner and _leads_to(value.fn, thing))


def _looked_up(scope: Globals, name: str) -> Any:
    first, *others = name.split(".")
    return reduce(lambda owner, part: getattr(owner, part, None), others, scope.get(first))


def _class_globals(kind: Any) -> Globals:
    """Its module may be in no table, if that was loaded from a path."""
    name = getattr(kind, "__module__", "")
    scopes = (getattr(_innermost(each), "__globals__", {}) for each in getattr(kind, "__dict__", {}).values())
    own = next((scope for scope in scopes if scope.get("__name__") == name), None)
    return own or getattr(sys.modules.get(name), "__dict__", {"__name__": name})


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def is_installed(folder: Path) -> bool:
    homes = [*site.getsitepackages(), site.getusersitepackages(), _standard_library()]
    return any(folder.is_relative_to(home) for home in homes)
