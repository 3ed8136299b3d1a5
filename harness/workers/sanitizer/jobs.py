"""What a worker does under compute-sanitizer."""

from pathlib import Path

import torch

from harness.backends.cuda import CudaKernel
from harness.calling.calls import import_kernel
from harness.case.point import Point
from harness.inputs.assemble import assemble
from harness.inputs.upstream import draw_upstream
from harness.results.records import Row
from harness.trial.exceptions import row_for
from harness.trial.kernel_run import KernelRun, standing_in
from harness.trial.preparation import OnStage, wait_for
from harness.workers.sanitizer.reports import CANARY, TOOLS


def run_bare(point: Point, device: torch.device, on_stage: OnStage) -> tuple[None, Row | None]:
    """Runs the kernel forward and backward with nothing around it, and returns what stopped it.

    Guard bands would make a stray access legal, and poison would count as initialised memory.
    """
    on_stage("kernel")
    try:
        with standing_in(point.case, device):
            for call in point.case.calls:
                import_kernel(call)
        run = KernelRun(assemble(point, device), point.case, poison=None).complete({})
        outputs = {
            name: out for name, out in run.tensors.items() if out is not None and run.is_differentiable(name)
        }
        run.backward(draw_upstream(run.inputs, outputs))
        wait_for(device)
    except (Exception, SystemExit) as error:
        return None, row_for(error, "kernel", point.probe is not None)
    return None, None


def launch_canary(
    point: Point, device: torch.device, on_stage: OnStage, tool: str
) -> tuple[None, Row | None]:
    """Makes a fault for the tool to report, and returns what stopped it."""
    try:
        canary = CudaKernel(Path(__file__).with_name("canary.cu"), CANARY)
        canary.launch(1, 64, [torch.empty(1, device=device), TOOLS.index(tool)])
        wait_for(device)
    except Exception as error:
        return None, row_for(error, "kernel", False)
    return None, None
