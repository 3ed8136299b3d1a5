"""The one loop that runs tasks. An explorer decides only what to try next. No torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from harness.results.records import Device
from harness.session.plan import settled_without_running
from harness.workers.scheduler import Scheduler
from harness.workers.tasks import Task, TaskReply, Worker


class Explorer(Protocol):
    def start(self) -> Iterable[Task]: ...

    def follow(self, task: Task, reply: TaskReply) -> Iterable[Task]: ...


class Enough(Exception):
    """Raised by an explorer that has found what it was after."""


def drive(explorer: Explorer, workers: Sequence[Worker]) -> None:
    with suppress(Enough):
        Scheduler(explorer.start(), workers, explorer.follow).run()


@dataclass
class ProbeExplorer:
    """Runs its tasks, and then those of their probes that it `selects`."""

    tasks: Iterable[Task]
    on_reply: Callable[[Task, TaskReply], object]
    device: Device | None = None  # if given, a point that cannot run on it is answered without a worker
    selects: Callable[[str], bool] = lambda point_id: True
    admitted: Callable[[Iterable[Task]], Iterable[Task]] = iter  # may change tasks, or leave them out

    def start(self) -> Iterable[Task]:
        return self._runnable(self.tasks)

    def follow(self, task: Task, reply: TaskReply) -> Iterable[Task]:
        if task.point.instead and reply.result and reply.result.status == "skip":
            reply = replace(reply, derived=[task.point.instead])
        self.on_reply(task, reply)
        probes = [
            Task(point, task.order, task.oracle, unrounded=task.unrounded)
            for point in reply.derived
            if self.selects(point.id)
        ]
        return list(self._runnable(probes))

    def _runnable(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for task in self.admitted(tasks):
            if self.device and (result := settled_without_running(task.point, self.device)):
                self.on_reply(task, TaskReply(result))
            else:
                yield task


def replies_to(
    tasks: Iterable[Task], workers: Sequence[Worker], device: Device | None = None
) -> list[tuple[Task, TaskReply]]:
    """Runs the tasks and their probes, and returns each with its reply, in the tasks' order."""
    finished: list[tuple[Task, TaskReply]] = []
    drive(ProbeExplorer(tasks, lambda *pair: finished.append(pair), device), workers)
    return sorted(finished, key=lambda pair: pair[0].order)
