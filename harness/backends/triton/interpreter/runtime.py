"""What Python's syntax means inside a kernel, following Triton's code generator.

Compile-time values are plain Python values here. Everything else is a `tl.tensor` over a NumPy array.
"""

import builtins
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial, reduce
from typing import Any, Self

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from harness.backends.triton.compiler.twins import JITTED, TENSOR_METHODS, jit_twin
from harness.backends.triton.interpreter import loops
from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.formats import decode
from harness.backends.triton.interpreter.product_sums import ProductSums
from harness.backends.triton.interpreter.replay import Recordings, call_as_compiler, call_builtin
from harness.backends.triton.interpreter.rewrite import rewritten
from harness.errors import Unsupported

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_RETURNS_CONSTANTS = hasattr(CodeGenerator, "decide_return_type")  # Triton 3.6 makes a scalar of each


def as_jit_function(kernel: Any) -> JITFunction:
    if isinstance(kernel, InterpretedFunction):
        return jit_twin(kernel)
    if kernel.is_gluon():
        raise Unsupported(f"{kernel.__name__} is a Gluon kernel, which only a GPU can run")
    return kernel


@cache
def _compiler_parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters) & {"_semantic", "_generator"}


def _constant(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def _comparable(value: Any) -> Any:
    """A kernel has one kind of sequence, however it was written."""
    return tuple(map(_constant, value)) if isinstance(value, list | tl.tuple) else value


class Runtime:
    constant = staticmethod(_constant)
    slice = builtins.slice

    def __init__(self, builder: Builder, recordings: Recordings, substitutes: Mapping[int, Any]) -> None:
        self.builder, self._recordings, self._substitutes = builder, recordings, substitutes
        self.semantic = TritonSemantic(builder)
        self.product_sums: ProductSums | None = None

    def with_builder(self, builder: Builder) -> Self:
        """Returns a fresh runtime for the same launch."""
        return type(self)(builder, self._recordings, self._substitutes)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        function = _constant(function)
        if isinstance(function, JITTED):
            return self.call_JitFunction(function, args, kwargs)
        owner = getattr(function, "__self__", None)
        plain = getattr(function, "__func__", function)
        bound = args if plain is function else (owner, *args)
        if substitute := self._substitutes.get(id(plain)):
            return substitute(self, *bound, **kwargs)
        if tl.core.is_builtin(function) or isinstance(owner, tl.core.base_value):
            wanted = _compiler_parameters(plain)
            if wanted == {"_semantic"} and plain.__module__.startswith("triton.language"):
                return _constant(call_builtin(self._recordings, self.semantic, plain, bound, kwargs))
            for name in wanted:
                kwargs[name] = self.semantic if name == "_semantic" else self
            return _constant(call_as_compiler(function, args, kwargs))
        if not isinstance(function, type) or function in (int, float):
            args = tuple(map(_constant, args))
        return _constant(function(*args, **kwargs))

    def call_JitFunction(self, function: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        """Named as Triton's built-ins call it on their `_generator`."""
        function = as_jit_function(function)
        result = rewritten(function.fn, function.src)(self, *args, **kwargs)
        if self.product_sums and function.fn is tl.sum.fn:
            return self.product_sums.as_compiled(result, next(iter(args), kwargs.get("input")))
        return result if _RETURNS_CONSTANTS else self.variable(result)

    def attribute(self, owner: Any, name: str) -> Any:
        if name == "T" and isinstance(owner, tl.tensor):
            return self.call(tl.permute, owner, (1, 0))
        if name in TENSOR_METHODS and isinstance(owner, tl.tensor):
            return partial(self.call, TENSOR_METHODS[name], owner)
        if name in ("value", "type") and not hasattr(owner, name):
            owner = tl.constexpr(owner)
        elif isinstance(owner, tl.constexpr) and name not in ("value", "type"):
            owner = owner.value
        value = getattr(owner, name)
        if isinstance(value, JITTED) and isinstance(owner, tl.core.base_value):
            return partial(self.call, value, owner)
        return value

    def item(self, owner: Any, index: Any) -> Any:
        owner = _constant(owner)
        if isinstance(owner, tl.core.base_value):
            return self.call(self.attribute(owner, "__getitem__"), index)
        return owner[_constant(index)]

    def binary(self, name: str, lhs: Any, rhs: Any) -> Any:
        lhs, rhs = _constant(lhs), _constant(rhs)
        if isinstance(lhs, tl.tensor):
            result = self._operator(name, lhs, rhs)
            if self.product_sums and name == "mul":
                self.product_sums.note_product(result, lhs, rhs)
            return result
        if isinstance(rhs, tl.tensor):
            return self._operator(_MIRRORED.get(name, f"r{name}"), rhs, lhs)
        lhs, rhs = _comparable(lhs), _comparable(rhs)
        if isinstance(lhs, tl.core.base_value):
            return self.call(self.attribute(lhs, f"__{name}__"), rhs)
        return getattr(operator, f"__{name}__")(lhs, rhs)

    def unary(self, name: str, operand: Any) -> Any:
        if isinstance(operand, tl.tensor):
            return self._operator(name, operand)
        return getattr(operator, f"__{name}__")(_constant(operand))

    def logical(self, name: str, *operands: Callable[[], Any]) -> Any:
        """`and` and `or` stop early at a constant only. Tensors are all evaluated, and combined by lane."""
        tensors = []
        for operand in operands:
            value = _constant(operand())
            if isinstance(value, tl.tensor):
                tensors.append(value)
            elif bool(value) == (name == "or"):
                return value
        return reduce(getattr(self.semantic, f"logical_{name}"), tensors) if tensors else value

    def variable(self, value: Any) -> Any:
        """Assignment makes a number a run-time scalar, with that type's rounding and overflow."""
        if isinstance(value, tl.tensor):
            return value
        value = _constant(value)
        if isinstance(value, int | float):
            return self.semantic.to_tensor(value)
        if isinstance(value, tl.tuple):
            items = list(map(self.variable, value))
            return tl.tuple(items, tl.tuple_type(tl.tuple(items).type.types, value.type.fields))
        if isinstance(value, tuple | list):
            items = list(map(self.variable, value))
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        return value

    def chosen(self, condition: Any, value: Any) -> Any:
        """The value of `a if condition else b`. Chosen at run time, a number is a run-time scalar."""
        return self.variable(value) if isinstance(condition, tl.tensor) else value

    def truth(self, condition: Any) -> bool:
        if isinstance(condition, tl.condition):
            condition = condition.condition
        if not isinstance(condition, tl.tensor):
            return bool(condition)
        return self.builder.agreed(decode(condition.handle.data, condition.dtype) != 0)

    def loop(self, steps: Any) -> Iterable[Any]:
        return loops.indices(self.semantic, steps) if isinstance(steps, tl.range) else steps

    def after_loop(self, steps: Any) -> tl.tensor | None:
        """Returns what becomes of the loop's variable. An unrolled loop leaves it as it is."""
        return loops.spent_index(self.semantic, steps) if isinstance(steps, tl.range) else None

    def check(self, condition: Any, message: Any) -> None:
        if self.builder.options.debug:
            self.call(tl.device_assert, condition, message)

    def _operator(self, name: str, *operands: Any) -> tl.tensor:
        method = getattr(tl.tensor, f"__{name}__")
        return call_builtin(self._recordings, self.semantic, method, operands, {})
