"""Puts into words what a launch did that a GPU leaves undefined."""

import ctypes
from collections.abc import Callable, Iterable

from harness.backends.observers import tell_race
from harness.errors import SourceLine

_AS_NAN = "so the value reads as NaN"
_BETWEEN_BLOCKS = "and blocks run in any order"
# By runtime.h's HazardKind. The braces take the other line.
_WORDS = (
    f"races with another thread's store at {{}}, {_AS_NAN}; is a barrier or an atomic missing?",
    f"overwrites what another thread loads at {{}}, {_AS_NAN}; is a barrier missing?",
    f"races with another block's store at {{}}, {_AS_NAN}; is an atomic or a __threadfence missing?",
    f"stores another value where another block stores at {{}}, {_BETWEEN_BLOCKS}",
    f"overwrites what another block loads at {{}}, {_BETWEEN_BLOCKS}",
    f"updates atomically what another block plainly stores at {{}}, {_BETWEEN_BLOCKS}",
    "loads what another lane stores at {}, with no __syncwarp of both between them. That works only while "
    "the warp stays in step: a shuffle or a vote does not order memory",
    "waits at one __syncthreads while other threads of the block wait at another, at {}. That is undefined",
)


class _Hazard(ctypes.Structure):
    _fields_ = (("site", ctypes.c_size_t), ("other_site", ctypes.c_size_t))


Hazards = _Hazard * len(_WORDS)


def tell_hazards(
    hazards: Iterable[_Hazard], at: Callable[[int], str], line: Callable[[int], SourceLine | None]
) -> None:
    """Tells the observers of each pair of lines once. `at` and `line` say where a site is."""
    told = set()
    for words, hazard in zip(_WORDS, hazards, strict=True):
        if hazard.site and (pair := frozenset(map(line, (hazard.site, hazard.other_site)))) not in told:
            told.add(pair)
            other = line(hazard.other_site) or "an unknown line"
            tell_race(f"{at(hazard.site)} {words.format(other)}", line(hazard.site))
