"""Pickles tasks and outcomes for another process. No torch."""

import io
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from harness.case.schema import Case

Value = TypeVar("Value")


def pack(message: object, case: Case) -> bytes:
    """Leaves out `case`, which the other side has already: its size grows with the number of points."""
    return _dumps(message, lambda value: "case" if value is case else None)


def unpack(data: bytes, case: Case) -> Any:
    return _Unpickler(data, lambda token: case).load()


def with_strings_changed(value: Value, change: Callable[[str], str]) -> Value:
    """A deep copy, with `change` applied to every string in it."""
    data = _dumps(value, lambda item: item if type(item) is str else None)
    return _Unpickler(data, change).load()


def _dumps(message: object, token_for: Callable[[object], str | None]) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, token_for).dump(message)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, token_for: Callable[[object], str | None]) -> None:
        super().__init__(buffer)
        self._token_for = token_for

    def persistent_id(self, value: object) -> str | None:
        return self._token_for(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, value_of: Callable[[str], object]) -> None:
        super().__init__(io.BytesIO(data))
        self._value_of = value_of

    def persistent_load(self, token: str) -> object:
        return self._value_of(token)
