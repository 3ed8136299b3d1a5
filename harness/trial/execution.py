"""Runs a kernel on prepared inputs, in the way that the point's probe asks for."""

from collections.abc import Sequence

from harness.backends.observers import Observer, observing
from harness.case.changes import CallMode, RealSize
from harness.case.schema import Call
from harness.contracts.guards import POISONS
from harness.trial.call_modes import CALL_MODES
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import Prepared, wait_for
from harness.trial.real_size import run_at_real_size


def execute(
    prepared: Prepared, call: Call, observers: Sequence[Observer] = (), poison: int = POISONS[0]
) -> KernelRun:
    """Runs `call` forward and backward, on copies of the inputs."""
    inputs, mode = prepared.inputs, prepared.point.change(CallMode)
    prepared.on_stage("kernel")
    with observing(*observers):
        if prepared.remote:
            run = prepared.remote.run(inputs, poison, next((each.schedule for each in observers), None))
        elif (size := prepared.point.change(RealSize)) and prepared.expected:
            run = run_at_real_size(inputs, call, prepared.upstream, size.dim, prepared.expected.float64)
        else:
            run = CALL_MODES[mode.mode if mode else None](inputs, call, prepared.upstream, poison)
    wait_for(inputs.device)
    prepared.on_stage("comparison")
    return run
