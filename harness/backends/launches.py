"""Counts the kernel launches that the back ends see. Global, as autograd launches from its own threads."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_open: list[Counter[str]] = []


def note_launch(backend: str) -> None:
    """`backend` is `cuda`, `triton-interpreter` or `cuda-emulator`."""
    for counts in _open:
        counts[backend] += 1


@contextmanager
def counted_launches() -> Iterator[Counter[str]]:
    _open.append(Counter())
    try:
        yield _open[-1]
    finally:
        _open.pop()
