"""`--in-process`, for pdb and compute-sanitizer: no isolation and no timeout."""

from harness.results.records import Row
from harness.runner.execution import execute
from harness.runner.machine import describe_machine, prepare_device
from harness.runner.outcomes import point_result
from harness.runner.tasks import Outcome, Task


class InProcessWorker:
    place = "this process"

    def __init__(self, wanted_device: str) -> None:
        self.machine = describe_machine(wanted_device)
        self.memory_bytes = self.machine.device.memory_bytes
        self._device = prepare_device(self.machine.device.kind)
        self._spent_by = ""

    def execute(self, task: Task) -> Outcome:
        # Every later point would fail too, and be blamed for it.
        if self._spent_by:
            reason = f"not run: {self._spent_by} left the GPU unusable for this process (--in-process)"
            row = Row(status="error", cause="not-run", reason=reason)
            return Outcome(point_result(task.point, [row], self._device.type))
        outcome = execute(task, self._device)
        self._spent_by = task.point.id if outcome.spent else ""
        return outcome

    def release(self) -> None:
        pass
