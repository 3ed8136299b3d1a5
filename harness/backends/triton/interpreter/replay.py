"""Runs each of Triton's built-ins through the front end once for given types, and replays it afterwards.

Checking types costs several times as much as computing. A built-in is part of a compiler, so the builder
calls that it makes depend on its arguments' types and constants, and never on a tensor's values.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import TensorHandle


class _Slot(int):
    """Stands for a handle: the arguments' come first, and then each step's result."""


@dataclass
class _Recording:
    steps: list[tuple[str, list[Any]]] = field(default_factory=list)  # a builder method and its arguments
    result_slot: _Slot | None = None
    result_fields: dict[str, Any] = field(default_factory=dict)

    def play(self, builder: Any, handles: list[Any]) -> tl.tensor:
        for method, args in self.steps:
            handles.append(getattr(builder, method)(*[handles[a] if type(a) is _Slot else a for a in args]))
        result = tl.tensor.__new__(tl.tensor)
        vars(result).update(self.result_fields)
        result.handle = None if self.result_slot is None else handles[self.result_slot]
        return result


Recordings = dict[Hashable, _Recording | None]  # None where a call cannot be replayed


def call_builtin(
    recordings: Recordings,
    semantic: TritonSemantic,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    values = (*args, *kwargs.values())
    try:
        key = (function, *kwargs, len(args), *[_signature(value) for value in values])
    except _Opaque:
        return call_as_compiler(function, args, kwargs | {"_semantic": semantic})
    if recording := recordings.get(key):
        return recording.play(semantic.builder, [v.handle for v in values if type(v) is tl.tensor])
    if key in recordings:
        return call_as_compiler(function, args, kwargs | {"_semantic": semantic})

    recorder = _Recorder(semantic.builder)
    args = tuple(map(recorder.take, args))
    kwargs = {name: recorder.take(value) for name, value in kwargs.items()}
    result = call_as_compiler(function, args, kwargs | {"_semantic": TritonSemantic(recorder)})
    recordings[key] = recorder.finish(result)
    return result


def call_as_compiler(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The compiler hands a built-in its numbers and strings as `tl.constexpr`."""

    def wrapped(value: Any) -> Any:
        return tl.constexpr(value) if isinstance(value, int | float | str) else value

    return function(*map(wrapped, args), **{name: wrapped(value) for name, value in kwargs.items()})


class _Opaque(Exception):
    """An argument that is neither a plain tensor nor a constant."""


def _signature(value: Any) -> Hashable:
    if type(value) is tl.tensor and type(value.handle) is TensorHandle:
        return value.type.name
    return (_constant_signature(value),)


def _constant_signature(value: Any) -> Hashable:
    if value is None or isinstance(value, int | float | str | slice | tl.dtype | tl.PropagateNan):
        return repr(value)  # which keeps 1, 1.0 and True apart, and 0.0 from -0.0
    if isinstance(value, tl.constexpr):
        return _constant_signature(value.value)
    if isinstance(value, tuple | list | tl.tuple):
        return tuple(map(_constant_signature, value))
    raise _Opaque


class _Recorder:
    """A builder that notes the calls that it passes on."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder
        self._handles: list[Any] = []
        self._recording = _Recording()
        self._replayable = True

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._builder, name)
        return partial(self._record, name) if callable(value) else value

    def take(self, argument: Any) -> Any:
        """Gives a tensor a handle of its own, so that `x * x` is not remembered for `x * y`."""
        if type(argument) is not tl.tensor:
            return argument
        self._handles.append(TensorHandle(argument.handle.data, argument.handle.dtype))
        return tl.tensor(self._handles[-1], argument.type)

    def finish(self, result: Any) -> _Recording | None:
        if not self._replayable or type(result) is not tl.tensor:
            return None
        if result.handle is not None:
            self._recording.result_slot = self._slot(result.handle)
        self._recording.result_fields = vars(result) | {"handle": None}
        return self._recording if self._replayable else None

    def _record(self, method: str, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self._builder, method)(*args, **kwargs)
        if isinstance(result, TensorHandle) or method.startswith("create_"):  # the others return types
            nested = (item for arg in args if isinstance(arg, list | tuple) for item in arg)
            if kwargs or any(isinstance(item, TensorHandle) for item in nested):
                self._replayable = False
            if not isinstance(result, TensorHandle | None):
                self._replayable = False
            slots = [self._slot(arg) if isinstance(arg, TensorHandle) else arg for arg in args]
            self._recording.steps.append((method, slots))
            self._handles.append(result)
        return result

    def _slot(self, handle: Any) -> _Slot | None:
        for index, known in enumerate(self._handles):
            if known is handle:
                return _Slot(index)
        self._replayable = False
        return None
