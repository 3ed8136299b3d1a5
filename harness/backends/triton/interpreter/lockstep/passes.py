"""Takes a launch's programs through the kernel in groups that follow one path."""

import math
from collections.abc import Callable

import numpy as np

from harness.backends.observers import most_programs, tell_steps
from harness.backends.triton.interpreter.lockstep.builder import LockstepBuilder
from harness.backends.triton.interpreter.lockstep.signals import Diverged

FEWEST_PROGRAMS = 3  # below which lockstep saves nothing
_FIRST_PASS, _LARGEST_PASS = 32, 256  # in programs
_LANES = 1 << 17  # of a value over a whole pass, which then stays in the processor's cache


def run_in_lockstep(builder: LockstepBuilder, run_pass: Callable[[], object]) -> np.ndarray | None:
    """Runs the whole grid. If it cannot, it undoes every store, and returns the programs that stopped it."""
    started = passes = steps = 0
    total, groups = math.prod(builder.grid_dim), list[np.ndarray]()
    while groups or started < total:
        if not groups:
            size = min(max(_LANES // builder.widest, 1), _LARGEST_PASS) if started else _FIRST_PASS
            groups.append(np.arange(started, started := min(started + size, total)))
        programs, kept = groups.pop(), len(builder.overwritten)
        builder.start(programs)
        try:
            run_pass()
            steps += builder.steps * len(programs)
            passes += 1
        except Diverged as divergence:
            builder.take_back(kept)
            groups += [programs[divergence.ways == way] for way in np.unique(divergence.ways)]
        except Exception:  # whatever it is, running one at a time either avoids it or reports it exactly
            builder.take_back()
            return programs
        if passes > most_programs():
            builder.take_back()
            return programs
    tell_steps(steps, effort=0)
    return None
