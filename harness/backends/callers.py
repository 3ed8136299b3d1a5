"""The code behind a run's launches, which a registry or a dispatcher hides from a reader of the source."""

import inspect
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

from harness.backends.observers import Observer


class Caller(NamedTuple):
    code: CodeType
    names: dict[str, Any]  # its module's globals


class LaunchedCode(Observer):
    """`found` has each kernel that was launched, and each `Caller` on the way to it from the harness."""

    def __init__(self) -> None:
        self.found: dict[int, object] = {}

    def choose_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if id(kernel) in self.found:
            return
        self.found[id(kernel)] = kernel
        frame = inspect.currentframe()
        while frame and not frame.f_globals.get("__name__", "").startswith("harness.calling."):
            self.found.setdefault(id(frame.f_code), Caller(frame.f_code, frame.f_globals))
            frame = frame.f_back
