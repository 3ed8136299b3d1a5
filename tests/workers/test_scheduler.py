import random
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count

import pytest

from harness.case.point import Origin, Point
from harness.case.schema import Case, Input
from harness.errors import HarnessFault
from harness.results.records import PointResult, Row
from harness.workers.footprint import likely_bytes
from harness.workers.local import visible_gpus
from harness.workers.scheduler import BATCH, MEMORY_SHARE, Scheduler
from harness.workers.tasks import Task, TaskReply, WorkerLost

CASE = Case(name="a", op="a", kernel="a:a", inputs={"x": Input(shape=["n"])})


def task_of(order, size=1, name="a"):
    point = Point(CASE.model_copy(update={"name": name}), Origin("a.yaml", 1), "float32", {"n": size}, {})
    return Task(point, order)


UNIT = likely_bytes(task_of(0).point)
BUDGET = 100  # in units of size


def outcome_with(finding=""):
    cause, _, requested = finding.partition(": ")
    rows = [Row(status="error" if cause else "pass", cause=cause, requested_bytes=int(requested or 0))]
    return TaskReply(PointResult(id="a", case="a", op="a", dtype="", shape="", backend="cpu", rows=rows))


@dataclass
class Gpu:
    """Simulated. It notes what else was running, and who held memory, as each task began."""

    name: str
    running: list = field(default_factory=list)
    holders: set = field(default_factory=set)
    starts: list = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class FakeWorker:
    memory_bytes = int(BUDGET * UNIT / MEMORY_SHARE)

    def __init__(self, gpu, work=lambda task: None):
        self.place, self.gpu, self.work, self.ran = gpu.name, gpu, work, []

    def execute(self, task):
        with self.gpu.lock:
            self.gpu.starts.append((task, list(self.gpu.running), set(self.gpu.holders)))
            self.gpu.running.append(task)
            self.gpu.holders.add(self)
        try:
            time.sleep(0.0005)
            self.ran.append(task)
            return outcome_with(self.work(task) or "")
        finally:
            with self.gpu.lock:
                self.gpu.running.remove(task)

    def release(self):
        self.gpu.holders.discard(self)


def schedule(tasks, workers, follow=lambda task: []):
    heard = []

    def on_reply(task, outcome):
        heard.append((task.order, outcome.result.rows[0].cause))
        return follow(task)

    Scheduler(tasks, workers, on_reply).run()
    return sorted(heard)


def passed(orders):
    return [(order, "") for order in orders]


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_runs_each_task_once_within_every_gpu_s_memory(seed):
    rng = random.Random(seed)
    tasks = [task_of(order, rng.choice([1, 1, 30, 60, 500]), f"case{order // 7}") for order in range(60)]
    hungry = set(rng.sample(range(60), 6))
    gpus = [Gpu(f"gpu{index}") for index in range(rng.randint(1, 3))]

    def work(task):
        return "memory" if task.order in hungry and not task.alone else ""

    def follow(task):
        return [task_of(task.order + 60, 30)] if task.order < 10 else []

    workers = [FakeWorker(gpu, work) for gpu in gpus for _ in range(rng.randint(1, 4))]
    assert schedule(tasks, workers, follow) == passed(range(70))
    starts = [start for gpu in gpus for start in gpu.starts]
    assert {task.order for task, _, _ in starts if task.alone} == hungry
    for task, beside, holders in starts:
        assert not beside or sum(each.point.dims["n"] for each in (task, *beside)) <= BUDGET
        assert not any(each.alone for each in beside)
        assert not (task.alone and (beside or holders))


def test_every_worker_of_every_gpu_runs_at_once():
    together = threading.Barrier(6, timeout=60)

    def work(task):
        together.wait()

    workers = [FakeWorker(gpu, work) for gpu in map(Gpu, "abc") for _ in range(2)]
    assert schedule([task_of(order, 50) for order in range(6)], workers) == passed(range(6))


def test_a_case_s_points_stay_on_one_worker_while_there_is_other_work():
    workers = [FakeWorker(Gpu(name)) for name in "ab"]
    schedule([task_of(order, name=f"case{order // 5}") for order in range(100)], workers)
    users = Counter(name for worker in workers for name in {task.point.case.name for task in worker.ran})
    assert sum(sharing > 1 for sharing in users.values()) <= 2


def test_a_task_that_is_short_of_memory_even_alone_is_reported_once():
    worker = FakeWorker(Gpu("a"), lambda task: "memory")
    assert schedule([task_of(0)], [worker]) == [(0, "memory")]
    assert [task.alone for task in worker.ran] == [False, True]


def test_an_allocation_larger_than_the_device_is_not_tried_again():
    worker = FakeWorker(Gpu("a"), lambda task: f"memory: {128 << 30}")
    assert schedule([task_of(0)], [worker]) == [(0, "memory")]
    assert len(worker.ran) == 1


@pytest.mark.parametrize("large", [task_of(-1, 500, "large"), replace(task_of(-1, name="large"), alone=True)])
def test_small_tasks_do_not_starve_one_that_needs_the_whole_gpu(large):
    gpu = Gpu("a")
    small = [task_of(order) for order in range(200)]
    schedule([*small[:BATCH], large, *small[BATCH:]], [FakeWorker(gpu) for _ in range(3)])
    assert [task.order for task, _, _ in gpu.starts].index(-1) == 1


def test_tasks_are_read_only_as_fast_as_they_run():
    read = count()

    def follow(task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        schedule(map(task_of, read), [FakeWorker(Gpu(name)) for name in "ab"], follow)
    assert next(read) <= 2 * BATCH


def lost(task):
    raise WorkerLost("the node went away")


def test_a_lost_worker_s_tasks_go_to_the_others():
    gone = Gpu("gone")
    workers = [FakeWorker(gone, lost), FakeWorker(Gpu("left")), FakeWorker(gone, lost)]
    assert schedule([task_of(order) for order in range(100)], workers) == passed(range(100))
    assert len(gone.starts) == 2


def test_losing_every_worker_says_how_to_go_on():
    with pytest.raises(HarnessFault, match=r"the node went away.*--resume"):
        schedule([task_of(order) for order in range(5)], [FakeWorker(Gpu(name), lost) for name in "ab"])


@pytest.mark.parametrize(
    ("visible", "gpus"), [("", ["0", "1"]), ("5, 3", ["5", "3"]), ("GPU-a,2,-1", ["GPU-a", "2"])]
)
def test_each_worker_is_shown_one_of_the_visible_gpus(monkeypatch, visible, gpus):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpus(2) == gpus


def test_small_tasks_go_on_while_a_large_one_waits_for_another():
    small_ones_ran = threading.Event()

    def work(task):
        if task.order == 0:
            assert small_ones_ran.wait(60)
        elif task.order == 5:
            small_ones_ran.set()

    tasks = [task_of(0, 60), *(task_of(order, 60 if order == 1 else 1, "b") for order in range(1, 6))]
    gpu = Gpu("a")
    assert schedule(tasks, [FakeWorker(gpu, work) for _ in range(2)]) == passed(range(6))
    assert gpu.starts[-1][0].order == 1
