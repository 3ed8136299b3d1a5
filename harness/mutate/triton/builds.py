"""Swaps a mutant's source into a Triton kernel, and compares its IR with the original's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITFunction

from harness.backends.triton.compiler.errors import TRITON_FOLDER
from harness.backends.triton.compiler.specialization import Specialization
from harness.backends.triton.compiler.stages import Compilation
from harness.backends.triton.compiler.twins import JITTED, posing_as_twins
from harness.backends.triton.interpreter.rewrite import placed_definition
from harness.backends.triton.interpreter.runtime import as_jit_function
from harness.backends.triton.stand_in import driver_stand_in
from harness.mutate.records import Likeness, Mutant
from harness.mutate.triton.faults import mutants_of

_NOT_THE_USERS = (TRITON_FOLDER, f"{Path(__file__).parents[2]}/")
_original_ir: dict[str, str | None] = {}  # by build


class TritonBuild:
    """A kernel with one launch's types and constexprs. Its integers and pointers may have any value."""

    def __init__(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        kernel = as_jit_function(kernel)
        self._functions = _with_callees([kernel, *args, *kwargs.values()])
        variables = {parameter.name for parameter in kernel.params if not parameter.is_constexpr}

        def general(name: str, value: Any) -> Any:
            """The JIT makes a constant of an integer that is 1, and that would hide a stride's mutants."""
            return 2 if name in variables and type(value) is int and value == 1 else value

        args = (*map(general, kernel.arg_names, args), *args[len(kernel.arg_names) :])
        with driver_stand_in():
            specialization = Specialization(
                kernel, args, {name: general(name, kwargs[name]) for name in kwargs}
            )
        source = specialization.unaligned
        self._compilation = Compilation(source, specialization.options)
        self.key = repr((_place(kernel.fn), source.signature, source.constants))

    @property
    def mutants(self) -> list[Mutant]:
        return [mutant for each in self._functions for mutant in _mutants(each.fn, each.src)]

    @contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[None]:
        """Puts the mutant in the original's place, if this kernel calls it and it is not there yet."""
        is_called = any(_place(each.fn) == (mutant.file, mutant.definition) for each in self._functions)
        swapped = [each for each in self._functions if is_called and "_mutant" not in vars(each)]
        states, originals = _states(mutant), [vars(each) for each in swapped]
        for each in swapped:
            each.__dict__ = states.get(each.fn) or states.setdefault(each.fn, _uncompiled(each, mutant))
        try:
            yield None
        finally:
            for each, original in zip(swapped, originals, strict=True):
                each.__dict__ = original

    def likeness(self, mutant: Mutant) -> Likeness:
        if self.key not in _original_ir:
            _original_ir[self.key] = self._ir()
        with self.mutated(mutant):
            if (code := self._ir()) is None or code != _original_ir[self.key]:
                return "differs"
        # The front end looks up names only in the branches that it takes.
        undefined = "(_undefined_" + "\n" * mutant.edit.replacement.count("\n") + ")"
        with self.mutated(replace(mutant, edit=mutant.edit._replace(replacement=undefined))):
            return "same" if self._ir() is None else "dead"

    def _ir(self) -> str | None:
        """Returns the optimised Triton IR with no source positions, or None if it does not compile."""
        try:
            with driver_stand_in(), posing_as_twins():
                return self._compilation.bare_ttir()
        except Exception:
            return None


def is_users(function: Any) -> bool:
    return not function.fn.__code__.co_filename.startswith(_NOT_THE_USERS)


@lru_cache(maxsize=64)
def _states(mutant: Mutant) -> dict[FunctionType, dict[str, Any]]:
    """Each function's attributes under a mutant. They hold what it compiled to, for its next point."""
    return {}


def _uncompiled(function: JITFunction, mutant: Mutant) -> dict[str, Any]:
    is_target = _place(function.fn) == (mutant.file, mutant.definition)
    return vars(function) | {
        "_mutant": mutant,
        "_src": mutant.edit.applied(function.src) if is_target else function.src,
        "hash": None,
        "device_caches": defaultdict(function.create_binder),
    }


@cache
def _mutants(function: FunctionType, source: str) -> list[Mutant]:
    return mutants_of(source, *_place(function))


@cache
def _place(function: FunctionType) -> tuple[str, int]:
    return function.__code__.co_filename, placed_definition(function, "def any(): pass").lineno


def _with_callees(values: list[Any]) -> list[JITFunction]:
    """Returns the user's jit functions among the values, and those that they may call."""
    found: dict[FunctionType, JITFunction] = {}
    while values:
        value = values.pop()
        value = value.value if isinstance(value, tl.constexpr) else value
        if not isinstance(value, JITTED) or value.fn in found:
            continue
        if is_users(value):
            found[value.fn] = as_jit_function(value)
            values += _mentioned(value.fn)
    return list(found.values())


def _mentioned(function: FunctionType) -> list[Any]:
    """Returns the globals and free variables that a function names, also as attributes of a module."""
    names = function.__code__.co_names
    values = [
        *map(function.__globals__.get, names),
        *(cell.cell_contents for cell in function.__closure__ or ()),
    ]
    modules = set()
    for value in values:  # which grows
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            values += map(vars(value).get, names)
    return values
