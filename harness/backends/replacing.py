"""Replaces attributes of other people's modules and classes, for the length of a block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Replacement = tuple[object, str, object]  # an owner, the name of its attribute, and the value to put there
_MISSING = object()


@contextmanager
def replaced(replacements: list[Replacement]) -> Iterator[None]:
    originals = [(owner, name, vars(owner).get(name, _MISSING)) for owner, name, _ in replacements]
    for owner, name, value in replacements:
        setattr(owner, name, value)
    try:
        yield
    finally:
        for owner, name, original in originals:
            if original is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def always(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer
