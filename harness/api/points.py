"""Runs points one by one as a test runner asks for them, in a worker that starts on the first. No torch."""

from contextlib import ExitStack
from functools import cached_property

from harness.api.verdicts import Checked
from harness.case.point import Point
from harness.errors import UsageError
from harness.results.records import Device, PointResult
from harness.session.driving import replies_to
from harness.session.plan import Plan
from harness.session.recorder import rerun_flags
from harness.trial.result import rerun_command
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Probing, Task, Worker
from harness.workers.workspace import Workspace


class PointRunner:
    def __init__(self, options: Options, place: int = 0) -> None:
        self.options, self._place = options, place
        self._open = ExitStack()
        self._probing: dict[Plan, dict[tuple[str, int], Probing | None]] = {}

    def close(self) -> None:
        self._open.close()

    def run(self, plan: Plan, point: Point) -> Checked:
        """Runs a point, and its probes if `plan` starts them from it."""
        with Workspace().importable():
            return self._run(plan, point)

    def _run(self, plan: Plan, point: Point) -> Checked:
        worker, device = self._started
        if self.options.oracle == "device" and device.kind != "cuda":
            raise UsageError("the oracle `device` needs a GPU, and this run has none")
        if plan not in self._probing:
            self._probing[plan] = {
                (task.point.id, task.point.seed): task.probing for task in plan.tasks(device)
            }
        declared = Task(point, 0, self.options.oracle, probing=self._probing[plan][point.id, point.seed])
        try:
            replies = replies_to([declared], [worker], device)
        except BaseException:
            # Cut short, as by another plugin's timeout: its answer must not be taken for the next point's.
            worker.release()
            raise
        results: list[PointResult] = []
        for task, reply in replies:
            if reply.result:
                reply.result.rerun = rerun_command(task.point, rerun_flags(self.options))
                results.append(reply.result)
        return Checked(results, self.options.strict)

    @cached_property
    def _started(self) -> tuple[Worker, Device]:
        if self.options.in_process:
            from harness.workers.in_process import InProcessWorker

            worker = InProcessWorker(self.options.device)
            return worker, worker.machine.device
        self.close()  # a server that could not offer the device, when the last point asked
        server = self._open.enter_context(ForkServer(self.options.device))
        workers = server.workers(1, self.options.timeout)
        return workers[self._place % len(workers)], server.machine.device
