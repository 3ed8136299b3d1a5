"""Carries out a task in the process that holds the device."""

import gc
from dataclasses import replace

import torch

from harness.calling.isolation import isolated
from harness.calling.targets import resolve
from harness.case.changes import CallMode
from harness.trial.few_elements import with_noise
from harness.trial.preparation import LARGEST_ON_HOST, OnStage
from harness.trial.probing import derived_points
from harness.trial.trial import Trial
from harness.workers.footprint import input_elements, likely_bytes, usable_cores
from harness.workers.tasks import Task, TaskReply

MOST_CACHED_BYTES = 2 << 30  # what an idle worker may keep of the GPU's memory


def carry_out(task: Task, device: torch.device, on_stage: OnStage = lambda stage: None) -> TaskReply:
    """Runs a task, and undoes what its code did to the process."""
    # By the point's size and never by --jobs, since the number of threads changes how sums round.
    threads = usable_cores() if input_elements(task.point) > LARGEST_ON_HOST else 1
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)
    with isolated() as isolation:
        reply = _reply(task, device, on_stage)
    if isolation.changed_in_a_call:
        return replace(reply, fit_for="nothing")
    # What was imported with no pose may have chosen its CPU fallback for good.
    is_unposed = device.type == "cpu" and not task.point.case.pose
    return replace(reply, fit_for="this case") if isolation.changed or is_unposed else reply


def _reply(task: Task, device: torch.device, on_stage: OnStage) -> TaskReply:
    if task.job:
        result, payload = resolve(task.job.function)(task.point, device, on_stage, *task.job.arguments)
        reply, may_have_faulted, raised = TaskReply(result, payload=payload), True, False
    else:
        reply, raised = _tried(task, device, on_stage)
        may_have_faulted = raised
    if device.type != "cuda":
        return reply
    # A capture that failed leaves the allocator in a state that nothing clears.
    if (may_have_faulted and not _context_is_sound()) or (
        raised and CallMode(mode="graph") in task.point.changes
    ):
        return replace(reply, gpu_context_lost=True)
    if (
        may_have_faulted or likely_bytes(task.point) > 1 << 26
    ) and torch.cuda.memory_reserved() > MOST_CACHED_BYTES:
        gc.collect()
        torch.cuda.empty_cache()
    return reply


def _tried(task: Task, device: torch.device, on_stage: OnStage) -> tuple[TaskReply, bool]:
    """Returns a plain trial's reply, and whether it raised."""
    trial = Trial(task.point, device, task.oracle, on_stage=on_stage, unrounded=task.unrounded)
    result = with_noise(trial, trial.result())
    derived = derived_points(trial, result, task.probing) if task.probing else []
    return TaskReply(result, derived), trial.error is not None


def _context_is_sound() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True
