"""Pickles tasks and outcomes for another process. No torch."""

import io
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from harness.case.schema import Case

Value = TypeVar("Value")


def pack(message: object, case: Case) -> bytes:
    """Pickles a message without `case`, which the other side has, and which grows with its points."""

    class Pickler(pickle.Pickler):
        # Not `persistent_id`, which is called for every number of an error map.
        def reducer_override(self, value: object) -> Any:
            return (_the_case, ()) if value is case else NotImplemented

    return _dumps(Pickler, message)


def unpack(data: bytes, case: Case) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return (lambda: case) if found is _the_case else found

    return Unpickler(io.BytesIO(data)).load()


def with_strings_changed(value: Value, change: Callable[[str], str]) -> Value:
    """A deep copy, with `change` applied to every string in it."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            return item if type(item) is str else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, text: str) -> str:
            return change(text)

    return Unpickler(io.BytesIO(_dumps(Pickler, value))).load()


def _the_case() -> Case:
    raise pickle.UnpicklingError("a packed message must be read with `unpack`")


def _dumps(pickler: type[pickle.Pickler], message: object) -> bytes:
    buffer = io.BytesIO()
    pickler(buffer).dump(message)
    return buffer.getvalue()
