"""`--in-process`, for pdb and compute-sanitizer: no isolation and no timeout."""

from harness.results.records import Row
from harness.trial.result import point_result
from harness.workers.execution import execute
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
            row = Row(status="error", cause="not-run", reason=reason)
            return TaskReply(point_result(task.point, [row], self._device.type))
        reply = execute(task, self._device)
        self._spent_by = task.point.id if reply.gpu_context_lost else ""
        return reply

    def release(self) -> None:
        pass
