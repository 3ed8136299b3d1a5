"""Hands tasks to workers: a case's points stay together, and a device's memory is not overbooked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from queue import SimpleQueue

from harness.errors import HarnessFault
from harness.runner.footprint import likely_bytes
from harness.runner.tasks import Outcome, Task, Worker, WorkerLost

BATCH = 32
MEMORY_SHARE = 0.8

# Hears each outcome, and returns the tasks that follow from it.
OnOutcome = Callable[[Task, Outcome], Iterable[Task]]


@dataclass(eq=False)
class _Slot:
    worker: Worker
    queue: deque[Task] = field(default_factory=deque)
    running: Task | None = None
    booked: int = 0


def run_serially(tasks: Iterable[Task], worker: Worker, on_outcome: OnOutcome) -> None:
    for task in tasks:
        run_serially(list(on_outcome(task, worker.execute(task))), worker, on_outcome)


class Scheduler:
    """Reads `tasks` only as fast as they are run, so its memory does not grow with their number."""

    def __init__(self, tasks: Iterable[Task], workers: Sequence[Worker], on_outcome: OnOutcome) -> None:
        self._batches = _batches(tasks)
        self._slots = [_Slot(worker) for worker in workers]
        self._on_outcome = on_outcome

    def run(self) -> None:
        finished: SimpleQueue[tuple[_Slot, Future[Outcome]]] = SimpleQueue()
        threads = ThreadPoolExecutor(len(self._slots))
        try:
            while True:
                for slot in self._slots:
                    if slot.running is None and (task := self._next_for(slot)):
                        future = threads.submit(slot.worker.execute, task)
                        future.add_done_callback(lambda done, slot=slot: finished.put((slot, done)))  # type: ignore[misc]
                if not any(slot.running for slot in self._slots):
                    return
                self._finish(*finished.get())
        finally:
            # Threads that are still waiting end when their workers do.
            threads.shutdown(wait=False, cancel_futures=True)

    def _next_for(self, slot: _Slot) -> Task | None:
        if not slot.queue:
            slot.queue.extend(next(self._batches, None) or self._steal())
        if not slot.queue:
            return None
        task, capacity = slot.queue[0], int(MEMORY_SHARE * slot.worker.memory_bytes)
        neighbours = self._neighbours(slot)
        needed = capacity if task.alone else min(likely_bytes(task.point), capacity)
        if needed + sum(other.booked for other in neighbours) > capacity or (
            task.alone and any(other.running for other in neighbours)
        ):
            return None
        if not task.alone and any(other.queue and other.queue[0].alone for other in neighbours):
            return None  # the device is draining for that one
        if task.alone:
            for other in (slot, *neighbours):
                other.worker.release()
        slot.running, slot.booked = slot.queue.popleft(), needed + task.alone
        return task

    def _neighbours(self, slot: _Slot) -> list[_Slot]:
        return [
            other for other in self._slots if other is not slot and other.worker.place == slot.worker.place
        ]

    def _steal(self) -> list[Task]:
        queue = max((slot.queue for slot in self._slots), key=len)
        return [queue.pop() for _ in range((len(queue) + 1) // 2)][::-1]

    def _finish(self, slot: _Slot, future: Future[Outcome]) -> None:
        task, slot.running, slot.booked = slot.running, None, 0
        assert task is not None
        try:
            outcome = future.result()
        except WorkerLost as lost:
            self._slots.remove(slot)
            if not self._slots:
                raise HarnessFault(
                    f"every worker was lost: {lost}. Finished points are kept; use --resume"
                ) from lost
            self._slots[0].queue.extend([task, *slot.queue])
            return
        short_of_memory = outcome.result is not None and any(
            row.cause == "memory" for row in outcome.result.rows
        )
        if short_of_memory and not task.alone:
            slot.queue.appendleft(replace(task, alone=True))
        else:
            slot.queue.extend(self._on_outcome(task, outcome))


def _batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """A worker has its kernels compiled and loaded for one case and dtype."""
    for _, group in groupby(tasks, key=lambda task: (task.point.case.name, task.point.dtype)):
        yield from iter(lambda group=group: list(islice(group, BATCH)), [])  # type: ignore[misc]
