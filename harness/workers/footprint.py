"""How much memory a point needs and a machine has, known before anything is allocated. No torch."""

import math
import os
from contextlib import suppress
from pathlib import Path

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
    total = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return total


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all of its host's cores, whatever share of them it is given.
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _inputs(point: Point) -> list[tuple[int, int]]:
    specs = point.present_inputs.values()
    return [(math.prod(point.sizes(one.shape)), DTYPES[point.dtype_of(one.dtype)].bits // 8) for one in specs]
