"""Reads a kernel's source for the numbers at which its behaviour may change."""

import ast
import inspect
import operator
import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from harness.backends.callers import Caller
from harness.backends.cuda import CudaKernel
from harness.backends.cuda.source import KernelSource

SIZES = range(3, 1 << 17)
MOST_FUNCTIONS = 200
_FOREIGN = {"torch", "triton", "numpy", "harness", "einops", *sys.stdlib_module_names}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.LShift: lambda number, bits: number << min(bits, 64),
    ast.Pow: lambda base, power: base ** min(power, 64),
}
_BOUNDING = {"min", "max", "minimum", "maximum", "clamp"}
_ABOUT_THE_MACHINE = re.compile("warp|stage|maxnreg|ctas|capability|version|major|minor", re.IGNORECASE)
_CPP_NOISE = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_CPP_NUMBER = re.compile(
    r"(?P<compared>\s[<>]=?\s*-?)?(?<![\w.])(?:1\s*<<\s*(?P<bits>\d\d?)|(?P<number>\d+(?P<point>\.\d*)?))f?(?![\w.])"
)


@dataclass
class Constants:
    """Each in the order found, with no repeat."""

    thresholds: dict[int, None] = field(default_factory=dict)  # sizes that something is compared with
    tiles: dict[int, None] = field(default_factory=dict)  # any other size: blocks, splits, limits
    values: dict[float, None] = field(default_factory=dict)  # magnitudes that device code compares with
    # By a variable's name, the strings that it is compared with.
    words: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, number: float, is_compared: bool = False, on_device: bool = False) -> None:
        if isinstance(number, int) and number in SIZES and (is_compared or number >= 8):
            (self.thresholds if is_compared else self.tiles)[number] = None
        if is_compared and on_device and 3 <= abs(number) <= 1e4:
            self.values[abs(number)] = None


def constants_of(kernels: Iterable[object], itemsize: int) -> Constants:
    """Follows the kernels through the functions, classes and CUDA sources that they name."""
    reader = _Reader(itemsize)
    for kernel in kernels:
        reader.follow(kernel)
    return reader.constants


