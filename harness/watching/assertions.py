"""Wraps a suite's comparisons, and keeps by line what each that holds would also have accepted."""

import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from types import BuiltinFunctionType, FrameType, FunctionType, MethodDescriptorType
from typing import Any

import torch
from torch.overrides import handle_torch_function, has_torch_function, is_tensor_like

from harness.capturing.calls import PLAIN_TENSORS
from harness.capturing.imports import when_imported
from harness.capturing.naming import is_infrastructure, is_installed
from harness.watching.findings import Assertion
from harness.watching.weakness import weakness_of

MOST_CALLS = 200  # of one line, in one process
_KNOWN = {
    "torch": ("allclose", "isclose", "Tensor.allclose", "Tensor.isclose"),
    "torch.testing": ("assert_close", "assert_allclose"),
    "numpy": ("allclose", "isclose"),
    "numpy.testing": ("assert_allclose", "assert_almost_equal", "assert_array_almost_equal"),
    "triton.testing": ("assert_close",),
}
# A suite's own comparisons, such as `assert_verbose_allclose`
_HELPER = re.compile(
    r"_*((assert|check|verify|expect|compare)\w*(close|approx|near|similar|toleran|almost|equal|match|err)\w*"
    r"|(all|is|are)_?close\w*)",
    re.IGNORECASE,
)


@dataclass
class _Helper:
    """A call of one of the suite's own comparisons that is in progress."""

    place: str
    has_inner_assertion: bool = False


class _State(threading.local):
    helper: _Helper | None = None
    is_busy = False  # inside a library's comparison, or asking one again


class Assertions:
    def __init__(self, root: Path) -> None:
        self.by_place: dict[str, Assertion] = {}
        self._root, self._state = root, _State()
        self._wrappers: dict[int, Callable[..., Any]] = {}  # by the id of the original, and by their own
        self._scanned: set[Any] = set()
        for module, names in _KNOWN.items():
            when_imported(module, partial(self._wrap_known, module, names))

    def wrap_helpers(self, classes: Iterable[type]) -> None:
        """Finds the suite's own comparisons, in the modules imported so far and in these test classes."""
        for name in sys.modules.keys() - self._scanned:
            self._scanned.add(name)
            module = sys.modules.get(name)
            scope = vars(module) if inspect.ismodule(module) else {}
            file = scope.get("__file__")
            if isinstance(file, str) and not is_infrastructure(scope) and not is_installed(Path(file)):
                self._wrap_in(module)
        for kind in {base for each in classes for base in each.__mro__} - self._scanned:
            self._scanned.add(kind)
            if kind.__module__.partition(".")[0] not in sys.stdlib_module_names:
                self._wrap_in(kind)

    def _wrap_known(self, module: str, names: Iterable[str]) -> None:
        for path in names:
            *owners, name = path.split(".")
            owner = getattr(sys.modules[module], owners[0]) if owners else sys.modules[module]
            if function := getattr(owner, name, None):
                setattr(owner, name, wrapper := self._wrapped(function, is_known=True))
                wrapper.__module__, wrapper.__qualname__ = module, path  # where pickle will find it

    def _wrap_in(self, owner: Any) -> None:
        for name, value in list(vars(owner).items()):
            function = value.__func__ if isinstance(value, staticmethod) else value
            if id(function) in self._wrappers or (type(function) is FunctionType and _HELPER.fullmatch(name)):
                wrapper = self._wrappers.get(id(function)) or self._wrapped(function, is_known=False)
                setattr(owner, name, staticmethod(wrapper) if function is not value else wrapper)

    def _wrapped(self, function: Callable[..., Any], is_known: bool) -> Callable[..., Any]:
        is_builtin = isinstance(function, BuiltinFunctionType | MethodDescriptorType)

        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if torch.compiler.is_compiling() or self._state.is_busy:
                return function(*args, **kwargs)
            # A subclass of Tensor looks the function up in a table, which now holds this one.
            subclassed = [each for each in args if is_builtin and type(each) not in PLAIN_TENSORS]
            if any(map(is_tensor_like, subclassed)) and has_torch_function(subclassed):
                return handle_torch_function(watched, args, *args, **kwargs)
            return (self._known if is_known else self._own)(function, sys._getframe(1), args, kwargs)

        if is_builtin and (operator := torch.jit._builtins._find_builtin(function)):
            torch.jit._builtins._register_builtin(watched, operator)  # TorchScript must still know it
        self._wrappers[id(function)] = self._wrappers[id(watched)] = watched
        return watched

    def _known(self, function: Callable[..., Any], caller: FrameType, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        helper = self._state.helper
        with self._busy():
            result = function(*args, **kwargs)
            # What becomes of a mask is for the helper to say, which may well allow some mismatches.
            if helper and function.__name__ != "isclose":
                helper.has_inner_assertion |= self._try(function, helper.place, args, kwargs, result)
            elif not helper and (place := self._place(caller, is_assertion=result is None)):
                self._try(function, place, args, kwargs, result)
        return result

    def _own(self, function: Callable[..., Any], caller: FrameType, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        if self._state.helper or not (place := self._place(caller, is_assertion=True)):
            return function(*args, **kwargs)
        self._state.helper = helper = _Helper(place)
        try:
            result = function(*args, **kwargs)
        finally:
            self._state.helper = None
        if not helper.has_inner_assertion:
            with self._busy():
                self._try(function, place, args, kwargs, result)
        return result

    def _place(self, caller: FrameType, is_assertion: bool) -> str:
        """Returns `file:line`, or nothing for a comparison that a library makes for its own ends."""
        file = Path(caller.f_code.co_filename)
        shown = str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        is_a_test = "@pytest_ar" in caller.f_globals or "test" in shown.lower()
        if is_infrastructure(caller.f_globals) or not (
            is_a_test or (is_assertion and not is_installed(file))
        ):
            return ""
        return (
            ""
            if is_installed(file) and "@pytest_ar" not in caller.f_globals
            else f"{shown}:{caller.f_lineno}"
        )

    def _try(self, function: Callable[..., Any], place: str, args: Any, kwargs: Any, result: Any) -> bool:
        """Returns whether it was a comparison that held, of two results."""
        if place in self.by_place and self.by_place[place].calls >= MOST_CALLS:
            return True
        if found := weakness_of(function, args, kwargs, result):
            self.by_place.setdefault(place, Assertion()).add(found)
        return bool(found)

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._state.is_busy = True
        try:
            yield
        finally:
            self._state.is_busy = False
