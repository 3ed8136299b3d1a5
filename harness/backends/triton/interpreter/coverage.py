"""Notes which way a kernel's conditions, loops and masks went. The lines that ran follow from that."""

import ast
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from types import FunctionType
from typing import Any

import triton.language as tl

from harness.backends.observers import tell_coverage
from harness.backends.triton.compiler.errors import TRITON_FOLDER
from harness.backends.triton.interpreter.rewrite import placed_definition
from harness.backends.triton.interpreter.runtime import Runtime, as_jit_function
from harness.results.coverage import Event, Site

_ACCESSES = {
    id(function): list(inspect.signature(function).parameters).index("mask")
    for name, function in vars(tl).items()
    if name.startswith(("load", "store", "atomic_")) and "mask" in inspect.signature(function).parameters
}  # where each takes its mask


class CoveringRuntime(Runtime):
    """Each method that notes something is called by the kernel's own frame, which gives the line."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._functions: dict[FunctionType, str] = {}  # with their sources
        self._notes: set[tuple[str, int, str]] = set()

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function is tl.where and args and isinstance(args[0], tl.tensor):
            lanes = args[0].handle.data
            self._note("where", *["true"] * bool(lanes.any()), *["false"] * (not lanes.all()))
        if id(function) not in _ACCESSES:
            return super().call(function, *args, **kwargs)
        before, position = self.builder.masked_lanes, _ACCESSES[id(function)]
        result = super().call(function, *args, **kwargs)
        mask = args[position] if len(args) > position else kwargs.get("mask")
        if self.constant(mask) is not None or kwargs.get("boundary_check"):
            self._note("masked" if self.builder.masked_lanes > before else "mask")
        return result

    def call_JitFunction(self, function: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
        jitted = as_jit_function(function)
        self._functions[jitted.fn] = jitted.src
        return super().call_JitFunction(function, args, kwargs)

    def truth(self, condition: Any) -> bool:
        holds = super().truth(condition)
        self._note("true" if holds else "false")
        return holds

    def loop(self, steps: Any) -> Iterable[Any]:
        frame = sys._getframe(1)
        return self._counted(super().loop(steps), frame.f_code.co_filename, frame.f_lineno)

    def tell_coverage(self) -> None:
        walk = _Walk(self._notes)
        for function, source in self._functions.items():
            if not (file := function.__code__.co_filename).startswith(TRITON_FOLDER):
                walk.block(file, _definition(function, source).body, runs=True)
        tell_coverage(walk.reached, walk.possible)

    def _counted(self, steps: Iterable[Any], file: str, line: int) -> Iterator[Any]:
        for turn, step in enumerate(steps):
            self._notes.add((file, line, "repeated" if turn else "entered"))
            yield step

    def _note(self, *events: str) -> None:
        frame = sys._getframe(2)
        file, line = frame.f_code.co_filename, frame.f_lineno
        self._notes.update((file, line, event) for event in events)


_definition = cache(placed_definition)


class _Walk:
    """Follows a launch's notes through a function's statements."""

    def __init__(self, notes: set[tuple[str, int, str]]) -> None:
        self.reached: set[Site] = set()
        self.possible: set[Site] = set()
        self._notes: dict[tuple[str, int], set[str]] = {}
        for file, line, event in notes:
            self._notes.setdefault((file, line), set()).add(event)

    def block(self, file: str, statements: list[ast.stmt], runs: bool) -> bool:
        """Adds the statements' sites, and returns whether any program got past the last of them."""
        for statement in statements:
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                continue  # a docstring
            head = _head(statement)
            for line in range(statement.lineno, (head.end_lineno or head.lineno) + 1):
                self._add(Site(file, "line", line), runs)
                self._add_events(file, line, has_choice=line in _choices(head))
            runs = self._inside(file, statement, head.lineno, runs)
        return runs

    def _inside(self, file: str, statement: ast.stmt, line: int, runs: bool) -> bool:
        noted = self._notes.get((file, line), set())
        if isinstance(statement, ast.If):
            # An arm that has lines is named by them.
            if runs and not statement.orelse:
                self.possible.add(Site(file, "false", line))
            arms = (statement.body, "true"), (statement.orelse, "false")
            return sum(self.block(file, arm, way in noted) for arm, way in arms) > 0
        if isinstance(statement, ast.For | ast.While):
            if "entered" in noted:
                self.possible.add(Site(file, "repeated", line))
            self.block(file, statement.body, bool(noted & {"entered", "true"}))
        elif isinstance(statement, ast.With):
            return self.block(file, statement.body, runs)
        return runs and not isinstance(statement, ast.Return)

    def _add_events(self, file: str, line: int, has_choice: bool) -> None:
        if noted := self._notes.get((file, line)):
            is_choice = has_choice or "where" in noted
            events: dict[Event, bool] = {
                "true": is_choice,
                "false": is_choice,
                "masked": "mask" in noted,
                "repeated": False,
            }
            for event, is_possible in events.items():
                if is_possible or event in noted:
                    self._add(Site(file, event, line), event in noted)

    def _add(self, site: Site, is_reached: bool) -> None:
        (self.reached if is_reached else self.possible).add(site)


def _head(statement: ast.stmt) -> ast.expr | ast.stmt:
    """A statement less the block that it governs."""
    match statement:
        case ast.If(test=head) | ast.While(test=head) | ast.For(iter=head):
            return head
        case ast.With(items=items):
            return items[-1].context_expr
    return statement


@cache
def _choices(head: ast.AST) -> set[int]:
    """The lines of the conditions in `a if condition else b`."""
    return {node.test.lineno for node in ast.walk(head) if isinstance(node, ast.IfExp)}
