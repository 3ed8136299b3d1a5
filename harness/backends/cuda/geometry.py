"""A launch's grid, block and shared memory, held to the limits of a GPU on every back end."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harness.errors import KernelFault, UsageError

Dim3 = tuple[int, ...]
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024


@dataclass(frozen=True)
class Geometry:
    grid: Dim3
    block: Dim3
    shared_bytes: int

    @classmethod
    def of(
        cls, kernel: str, grid: int | Sequence[int], block: int | Sequence[int], shared_bytes: int
    ) -> Self:
        if not _is_count(shared_bytes):
            raise UsageError(f"{kernel}: shared_bytes is a whole number, 0 or more; got {shared_bytes!r}")
        geometry = cls(
            _dim3(f"{kernel}: grid", grid, MAX_GRID),
            _dim3(f"{kernel}: block", block, MAX_BLOCK),
            int(shared_bytes),
        )
        threads = math.prod(geometry.block)
        if threads > MAX_THREADS or (threads == 0 and not geometry.is_empty):
            raise KernelFault(
                f"{kernel}: block {block} has {threads} threads; a GPU takes 1 to {MAX_THREADS}"
            )
        return geometry

    @property
    def is_empty(self) -> bool:
        return 0 in self.grid


def _is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def _dim3(what: str, given: int | Sequence[int], limits: Dim3) -> Dim3:
    sizes = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(map(_is_count, sizes)):
        raise UsageError(f"{what} is one to three whole numbers, 0 or more; got {given!r}")
    for axis, size, limit in zip("xyz", sizes, limits, strict=False):
        if size > limit:
            raise KernelFault(f"{what}.{axis} is {size}; a GPU takes at most {limit}")
    return (*map(int, sizes), 1, 1)[:3]
