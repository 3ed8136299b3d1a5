"""Decides which points to fuzz next, in an order that depends on the seed alone. No torch."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from harness.case.point import Point
from harness.fuzz.proposals import Proposer
from harness.results.records import FAILING, PointResult
from harness.shrink.search import Budget
from harness.workers.tasks import Task, TaskReply

# Each point is chosen from the results of all but this many before it, however many workers there are.
IN_FLIGHT = 8


@dataclass
class _Issued:
    task: Task
    proposer: Proposer
    reply: TaskReply | None = None


class Fuzzer:
    """Takes the declared points in turn. A case is left alone once it has failed."""

    def __init__(
        self,
        surveyed: Sequence[tuple[Task, TaskReply]],
        budget: Budget,
        seed: int,
        on_result: Callable[[Task, PointResult], None],
    ) -> None:
        self.failures: dict[str, tuple[Point, PointResult]] = {}  # the first of each case
        self._on_result = on_result
        self._turns: deque[tuple[Task, Proposer]] = deque()
        self._issued: deque[_Issued] = deque()
        self._runs_left, self._deadline = budget.runs, time.monotonic() + budget.seconds
        for task, reply in surveyed:
            self._note(task, reply)
            if reply.result and reply.payload:
                rng = Random(f"{seed}:{task.point.id}")
                self._turns.append((replace(task, job=None), Proposer(reply.payload, reply.result, rng)))

    def start(self) -> list[Task]:
        return list(self._more())

    def follow(self, task: Task, reply: TaskReply) -> list[Task]:
        next(each for each in self._issued if each.task.point is task.point).reply = reply
        tasks: list[Task] = []
        while self._issued and (heard := self._issued[0].reply):
            first = self._issued.popleft()
            self._note(first.task, heard)
            if heard.result:
                first.proposer.hear(first.task.point, heard.result)
            tasks += self._more()
        return tasks

    def _note(self, task: Task, reply: TaskReply) -> None:
        if reply.result:
            self._on_result(task, reply.result)
            if reply.result.status in FAILING:
                self.failures.setdefault(task.point.case.name, (task.point, reply.result))

    def _more(self) -> Iterator[Task]:
        while self._turns and len(self._issued) < IN_FLIGHT and self._runs_left > 0:
            if time.monotonic() > self._deadline:
                return
            declared, proposer = turn = self._turns.popleft()
            if declared.point.case.name not in self.failures and (point := proposer.propose()):
                self._turns.append(turn)
                self._runs_left -= 1
                self._issued.append(_Issued(task := replace(declared, point=point), proposer))
                yield task
