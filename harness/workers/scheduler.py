"""Hands tasks to workers: a case's points stay together, and a device's memory is not overbooked."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from queue import SimpleQueue
from typing import Any

from harness.errors import HarnessFault
from harness.results.causes import Cause
from harness.workers.footprint import likely_bytes
from harness.workers.tasks import Task, TaskReply, Worker, WorkerLost

BATCH = 32
LOOK_AHEAD = 8  # tasks of a worker's queue, when the first has to wait for memory
MEMORY_SHARE = 0.8

# Hears each outcome, and returns the tasks that follow from it.
OnReply = Callable[[Task, TaskReply], Iterable[Task]]


@dataclass(eq=False)
class _Seat:
    worker: Worker
    queue: deque[Task] = field(default_factory=deque)
    booked: int = 0


class _ThisThread(Executor):
    def submit(self, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except WorkerLost as lost:
            future.set_exception(lost)
        return future


class Scheduler:
    """Reads `tasks` only as fast as they are run, so its memory does not grow with their number."""

    def __init__(self, tasks: Iterable[Task], workers: Sequence[Worker], on_reply: OnReply) -> None:
        self._batches = _batches(tasks)
        self._on_outcome = on_reply
        self._idle = [_Seat(worker) for worker in workers]  # the one that has waited longest first
        self._workers_at = Counter(worker.place for worker in workers)
        self._running: dict[Future[TaskReply], tuple[_Seat, Task]] = {}
        self._orphans: list[Task] = []  # of workers that were lost

    def run(self) -> None:
        finished: SimpleQueue[Future[TaskReply]] = SimpleQueue()
        # A lone worker may be this very process, whose debugger and signals need the calling thread.
        threads = ThreadPoolExecutor(len(self._idle)) if len(self._idle) > 1 else _ThisThread()
        try:
            while True:
                for seat, task in self._admitted():
                    future = threads.submit(_execute, task, seat.worker, self._to_release(seat, task))
                    self._running[future] = seat, task
                    future.add_done_callback(finished.put)
                if not self._running:
                    return
                self._finish(finished.get())
        finally:
            # Threads that are still waiting end when their workers do.
            threads.shutdown(wait=False, cancel_futures=True)

    def _admitted(self) -> Iterator[tuple[_Seat, Task]]:
        """Yields the tasks that may start. On a device, only those too small to delay another pass it."""
        largest_passing: dict[str, float] = {}
        for seat in list(self._idle):
            place = seat.worker.place
            if not seat.queue:
                seat.queue.extend(self._more_work())
            for index, task in enumerate(list(islice(seat.queue, LOOK_AHEAD))):
                needed = _needed(seat, task)
                if needed <= largest_passing.get(place, needed) and self._book(seat, needed):
                    self._idle.remove(seat)
                    del seat.queue[index]
                    yield seat, task
                    break
                largest_passing.setdefault(place, (_budget(seat) - needed) / self._workers_at[place])

    def _more_work(self) -> list[Task]:
        if self._orphans:
            return [self._orphans.pop(0)]
        if batch := next(self._batches, None):
            return batch
        seats = [*self._idle, *(seat for seat, _ in self._running.values())]
        longest = max((seat.queue for seat in seats), key=len)
        return [longest.pop() for _ in range((len(longest) + 1) // 2)][::-1]

    def _book(self, seat: _Seat, needed: int) -> bool:
        """Books memory if there is room. An idle device takes any task, however large."""
        beside = [other for other, _ in self._running.values() if other.worker.place == seat.worker.place]
        if beside and needed + sum(other.booked for other in beside) > _budget(seat):
            return False
        seat.booked = needed
        return True

    def _to_release(self, seat: _Seat, task: Task) -> list[Worker]:
        """Returns the idle workers whose memory the task needs."""
        if not task.alone:
            return []
        return [other.worker for other in (seat, *self._idle) if other.worker.place == seat.worker.place]

    def _finish(self, future: Future[TaskReply]) -> None:
        seat, task = self._running.pop(future)
        try:
            reply = future.result()
        except WorkerLost as lost:
            if not self._idle and not self._running:
                advice = "The finished points are safe; run the same command with --resume"
                raise HarnessFault(f"every worker was lost: {lost}. {advice}") from lost
            logging.getLogger(__name__).warning("%s. Its points go to the other workers", lost)
            self._orphans += [task, *seat.queue]
            return
        self._idle.append(seat)
        if _might_fit_alone(reply, seat.worker) and not task.alone:
            seat.queue.appendleft(replace(task, alone=True))
        else:
            seat.queue.extend(self._on_outcome(task, reply))


def _budget(seat: _Seat) -> int:
    return int(MEMORY_SHARE * seat.worker.memory_bytes)


def _needed(seat: _Seat, task: Task) -> int:
    return _budget(seat) + 1 if task.alone else likely_bytes(task.point)


def _execute(task: Task, worker: Worker, to_release: Iterable[Worker]) -> TaskReply:
    for idle in to_release:
        idle.release()
    return worker.execute(task)


def _might_fit_alone(reply: TaskReply, worker: Worker) -> bool:
    """Whether a point that ran out of memory is worth a retry, which stops all of a device's workers."""
    rows = reply.result.rows if reply.result else []
    requests = [row.requested_bytes for row in rows if row.cause == Cause.MEMORY]
    return bool(requests) and max(requests) <= worker.memory_bytes


def _batches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Yields runs of one case and dtype, whose kernels a worker then has compiled and loaded."""
    for _, group in groupby(tasks, key=lambda task: (task.point.case.name, task.point.dtype)):
        while batch := list(islice(group, BATCH)):
            yield batch
