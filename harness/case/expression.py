"""The one expression grammar. Python's parser reads the text; only the forms below are ever computed."""

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Real
from typing import Any

from harness.case import limits
from harness.case.spelling import canonical_dtype, suggest
from harness.errors import UsageError

Names = Mapping[str, Any]
Compute = Callable[[Names], Any]


class ExpressionError(UsageError):
    pass


def evaluate(text: str, names: Names) -> Any:
    compute = _parsed(text).compute
    try:
        return compute(names)
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ExpressionError(f"cannot compute `{text}`: {error}") from None


def names_in(text: str) -> set[str]:
    """The names that `text` needs. Dtype names are not among them."""
    return set(_parsed(text).names)


def strides_in(text: str) -> set[tuple[str, int]]:
    """Each tensor and axis whose stride `text` reads."""
    return _parsed(text).strides


def words_in(text: str) -> set[str]:
    """Whatever could be a name in `text`, whether or not it parses."""
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*", text))


def next_pow2(number: float) -> int:
    return 1 << max(math.ceil(number) - 1, 0).bit_length()


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > limits.INTEGER_BITS:
        raise OverflowError("the result is too large")
    return base**exponent


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps `*` from repeating a string or a tuple, and any result from growing without bound."""

    def checked(*operands: Any) -> Any:
        for operand in operands:
            if not isinstance(operand, Real):
                kind = repr(operand) if isinstance(operand, str | tuple | None) else type(operand).__name__
                raise TypeError(f"{kind} is not a number")
        result = function(*operands)
        if isinstance(result, complex):
            raise ValueError("the result is not a real number")
        if isinstance(result, int) and result.bit_length() > limits.INTEGER_BITS:
            raise OverflowError("the result is too large")
        return result

    return checked


def _axes(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _equal(left: Any, right: Any) -> bool:
    return left is right if left is None or right is None else left == right


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda value, bits: value * _power(2, bits),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPERATORS: dict[Any, Callable[..., Any]] = {
    **{kind: _on_numbers(function) for kind, function in _ARITHMETIC.items()},
    ast.Eq: _equal,
    ast.Is: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.IsNot: lambda left, right: not _equal(left, right),
    ast.Not: operator.not_,
}
_NUMERIC: list[Any] = [next_pow2, min, max, math.sqrt, math.log2, abs, math.floor, math.ceil, int, float]
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cdiv": _on_numbers(lambda a, b: int(-(-a // b))),
    **{function.__name__: _on_numbers(function) for function in _NUMERIC},
    "prod": lambda axes: _on_numbers(lambda *sizes: math.prod(sizes))(*_axes(axes)),
    "len": lambda axes: len(_axes(axes)),
}
_METHODS = ("stride", "size", "numel", "dim", "element_size")
_ATTRIBUTES = ("shape", "ndim", "dtype", "device", "T", "mT")
_PREFIXES = ("upstream", "grad", "torch", "tl")
_CONSTANTS = {"true": True, "false": False, "null": None, "inf": math.inf}

# `in` and `lambda` are natural names for a dimension and a param, so they are hidden from the parser.
GRAMMAR_WORDS = frozenset({"if", "else", "and", "or", "not", "is", "True", "False", "None", *_CONSTANTS})
_HIDDEN = re.compile(rf"""('[^']*'|"[^"]*")|\b({"|".join(set(keyword.kwlist) - GRAMMAR_WORDS)})\b""")
_DISGUISE = "_keyword_"


def _call_method(method: str, tensor: Any, *arguments: Any) -> Any:
    if tensor is None and method in ("stride", "numel"):
        return 0  # what launchers pass beside the null pointer of an absent input
    return getattr(tensor, method)(*arguments)


