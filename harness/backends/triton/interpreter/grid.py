"""Runs a launch's programs: in lockstep where that works, and else one at a time."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from harness.backends.observers import Schedule, current_schedule, most_programs, too_many_programs
from harness.backends.triton.interpreter.coverage import CoveringRuntime
from harness.backends.triton.interpreter.lockstep.builder import LockstepBuilder
from harness.backends.triton.interpreter.lockstep.passes import run_in_lockstep
from harness.backends.triton.interpreter.ordering import Program


def run_grid(
    kernel: Any,
    values: dict[str, Any],
    sizes: tuple[int, ...],
    alone: CoveringRuntime,
    builder: LockstepBuilder | None,
) -> None:
    stopped = None
    if builder:
        builder.set_grid_dim(*sizes)
        together = alone.with_builder(builder)
        stopped = run_in_lockstep(builder, lambda: together.call_JitFunction(kernel, (), values))
        if stopped is None:
            together.tell_coverage()
            return
    alone.builder.set_grid_dim(*sizes)
    for program in _one_at_a_time(sizes, stopped):
        alone.builder.set_grid_idx(*program)
        alone.call_JitFunction(kernel, (), values)
    alone.tell_coverage()


def _one_at_a_time(sizes: tuple[int, ...], stopped: np.ndarray | None) -> Iterator[Program]:
    """Yields a grid's programs. Of too many, only those that `stopped` lockstep run, to show any fault."""
    if math.prod(sizes) <= (most := most_programs()):
        step = -1 if current_schedule() is Schedule.BACKWARDS else 1
        yield from (zyx[::-1] for zyx in product(*(range(size)[::step] for size in reversed(sizes))))
        return
    if stopped is not None:
        yield from map(tuple, np.transpose(np.unravel_index(stopped, sizes, order="F")).tolist())
    raise too_many_programs(most)
