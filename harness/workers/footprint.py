"""How much memory a point needs and a machine has, known before anything is allocated. No torch."""

import math
import os
from functools import cache

import proclimits
import psutil

from harness.case.changes import RealSize, SpreadOffsets
from harness.case.point import Point
from harness.dtypes import DTYPES, PAST_INT32


def input_elements(point: Point) -> int:
    return sum(elements for elements, _ in _inputs(point))


def least_bytes(point: Point) -> int:
    """Counts the bytes of the inputs, one side's copy of them, and their float64 form."""
    return sum(elements * (2 * size + 8) for elements, size in _inputs(point))


def likely_bytes(point: Point) -> int:
    """Estimates memory with outputs, gradients and intermediates. A point needing more is retried alone."""
    widest = max((size for _, size in _inputs(point)), default=0)
    if point.change(RealSize):
        return 12 * PAST_INT32 * min(widest, DTYPES[point.dtype].bits // 8)
    spread = 2 * PAST_INT32 * widest if point.change(SpreadOffsets) else 0
    return spread + least_bytes(point) * (4 if point.case.backward is False else 8)


def host_memory() -> int:
    """Returns the machine's memory, or the tightest limit of this process's cgroup and those above it."""
    budget = proclimits.get_memory_budget()
    return budget.limit if budget else psutil.virtual_memory().total


@cache
def usable_cores() -> int:
    """Returns the cores that this process may run on, or its cgroup's share of them if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


def _inputs(point: Point) -> list[tuple[int, int]]:
    specs = point.present_inputs.values()
    return [(math.prod(point.sizes(one.shape)), DTYPES[point.dtype_of(one.dtype)].bits // 8) for one in specs]
