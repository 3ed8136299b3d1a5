"""What a target's source says about it, read without importing anything."""

import ast
import re
import sys
import warnings
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path
from typing import Any

from harness.errors import UsageError

_OWN_PACKAGES = ("harness", "harness_kernels", "harness_cases")
# Decorators that are known to keep a function's parameters.
_TRANSPARENT = {"staticmethod", "jit", "autotune", "heuristics", "compile", "no_grad", "custom_fwd"}
_NOT_DECLARATION = re.compile(r"//[^\n]*|/\*.*?\*/|__launch_bounds__\s*\([^)]*\)", re.DOTALL)


@dataclass(frozen=True)
class SourceParameter:
    name: str
    required: bool = True
    keyword_only: bool = False
    annotation: str = ""  # for CUDA, the type
    default: Any = None  # where it is a literal


@dataclass(frozen=True)
class SourceSignature:
    parameters: tuple[SourceParameter, ...]
    variadic: bool = False
    decorators: tuple[str, ...] = ()
    is_template: bool = False

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]


def _source_file(module: str) -> Path | None:
    """Finds a module's source file, without asking others' import hooks, as they may run a build."""
    if module.endswith(".py"):
        return Path(module)
    package, *parts = module.split(".")
    if package not in _OWN_PACKAGES:
        stems = [Path(folder, package, *parts) for folder in (*sys.path, ".")] if package else []
    elif (spec := find_spec(package)) and spec.origin:
        stems = [Path(spec.origin).parent.joinpath(*parts)]
    else:
        return None
    files = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def is_foreign(module: str) -> bool:
    """Whether the module is from another package, so that its source depends on what is installed."""
    return not module.endswith((".py", ".cu")) and module.partition(".")[0] not in _OWN_PACKAGES


def definitions_in(module: str) -> list[str]:
    """The public functions and classes at the top of a module."""
    body = tree.body if (tree := _parse(_source(module) or b"")) else []
    found = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return [name for name in found if not name.startswith("_")]


def names_instead_of(name: str, module: str) -> set[str] | None:
    """What the module binds, if its source shows that `name` is not among it."""
    source = None if is_foreign(module) else _source(module)
    # Most targets are right, and a search is much quicker than a parse.
    if source is None or re.search(rb"^(def|class) %b\b" % name.encode(), source, re.MULTILINE):
        return None
    tree = _parse(source)
    names = _bound_names(tree) if tree else None
    return None if names is None or name in names else names


def _bound_names(tree: ast.Module) -> set[str] | None:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.alias(name="*") | ast.FunctionDef(name="__getattr__"):
                return None
            case ast.Name(id="globals" | "locals" | "vars" | "setattr" | "exec"):
                return None
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias(name=name, asname=alias):
                names.add(alias or name.split(".")[0])
    return names


def cuda_names(path: Path) -> set[str] | None:
    """Every word of a CUDA source; None when a header or a macro may bring others."""
    source = _cuda_source(path)
    return None if re.search(r'##|#\s*include\s*"', source) else set(re.findall(r"\w+", source))


def signature_of(target: str) -> SourceSignature | None:
    """Reads a target's signature from source; None unless plainly a function, Function or CUDA kernel."""
    module, _, name = target.rpartition(":")
    if module.endswith(".cu"):
        return _cuda_signature(Path(module), name)
    tree = _parse(_source(module) or b"")
    definition = _definition(tree.body, name.removesuffix(".apply")) if tree else None
    if isinstance(definition, ast.FunctionDef):
        return _signature(definition, skip=0)
    if isinstance(definition, ast.ClassDef) and "Function" in map(_last_name, definition.bases):
        forward = _definition(definition.body, "forward")
        takes_context = _definition(definition.body, "setup_context") is None
        return _signature(forward, skip=int(takes_context)) if isinstance(forward, ast.FunctionDef) else None
    return None


def _source(module: str) -> bytes | None:
    try:
        return path.read_bytes() if (path := _source_file(module)) else None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=64)
def _parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # importing it will say what is wrong, with the user's own traceback


def _definition(body: list[ast.stmt], name: str) -> ast.stmt | None:
    """The last statement that defines `name`, unless a later one may rebind it."""
    for statement in reversed(body):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            if statement.name == name:
                return statement
        elif any(_binds(node, name) for node in ast.walk(statement)):
            return None
    return None


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return name in (getattr(node, "name", None), getattr(node, "asname", None))


def _last_name(node: ast.expr) -> str:
    return ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2]


def _signature(function: ast.FunctionDef, skip: int) -> SourceSignature:
    def parameter(argument: ast.arg, default: ast.expr | None, keyword_only: bool) -> SourceParameter:
        annotation = ast.unparse(argument.annotation) if argument.annotation else ""
        return SourceParameter(argument.arg, default is None, keyword_only, annotation, _literal(default))

    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    parameters = [*map(parameter, positional, defaults, repeat(False))]
    parameters += map(parameter, arguments.kwonlyargs, arguments.kw_defaults, repeat(True))
    decorators = tuple(map(_last_name, function.decorator_list))
    variadic = bool(arguments.vararg or arguments.kwarg) or not _TRANSPARENT.issuperset(decorators)
    return SourceSignature(tuple(parameters[skip:]), variadic, decorators)


def _literal(node: ast.expr | None) -> Any:
    try:
        value = ast.literal_eval(node) if node else None
    except (TypeError, ValueError):
        return None
    return value if isinstance(value, int | float | str) else None


def _cuda_source(path: Path) -> str:
    try:
        return _NOT_DECLARATION.sub(" ", path.read_text(errors="replace"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _cuda_signature(path: Path, name: str) -> SourceSignature | None:
    source = _cuda_source(path)
    found = re.search(rf"([^;{{}}]*__global__[^;{{}}(]*)\b{re.escape(name)}\s*\(([^;{{}}()]*)\)\s*{{", source)
    if found is None:
        return None
    declarations = [re.fullmatch(r"(.*\W)(\w+)", part.strip(), re.DOTALL) for part in found[2].split(",")]
    parameters = tuple(SourceParameter(part[2], annotation=part[1].strip()) for part in declarations if part)
    return SourceSignature(parameters, is_template="template" in found[1]) if all(declarations) else None
