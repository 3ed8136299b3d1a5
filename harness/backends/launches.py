"""Counts the kernel launches that the back ends see. Global, as autograd launches from its own threads."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import Unsupported

_open: list[tuple[Counter[str], int | None]] = []


def note_launch(backend: str, programs: int = 0) -> None:
    """Called before a launch runs. `backend` is `cuda`, `triton-interpreter` or `cuda-emulator`.

    A stand-in also gives its `programs` (the grid's size), which it runs one after another.
    """
    for counts, most_programs in _open:
        if most_programs is not None and programs > most_programs:
            raise Unsupported(f"a grid of more than {most_programs} programs is too slow without a GPU")
        counts[backend] += 1


@contextmanager
def counted_launches(most_programs: int | None = None) -> Iterator[Counter[str]]:
    counts: Counter[str] = Counter()
    _open.append((counts, most_programs))
    try:
        yield counts
    finally:
        _open.pop()