class _Expression:
    def __init__(self, text: str) -> None:
        if len(text) > limits.EXPRESSION_CHARACTERS:
            raise ExpressionError(f"an expression has at most {limits.EXPRESSION_CHARACTERS} characters")
        self.text = text
        self.names: set[str] = set()
        self.strides: set[tuple[str, int]] = set()
        source = _HIDDEN.sub(lambda found: found[1] or _DISGUISE + found[2], " ".join(text.split()))
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ExpressionError(f"`{text}` is not a number or an expression") from None
        self.compute = self._build(tree.body, 0)

    def _build(self, node: ast.expr, depth: int) -> Compute:
        if depth > limits.EXPRESSION_DEPTH:
            raise ExpressionError(f"an expression nests at most {limits.EXPRESSION_DEPTH} deep")

        def build(*children: ast.expr) -> list[Compute]:
            return [self._build(child, depth + 1) for child in children]

        def apply(function: Callable[..., Any], *children: ast.expr) -> Compute:
            parts = build(*children)
            return lambda names: function(*[part(names) for part in parts])

        match node:
            case ast.Constant(value=int() | float() | str() | None as value):
                return lambda names: value
            case ast.Name(id=name):
                return self._lookup(name)
            case ast.Attribute(value=ast.Name(id=prefix), attr=name) if (
                prefix in _PREFIXES and name not in _ATTRIBUTES
            ):
                return self._lookup(f"{prefix}.{name}")
            case ast.Attribute(value=tensor, attr=name) if name in _ATTRIBUTES:
                return apply(operator.attrgetter(name), tensor)
            case ast.Attribute(attr=name):
                raise self._unknown(name, [*_ATTRIBUTES, *(f"{method}()" for method in _METHODS)])
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in FUNCTIONS:
                    raise self._unknown(name, list(FUNCTIONS))
                return apply(FUNCTIONS[name], *arguments)
            case ast.Call(func=ast.Attribute(value=tensor, attr=method), args=arguments, keywords=[]):
                if method not in _METHODS:
                    raise self._unknown(method, [*_METHODS, *FUNCTIONS])
                if method == "stride" and len(arguments) == 1:
                    with suppress(ValueError):  # an axis that is computed
                        owner = ast.unparse(tensor).replace(_DISGUISE, "")
                        self.strides.add((owner, ast.literal_eval(arguments[0])))
                return apply(partial(_call_method, method), tensor, *arguments)
            case ast.Subscript(value=sequence, slice=index):
                return apply(operator.getitem, sequence, index)
            case ast.Tuple(elts=items) if depth > 0 or self.text.strip().startswith("("):
                return apply(lambda *values: values, *items)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
            case ast.BinOp(op=ast.BitXor()):
                raise ExpressionError(f"`^` in `{self.text}` is not a power: write `**`")
            case ast.Compare(left=left, ops=ops, comparators=rest):
                tests = [_OPERATORS[type(op)] for op in ops]
                return apply(lambda *terms: all(map(operator.call, tests, terms, terms[1:])), left, *rest)
            case ast.BoolOp(op=op, values=values):
                return _short_circuit(build(*values), stop_at=isinstance(op, ast.Or))
            case ast.IfExp():
                condition, then, otherwise = build(node.test, node.body, node.orelse)
                return lambda names: then(names) if condition(names) else otherwise(names)
        raise ExpressionError(f"`{self.text}` is not a number or an expression")

    def _unknown(self, name: str, choices: list[str]) -> ExpressionError:
        return ExpressionError(f"unknown `{name}` in `{self.text}`; {suggest(name, choices)}")

    def _lookup(self, written: str) -> Compute:
        name = written.replace(_DISGUISE, "")
        if name in _CONSTANTS:
            return lambda names: _CONSTANTS[name]
        # `half` and `long` are likelier to be dimensions than dtypes.
        dtype = canonical_dtype(name) if name == "bool" or not name.isalpha() else None
        if dtype:
            return lambda names: names[name] if name in names else names.get(dtype, dtype)
        self.names.add(name)

        def lookup(names: Names) -> Any:
            if name not in names:
                raise LookupError(f"`{name}` is not defined; {suggest(name, names)}".rstrip("; "))
            return names[name]

        return lookup


def _short_circuit(parts: list[Compute], stop_at: bool) -> Compute:
    def compute(names: Names) -> Any:
        for part in parts[:-1]:
            if bool(value := part(names)) is stop_at:
                return value
        return parts[-1](names)

    return compute


_parsed = lru_cache(maxsize=4096)(_Expression)
