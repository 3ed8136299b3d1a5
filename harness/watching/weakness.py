"""Asks a comparison that held about wrong results, without the suite noticing."""

import copy
import dis
import inspect
import io
import logging
import os
import re
import unittest
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import CellType, FunctionType
from typing import Any

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from harness.capturing.naming import is_installed
from harness.watching.faults import grossly_wrong, wrong_results
from harness.watching.findings import Assertion

MOST_ELEMENTS = 1 << 27
MOST_TENSORS = 8  # in one comparison of containers
_SIDES = ("actual", "expected", "input", "other", "desired")
_FAILS = re.compile(r"(?i)assert|fail|raise|close")


def weakness_of(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], result: Any
) -> Assertion | None:
    """Returns what one call would have accepted; None unless it compared two results, and held."""
    kwargs = {name: each for name, each in kwargs.items() if not (name == "msg" and callable(each))}
    with suppress(Exception, pytest.skip.Exception), _leaving_no_trace():
        if _held(result) and (result is not None or _may_raise(function)):
            return _weakness(function, args, kwargs)
    return None


def _weakness(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Assertion | None:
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
            replaced = {key: _expendable(each) for key, each in given.items()}
            replaced |= {sides[0]: tree_unflatten(changed, structure)}
            # A helper may be one that runs a kernel, and in place.
            replaced |= {key: tree_map_only(torch.Tensor, torch.clone, replaced[key]) for key in sides}
            try:
                positional, named = (
                    [replaced[at] for at in range(len(args))],
                    {key: replaced[key] for key in kwargs},
                )
                return _held(_with_expendable_variables(function)(*positional, **named))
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


def _may_raise(function: Callable[..., Any]) -> bool:
    """A helper that only records its failures, for the end of the test, must not be made to fail."""
    code = inspect.unwrap(function).__code__
    raises = any(each.opname == "RAISE_VARARGS" for each in dis.get_instructions(code))
    return raises or any(map(_FAILS.search, code.co_names))


def _expendable(value: Any) -> Any:
    """Returns a copy in which a helper may count its calls and list its failures."""
    if type(value) in (list, dict, set, Counter):
        return value.copy()
    if isinstance(value, unittest.TestCase):
        twin = copy.copy(value)
        vars(twin).update(
            {name: _expendable(each) for name, each in vars(value).items() if each is not value}
        )
        twin._outcome = None  # type: ignore[attr-defined]  # so that a subtest raises, and reports nothing
        return twin
    return value


def _with_expendable_variables(function: Callable[..., Any]) -> Callable[..., Any]:
    if type(function) is not FunctionType or is_installed(Path(function.__code__.co_filename)):
        return function
    read = set(function.__code__.co_names)
    scope = {name: _expendable(each) if name in read else each for name, each in function.__globals__.items()}
    cells = tuple(CellType(_expendable(cell.cell_contents)) for cell in function.__closure__ or ())
    twin = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
