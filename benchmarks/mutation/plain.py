"""The test that most kernels have: one shape in float32, forward and backward, under `assert_close`."""

from contextlib import nullcontext
from dataclasses import replace

import torch

from harness.case.point import Point
from harness.mutate.jobs import shared_preparation, under_trial
from harness.mutate.records import Attempt
from harness.results.causes import Cause
from harness.results.records import PointResult, Row
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import OnStage
from harness.trial.result import point_result


def assert_close(
    point: Point, device: torch.device, on_stage: OnStage, attempt: Attempt | None = None
) -> tuple[PointResult, None]:
    """A stray access fails it on a stand-in, though on a GPU such a test would often miss one."""
    prepared, row = shared_preparation(point, device, on_stage), Row(status="pass")
    assert prepared.expected
    on_stage("kernel")
    try:
        with under_trial(replace(attempt, has_run=True), device) if attempt else nullcontext():
            run = KernelRun(prepared.inputs, prepared.point.case, poison=None).complete(prepared.upstream)
        torch.testing.assert_close(run.tensors, dict(prepared.expected.eager))
    except Exception as error:
        row = Row(status="fail", cause=Cause.TOLERANCE, reason=str(error))
    return point_result(point, [row], device.type), None
