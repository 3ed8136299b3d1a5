"""Python source under construction: names, literals, and function bodies that run as they are written."""

import ast
import builtins
import keyword
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.case.expression import FUNCTIONS, GRAMMAR_WORDS, evaluate, names_in
from harness.case.values import map_strings
from harness.inputs.assemble import TORCH_DTYPES

# The functions of the case's expressions that Python lacks, each defined only in a script that uses it.
HELPERS = {
    "cdiv": "def cdiv(a, b):\n    return int(-(-a // b))",
    "next_pow2": "def next_pow2(n):\n    return 1 << max(math.ceil(n) - 1, 0).bit_length()",
}
_IN_MATH = ("sqrt", "log2", "floor", "ceil", "prod")
_SCRIPT_NAMES = """
    torch os sys math runpy nan inf meta built returned before tensor stored got expected wrong index error
    inputs other_inputs run_kernel run_reference run_same_as second_forward
    repeats extents to_host note_extents checked builder interpreter prune_configs load_file
    as_numbers scaled_values
""".split()  # noqa: SIM905
_WORD = re.compile(
    r"""'[^']*'|"[^"]*"|(?<![\w.])(?:(?:upstream|grad|torch|tl)\.(?!\w+\(|shape))?[^\W\d]\w*"""
)


class NoScript(Exception):
    """Says why no script can stand alone."""


@dataclass(frozen=True)
class Code:
    text: str


Spellings = dict[str, Code]  # the case's names, as a script spells them


def literal(value: Any) -> str:
    match value:
        case Code(text):
            return text
        case np.generic():
            return literal(value.item())
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case torch.dtype():
            return str(value)
        case torch.device():
            return "device"
        case None | bool() | int() | float() | str() if type(value).__module__ == "builtins":
            return repr(value)
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case dict():
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    raise NoScript(f"the kernel is given a {type(value).__name__}, which cannot be written as a literal")


def names_read(source: str) -> set[str]:
    nodes = ast.walk(ast.parse(source))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


class Module:
    """The script's top level. `objects` holds what each of its names will be when it runs."""

    def __init__(self, constants: Mapping[str, Any]) -> None:
        self.imports: dict[str, None] = {}
        self.folders: dict[str, None] = {}
        self.definitions: dict[str, str] = {}
        helpers = {name: FUNCTIONS[name] for name in HELPERS}
        self.objects: dict[str, Any] = {"torch": torch, "math": math, **helpers}
        self._variables: dict[str, str] = {}
        self._constants = constants
        self.objects |= {self.variable(name): value for name, value in constants.items()}

    def variable(self, name: str) -> str:
        if name not in self._variables:
            self._variables[name] = self.unused(name)
        return self._variables[name]

    def unused(self, wanted: str) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", wanted)
        while self.is_taken(name):
            name += "_"
        return name

    def is_taken(self, name: str) -> bool:
        is_reserved = keyword.iskeyword(name) or name in _SCRIPT_NAMES or hasattr(builtins, name)
        return is_reserved or name in self.objects or name in self._variables.values()

    def assignments(self, used: set[str]) -> list[str]:
        needed = [name for name in self._constants if name != "device" and self.variable(name) in used]
        return [f"{self.variable(name)} = {literal(self._constants[name])}" for name in needed]

    def translate(self, value: Any, scope: Spellings) -> Any:
        """A case's argument, with each `$expression` in it as code."""
        return map_strings(value, lambda text: self.expression(text, scope), prefix="$")

    def expression(self, text: str, scope: Spellings) -> Code:
        needed = names_in(text)
        if text.strip() not in scope and all(self._constants.get(name, ...) is None for name in needed):
            # An absent input has strides of 0 here, and none in Python.
            return Code(literal(evaluate(text, {**TORCH_DTYPES, **self._constants})))

        def spelt(found: re.Match[str]) -> str:
            word = found[0]
            if word in FUNCTIONS and found.string[found.end() :].lstrip().startswith("("):
                return f"math.{word}" if word in _IN_MATH else word
            if word in scope:
                return scope[word].text
            if word in needed:
                return f"meta[{word!r}]"  # a grid may name what Triton's autotuner chooses
            is_python = word in GRAMMAR_WORDS and keyword.iskeyword(word)
            return word if is_python else literal(evaluate(word, TORCH_DTYPES))

        return Code(_WORD.sub(spelt, " ".join(text.split())))


class Body:
    """A function's lines. While it is `live` each one is run, since what a call returns decides the next."""

    def __init__(self, module: Module, live: bool) -> None:
        self.module, self.live = module, live
        self.lines: list[str] = []
        self.values: dict[str, Any] = {}

    def add(self, line: str) -> None:
        self.lines.append(line)
        if self.live:
            self.values = self.module.objects | self.values
            exec(line, self.values)

    def value_of(self, code: str) -> Any:
        return eval(code, self.module.objects | self.values)

    def assign(self, variable: str, code: str, value: Any) -> None:
        """Adds an assignment without running it, for code that `value_of` has run already."""
        self.lines.append(f"{variable} = {code}")
        self.values[variable] = value

    def as_function(self, name: str) -> str:
        return "\n    ".join([f"def {name}():", *self.lines])
