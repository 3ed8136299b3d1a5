"""Runs a kernel on a stand-in with its programs in other orders than first to last."""

from harness.backends.observers import Rescheduling, Schedule
from harness.errors import Unsupported
from harness.trial.execution import execute
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import Prepared


def run_rescheduled(
    prepared: Prepared, first: KernelRun, schedule: Schedule, poison: int
) -> KernelRun | None:
    """Returns None where the schedule can change nothing, or leaves a program waiting for another."""
    log = first.log
    if "cuda" in log.counts or log.programs == log.counts.total():
        return None
    # The emulator has no such schedule, as it poisons what a load in a race gets.
    if schedule is Schedule.AT_ONCE and not (log.races and "triton-interpreter" in log.counts):
        return None
    try:
        return execute(prepared, first.call, [Rescheduling(schedule)], poison)
    except Unsupported:
        prepared.on_stage("comparison")
        return None
