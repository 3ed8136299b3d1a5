"""Keeps the arguments of the program's running functions, as one of them may go on to launch a kernel.

By the time of the launch, a function may have bound its parameters to other things.
"""

import atexit
import dis
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_TOOL = 4  # one of the ids that `sys.monitoring` gives to no kind of tool


@dataclass
class Running:
    frame: FrameType
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # Each hears whether the function returned, and what.
    on_exit: list[Callable[[bool, Any], None]] = field(default_factory=list)
    is_covered: bool | None = None  # by a case; None until its first launch
    versions: list[tuple[Any, int]] = field(default_factory=list)  # of its tensors, when it was called

    def changed(self) -> list[Any]:
        """Returns the tensors that torch's ops have overwritten since it was called."""
        return [tensor for tensor, version in self.versions if tensor._version != version]


class Frames(threading.local):
    """`is_wanted` is asked once for each function, with the arguments of its first call."""

    _wanted: dict[int, tuple[CodeType, bool]] = {}  # noqa: RUF012 - shared by the threads

    def __init__(
        self, is_wanted: Callable[[Running], bool], versions: Callable[[Running], list[tuple[Any, int]]]
    ) -> None:
        self._is_wanted, self._versions = is_wanted, versions
        self._running: list[Running] = []

    def running(self, frame: FrameType | None) -> Running | None:
        return next((each for each in reversed(self._running) if each.frame is frame), None)

    def start(self) -> None:
        if monitoring := getattr(sys, "monitoring", None):
            self._monitor(monitoring)
        elif sys.getprofile() is None:
            threading.setprofile(self._on_event)
            sys.setprofile(self._on_event)
            atexit.register(sys.setprofile, None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Before Python 3.12 every call is heard of, which would slow an interpreted kernel."""
        is_ours = sys.getprofile() == self._on_event
        if is_ours:
            sys.setprofile(None)
        try:
            yield
        finally:
            if is_ours:
                sys.setprofile(self._on_event)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "call":
            if (known := self._wanted.get(id(frame.f_code))) is None or known[1]:
                self._enter(frame)
        elif event == "return" and self._running and self._running[-1].frame is frame:
            self._exit(dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"), value)

    def _monitor(self, monitoring: Any) -> None:
        def started(code: CodeType, offset: int) -> Any:
            return None if self._enter(sys._getframe(1)) else monitoring.DISABLE

        def returned(code: CodeType, offset: int, value: Any) -> Any:
            if self._running and self._running[-1].frame is sys._getframe(1):
                self._exit(True, value)
            return None if self._wanted.get(id(code), (code, False))[1] else monitoring.DISABLE

        def unwound(code: CodeType, offset: int, error: BaseException) -> None:
            if self._running and self._running[-1].frame is sys._getframe(1):
                self._exit(False, None)

        events = monitoring.events
        callbacks = {events.PY_START: started, events.PY_RETURN: returned, events.PY_UNWIND: unwound}
        if monitoring.get_tool(_TOOL) is None:
            monitoring.use_tool_id(_TOOL, "kernel-harness")
            for event, callback in callbacks.items():
                monitoring.register_callback(_TOOL, event, callback)
            monitoring.set_events(_TOOL, sum(callbacks))
            atexit.register(monitoring.set_events, _TOOL, 0)  # before this module's globals are cleared

    def _enter(self, frame: FrameType) -> bool:
        """Returns whether the function is wanted."""
        code = frame.f_code
        if not code.co_flags & inspect.CO_OPTIMIZED:
            return False
        known = self._wanted.get(id(code))
        if code.co_flags & _RESUMABLE or (known and not known[1]):
            self._wanted[id(code)] = code, False
            return False
        running = _called(frame)
        self._wanted[id(code)] = known = known or (code, self._is_wanted(running))
        if known[1]:
            running.versions = self._versions(running)
            self._running.append(running)
        return known[1]

    def _exit(self, has_returned: bool, value: Any) -> None:
        for hear in self._running.pop().on_exit:
            hear(has_returned, value)


def _called(frame: FrameType) -> Running:
    code, values = frame.f_code, frame.f_locals
    names = iter(code.co_varnames)
    args = tuple(values.get(next(names)) for _ in range(code.co_argcount))
    kwargs = {(name := next(names)): values.get(name) for _ in range(code.co_kwonlyargcount)}
    args += values.get(next(names), ()) if code.co_flags & inspect.CO_VARARGS else ()
    kwargs |= values.get(next(names), {}) if code.co_flags & inspect.CO_VARKEYWORDS else {}
    return Running(frame, args, kwargs)
