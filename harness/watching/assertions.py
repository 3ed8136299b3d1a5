"""Wraps a suite's comparisons. Each that holds is asked again, about a wrong result."""

import inspect
import io
import logging
import os
import re
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from harness.capturing.imports import when_imported
from harness.capturing.naming import is_infrastructure, is_installed
from harness.watching.faults import grossly_wrong, wrong_results
from harness.watching.findings import Assertion

MOST_CALLS = 200  # of one line, in one process
MOST_ELEMENTS = 1 << 27
MOST_TENSORS = 8  # in one comparison of containers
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
_SIDES = ("actual", "expected", "input", "other", "desired")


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
                setattr(owner, name, self._wrapped(function, is_known=True))

    def _wrap_in(self, owner: Any) -> None:
        for name, value in list(vars(owner).items()):
            function = value.__func__ if isinstance(value, staticmethod) else value
            if id(function) in self._wrappers or (type(function) is FunctionType and _HELPER.fullmatch(name)):
                wrapper = self._wrappers.get(id(function)) or self._wrapped(function, is_known=False)
                setattr(owner, name, staticmethod(wrapper) if function is not value else wrapper)

    def _wrapped(self, function: Callable[..., Any], is_known: bool) -> Callable[..., Any]:
        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if torch.compiler.is_compiling() or self._state.is_busy:
                return function(*args, **kwargs)
            return (self._known if is_known else self._own)(function, sys._getframe(1), args, kwargs)

        if isinstance(function, type(torch.add)) and (
            operator := torch.jit._builtins._find_builtin(function)
        ):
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
        with suppress(Exception, pytest.skip.Exception), _leaving_no_trace():
            if _held(result) and (found := _weakness(function, args, kwargs)):
                self.by_place.setdefault(place, Assertion()).add(found)
                return True
        return False

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._state.is_busy = True
        try:
            yield
        finally:
            self._state.is_busy = False


def _weakness(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Assertion | None:
    """Returns what one call would have accepted; None if it is no comparison of two results."""
    named = sorted(kwargs, key=lambda name: _SIDES.index(name) if name in _SIDES else len(_SIDES))
    given: dict[int | str, Any] = dict([*enumerate(args), *((name, kwargs[name]) for name in named)])
    sides = [key for key, value in given.items() if any(map(_is_array, tree_leaves(value)))]
    if len(sides) < 2:
        return None
    (leaves, structure), others = tree_flatten(given[sides[0]]), tree_leaves(given[sides[1]])
    accepted: dict[str, float] = {}
    pairs = [
        (at, *pair) for at, pair in enumerate(zip(leaves, others, strict=True)) if all(map(_is_array, pair))
    ]
    was_tried = False
    for at, actual, expected in pairs[:MOST_TENSORS]:

        def accepts(wrong: torch.Tensor, at: int = at, like: Any = actual) -> bool:
            changed = [*leaves[:at], wrong if torch.is_tensor(like) else wrong.numpy(), *leaves[at + 1 :]]
            replaced = given | {sides[0]: tree_unflatten(changed, structure)}
            # A helper may be one that runs a kernel, and in place.
            replaced |= {key: tree_map_only(torch.Tensor, torch.clone, replaced[key]) for key in sides}
            try:
                return _held(
                    function(
                        *(replaced[at] for at in range(len(args))), **{key: replaced[key] for key in kwargs}
                    )
                )
            except (AssertionError, pytest.fail.Exception):
                return False

        actual, expected = (
            torch.as_tensor(each.copy()) if isinstance(each, np.ndarray) else each.detach()
            for each in (actual, expected)
        )
        if actual.dtype == torch.bool or actual.numel() > MOST_ELEMENTS or not expected.any():
            continue
        passed = [fault for fault, wrong in wrong_results(actual) if accepts(wrong)]
        if passed and accepts(grossly_wrong(actual)):
            continue  # it does not compare this tensor at all
        was_tried = True
        rms = expected.abs().float().nan_to_num(0, 0, 0).square().mean().sqrt().item() if passed else 0.0
        accepted |= dict.fromkeys(passed, rms)
    if not was_tried:
        return None
    return Assertion(
        calls=1,
        weak_calls=bool(accepted),
        accepted=Counter(accepted.keys()),
        test=os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0],
        faults_there=len(accepted),
        rms_there=min(accepted.values(), default=0.0),
    )


def _is_array(value: Any) -> bool:
    return type(value) in (torch.Tensor, torch.nn.Parameter, np.ndarray)


def _held(result: Any) -> bool:
    if _is_array(result) and result.dtype in (torch.bool, np.bool_):
        return bool(result.all())
    return result is None or (isinstance(result, bool | np.bool_) and bool(result))


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    logged = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            _disable_current_modes(),
            torch.random.fork_rng(gpus, device_type="cuda"),
            torch.no_grad(),
        ):
            yield
    finally:
        logging.disable(logged)