class _Reader:
    def __init__(self, itemsize: int) -> None:
        self.constants = Constants()
        self._itemsize = itemsize
        self._seen: dict[int, object] = {}  # which also keeps each id from being used again
        self._functions = 0

    def follow(self, value: Any, on_device: bool = False) -> None:
        if id(value) in self._seen or self._functions > MOST_FUNCTIONS:
            return
        self._seen[id(value)] = value
        with suppress(Exception):  # any object may be met, and one that cannot be read only has no numbers
            self._read(value, on_device)

    def _read(self, value: Any, on_device: bool) -> None:
        if isinstance(value, FunctionType):
            self.follow(getattr(value, "__wrapped__", None), on_device)
            closure = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            nonlocals = {name: cell.cell_contents for name, cell in closure}
            self._read_code(value.__code__, value.__globals__ | nonlocals, on_device)
        elif isinstance(value, Caller):
            self._read_code(value.code, value.names, on_device)
        elif isinstance(value, CudaKernel):
            self.follow(value.source)
        elif isinstance(value, KernelSource):
            for text in value.texts().values():
                self._read_cpp(text)
        elif isinstance(value, Path) and value.suffix == ".cu" and value.is_file():
            self.follow(KernelSource.of(value, "", (), ()))
        elif isinstance(value, str) and "__global__" in value:
            self._read_cpp(value)
        else:
            for part in self._parts(value):
                self.follow(part, on_device or type(value).__name__ == "JITFunction")

    def _parts(self, value: Any) -> Iterator[object]:
        """Yields what a wrapper, a class or a tuner is made of."""
        if isinstance(value, partial):
            yield from (value.func, *value.args, *value.keywords.values())
        elif isinstance(value, type):
            yield from (
                member for kind in value.__mro__ if not _is_foreign(kind) for member in vars(kind).values()
            )
        elif isinstance(value, torch.nn.Module):
            yield type(value)
        elif callable(value) or hasattr(type(value), "run") or isinstance(value, staticmethod):
            for config in getattr(value, "__dict__", {}).get("configs", ()):
                for size in config.kwargs.values():
                    if type(size) is int:
                        self.constants.add(size)
            for name in ("__func__", "__self__", "__wrapped__", "fn", "_init_fn"):
                if inspect.getattr_static(value, name, None) is not None:
                    yield getattr(value, name)

    def _read_code(self, code: CodeType, names: dict[str, Any], on_device: bool) -> None:
        # By its globals, as a decorator's wrapper takes the module's name from what it wraps.
        if _is_foreign_module(names.get("__name__", "")):
            return
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
        self._functions += 1
        # The source of an inline extension lies beside the functions that call it.
        named: list[object] = [text for text in names.values() if isinstance(text, str)]

        def visit(node: ast.AST, is_compared: bool) -> None:
            if isinstance(node, ast.Raise | ast.JoinedStr) or _is_about_the_machine(node):
                return None
            if (number := self._number(node, names)) is not None:
                return self.constants.add(number, is_compared, on_device)
            if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name):
                words = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
                self.constants.words[node.left.id] |= dict.fromkeys(
                    word for word in words if type(word) is str
                )
            if isinstance(node, ast.Constant) and str(node.value).endswith(".cu"):
                named.append(Path(code.co_filename).parent / str(node.value))
            named.append(node.value if isinstance(node, ast.Constant) else _object(node, names))
            bounds = isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _BOUNDING
            for child in ast.iter_child_nodes(node):
                visit(child, isinstance(node, ast.Compare) or bounds)
            return None

        visit(tree, False)
        for value in named:
            self.follow(value, on_device)

    def _number(self, node: ast.AST, names: dict[str, Any]) -> Any:
        """Returns the value of an expression that is a constant number, or else None."""
        match node:
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return (number := self._number(operand, names)) and -number
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                with suppress(TypeError, ArithmeticError, ValueError):
                    return _ARITHMETIC[type(op)](self._number(left, names), self._number(right, names))
                return None
            case ast.Call(func=ast.Attribute(attr="element_size")) | ast.Attribute(attr="itemsize"):
                return self._itemsize
        value: Any = node.value if isinstance(node, ast.Constant) else _object(node, names)
        value = value.value if type(value).__name__ == "constexpr" else value
        return value if type(value) in (int, float) else None

    def _read_cpp(self, text: str) -> None:
        for found in _CPP_NUMBER.finditer(_CPP_NOISE.sub("", text)):
            number = (
                1 << int(found["bits"])
                if found["bits"]
                else (float if found["point"] else int)(found["number"])
            )
            self.constants.add(number, bool(found["compared"]), on_device=bool(found["point"]))


def _object(node: ast.AST, names: dict[str, Any]) -> object:
    """Returns the global that a name stands for, or the member of a module or class that it leads to."""
    if isinstance(node, ast.Attribute):
        owner = _object(node.value, names)
        is_own = isinstance(owner, ModuleType | type) and not _is_foreign(owner)
        return inspect.getattr_static(owner, node.attr, None) if is_own else None
    return names.get(node.id) if isinstance(node, ast.Name) else None


def _is_foreign(value: Any) -> bool:
    return _is_foreign_module(value.__name__ if isinstance(value, ModuleType) else value.__module__ or "")


def _is_foreign_module(module: str) -> bool:
    return module.partition(".")[0] in _FOREIGN and not module.startswith("harness.ops.")


def _is_about_the_machine(node: ast.AST) -> bool:
    match node:
        case ast.keyword(arg=str(name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return bool(_ABOUT_THE_MACHINE.search(name))
        case ast.Compare():
            return bool(
                re.search("capability|version|major|minor|ndim|\\.dim\\(|len\\(.*shape", ast.unparse(node))
            )
    return False
