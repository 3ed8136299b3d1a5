"""Hands tasks to workers: a case's points stay together, and a device's memory is not overbooked."""

import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from queue import SimpleQueue

from harness.errors import HarnessFault
from harness.workers.footprint import likely_bytes
from harness.workers.tasks import Task, TaskReply, Worker, WorkerLost

BATCH = 32
LOOK_AHEAD = 8  # tasks of a worker's queue, when the first has to wait for memory
MEMORY_SHARE = 0.8
_REQUEST = re.compile(r"Tried to allocate ([\d.]+) GiB")

# Hears each outcome, and returns the tasks that follow from it.
OnReply = Callable[[Task, TaskReply], Iterable[Task]]


@dataclass(eq=False)
class _Slot:
    worker: Worker
    queue: deque[Task] = field(default_factory=deque)
    booked: int = 0


def run_serially(tasks: Iterable[Task], worker: Worker, on_reply: OnReply) -> None:
    for task in tasks:
        run_serially(list(on_reply(task, worker.execute(task))), worker, on_reply)


class Scheduler:
    """Reads `tasks` only as fast as they are run, so its memory does not grow with their number."""

    def __init__(self, tasks: Iterable[Task], workers: Sequence[Worker], on_reply: OnReply) -> None:
        self._batches = _batches(tasks)
        self._on_outcome = on_reply
        self._idle = [_Slot(worker) for worker in workers]  # the one that has waited longest first
        self._workers_at = Counter(worker.place for worker in workers)
        self._running: dict[Future[TaskReply], tuple[_Slot, Task]] = {}
        self._orphans: list[Task] = []  # of workers that were lost

    def run(self) -> None:
        finished: SimpleQueue[Future[TaskReply]] = SimpleQueue()
        threads = ThreadPoolExecutor(len(self._idle))
        try:
            while True:
                for slot, task in self._admitted():
                    future = threads.submit(_execute, task, slot.worker, self._to_release(slot, task))
                    self._running[future] = slot, task
                    future.add_done_callback(finished.put)
                if not self._running:
                    return
                self._finish(finished.get())
        finally:
            # Threads that are still waiting end when their workers do.
            threads.shutdown(wait=False, cancel_futures=True)

    def _admitted(self) -> Iterator[tuple[_Slot, Task]]:
        """First come, first served on each device. Only tasks too small to delay a waiting one pass it."""
        largest_passing: dict[str, float] = {}
        for slot in list(self._idle):
            place = slot.worker.place
            if not slot.queue:
                slot.queue.extend(self._more_work())
            for index, task in enumerate(list(islice(slot.queue, LOOK_AHEAD))):
                needed = _needed(slot, task)
                if needed <= largest_passing.get(place, needed) and self._book(slot, needed):
                    self._idle.remove(slot)
                    del slot.queue[index]
                    yield slot, task
                    break
                largest_passing.setdefault(place, (_budget(slot) - needed) / self._workers_at[place])

    def _more_work(self) -> list[Task]:
        if self._orphans:
            return [self._orphans.pop(0)]
        if batch := next(self._batches, None):
            return batch
        slots = [*self._idle, *(slot for slot, _ in self._running.values())]
        longest = max((slot.queue for slot in slots), key=len)
        return [longest.pop() for _ in range((len(longest) + 1) // 2)][::-1]

    def _book(self, slot: _Slot, needed: int) -> bool:
        """An idle device takes any task, however large."""
        beside = [other for other, _ in self._running.values() if other.worker.place == slot.worker.place]
        if beside and needed + sum(other.booked for other in beside) > _budget(slot):
            return False
        slot.booked = needed
        return True

    def _to_release(self, slot: _Slot, task: Task) -> list[Worker]:
        """Idle workers hold memory too."""
        if not task.alone:
            return []
        return [other.worker for other in (slot, *self._idle) if other.worker.place == slot.worker.place]

    def _finish(self, future: Future[TaskReply]) -> None:
        slot, task = self._running.pop(future)
        try:
            reply = future.result()
        except WorkerLost as lost:
            if not self._idle and not self._running:
                raise HarnessFault(
                    f"every worker was lost: {lost}. The finished points are safe; run the same command "
                    "with --resume"
                ) from lost
            logging.getLogger(__name__).warning("%s. Its points go to the other workers", lost)
            self._orphans += [task, *slot.queue]
            return
        self._idle.append(slot)
        if _might_fit_alone(reply, slot.worker) and not task.alone:
            slot.queue.appendleft(replace(task, alone=True))
        else:
            slot.queue.extend(self._on_outcome(task, reply))


def _budget(slot: _Slot) -> int:
    return int(MEMORY_SHARE * slot.worker.memory_bytes)


def _needed(slot: _Slot, task: Task) -> int:
    return _budget(slot) + 1 if task.alone else likely_bytes(task.point)


def _execute(task: Task, worker: Worker, to_release: Iterable[Worker]) -> TaskReply:
    for idle in to_release:
        idle.release()
    return worker.execute(task)


def _might_fit_alone(reply: TaskReply, worker: Worker) -> bool:
    """A retry stops all of a device's workers, which one allocation larger than the device is not worth."""
    reasons = [row.reason for row in reply.result.rows if row.cause == "memory"] if reply.result else []
    requests = [float(gib) * 2**30 for reason in reasons for gib in _REQUEST.findall(reason)]
    return bool(reasons) and max(requests, default=0) <= worker.memory_bytes


def _batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """A worker has its kernels compiled and loaded for one case and dtype."""
    for _, group in groupby(tasks, key=lambda task: (task.point.case.name, task.point.dtype)):
        while batch := list(islice(group, BATCH)):
            yield batch
