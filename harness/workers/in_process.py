"""`--in-process`, for pdb and compute-sanitizer: no timeout, and a crash ends the run."""

from contextlib import ExitStack

import torch

from harness.calling.isolation import in_the_callers_process
from harness.results.causes import Cause
from harness.results.records import Row
from harness.trial.result import stopped_result
from harness.workers.execution import carry_out
from harness.workers.machine import describe_machine, prepare_device
from harness.workers.tasks import Task, TaskReply


class InProcessWorker:
    place = "this process"

    def __init__(self, wanted_device: str) -> None:
        self.machine = describe_machine(wanted_device)
        self.memory_bytes = self.machine.device.memory_bytes
        self._device = prepare_device(self.machine.device.kind)
        self._spent_by = ""

    def execute(self, task: Task) -> TaskReply:
        # Every later point would fail too, and be blamed for it.
        if self._spent_by:
            reason = f"not run: {self._spent_by} left the GPU unusable for this process (--in-process)"
            row = Row(status="error", cause=Cause.NOT_RUN, reason=reason)
            return TaskReply(stopped_result(task.point, row, self._device.type))
        threads, gpus = torch.get_num_threads(), [self._device] if self._device.type == "cuda" else []
        with in_the_callers_process(), ExitStack() as restore:
            restore.callback(torch.set_num_threads, threads)
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            for gpu in gpus:
                restore.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(gpu), gpu)
            reply = carry_out(task, self._device)
        self._spent_by = task.point.id if reply.gpu_context_lost else ""
        return reply

    def release(self) -> None:
        pass
