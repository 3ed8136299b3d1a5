"""The functions that Triton's code generator treats specially, or that build IR regions or attributes."""

import inspect
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import triton.language as tl
from triton.language.extra import cuda, libdevice

from harness.backends.triton.interpreter import reductions
from harness.backends.triton.interpreter.alignment import check_multiple
from harness.backends.triton.interpreter.runtime import Runtime


def _forward(function: Callable[..., Any], runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    return runtime.call(function, *args, **kwargs)


def _extreme(of_constants: Any, of_tensors: Any, runtime: Runtime, /, *values: Any, **kwargs: Any) -> Any:
    if any(isinstance(value, tl.tensor) for value in values):
        return reduce(partial(runtime.call, of_tensors, **kwargs), values)
    return of_constants(*map(runtime.constant, values))


def _static_range(runtime: Runtime, arg1: Any, arg2: Any = None, step: Any = None) -> range:
    steps = tl.range(arg1, arg2, step)
    return range(steps.start, steps.end, steps.step)


def _multiple_of(runtime: Runtime, input: Any, values: Any) -> Any:
    if isinstance(input, tl.tensor):
        multiples = runtime.constant(values)
        by_axis = [multiples] if isinstance(multiples, int) else [*map(runtime.constant, multiples)]
        check_multiple(input, by_axis, runtime.builder.leading_axes)
    return input


def _hint(runtime: Runtime, input: Any, values: Any) -> Any:
    return input


def _nothing(runtime: Runtime, *args: Any, **kwargs: Any) -> None:
    return None


_SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    range: partial(_forward, tl.range),
    print: partial(_forward, tl.device_print),
    min: partial(_extreme, min, tl.minimum),
    max: partial(_extreme, max, tl.maximum),
    tl.static_range: _static_range,
    tl.multiple_of: _multiple_of,
    **dict.fromkeys((tl.max_contiguous, tl.max_constancy), _hint),
    **dict.fromkeys((tl.static_assert, tl.assume, cuda.gdc_wait, cuda.gdc_launch_dependents), _nothing),
    **dict.fromkeys((tl.reduce, tl.tensor.reduce), reductions.reduce),
    **dict.fromkeys((tl.associative_scan, tl.tensor.associative_scan), reductions.scan),
    tl.core._reduce_with_indices: reductions.reduce_with_indices,
    tl.map_elementwise: reductions.map_elementwise,
    # The portable libdevice module holds empty functions, which each back end maps to its own.
    **{
        stub: partial(_forward, getattr(cuda.libdevice, name))
        for name, stub in inspect.getmembers(libdevice, inspect.isfunction)
        if hasattr(cuda.libdevice, name)
    },
}
# By identity, since what a kernel calls need not be hashable.
SUBSTITUTES = {id(function): substitute for function, substitute in _SUBSTITUTES.items()}
