"""What a worker adds to a small point, and what a crash costs."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.bench import TIMEOUT_SECONDS, WORKLOADS, Bench, passing, points_of, seconds_of
from benchmarks.figures import Figure, Target
from harness.workers.local import ForkServer
from harness.workers.tasks import Job, Task

SMALL_CASE = """
op: rms_norm
kernel: harness_kernels.triton.rms_norm:rms_norm
shapes: [{rows: 7, hidden: 33}]
dtypes: [bfloat16]
"""
CRASHES = 3


def small_point(bench: Bench) -> Iterator[Figure]:
    task, worker, repeats = _small_task(bench), bench.worker(), 100 if bench.on_gpu else 10
    passing(worker, task)
    user_s = passing(worker, replace(task, job=Job(f"{WORKLOADS}:time_the_user_s_code", (repeats,)))).payload
    for unrounded, name in ((False, "--unrounded off"), (True, "with its unrounded run")):
        whole = seconds_of(partial(passing, worker, replace(task, unrounded=unrounded)), repeats)
        yield Figure(
            f"A small point (RMSNorm 7 x 33) in a warm worker, {name}: the time beyond the baseline",
            1e3 * (whole - user_s),
            "ms",
            1e3 * user_s,
            "the kernel and both references alone, forward and backward",
            Target("ratio", 1.5) if bench.on_gpu else None,
        )
    worker.release()


def crash(bench: Bench) -> Iterator[Figure]:
    task, worker = _small_task(bench), bench.worker()
    crashing = Task(points_of(bench.case_file("crash", "segfault"))[0], 0)
    passing(worker, task)
    # Its file is imported here, before the clock starts.
    harmless = Task(points_of(bench.case_file("harmless"))[0], 0)

    def recover() -> None:
        result = worker.execute(crashing).result
        if not result or result.rows[0].cause != "crash":
            raise RuntimeError(f"expected a crash, and got {result}")
        passing(worker, task)

    def start_afresh() -> None:
        with ForkServer(bench.wanted_device) as server:
            passing(server.workers(1, TIMEOUT_SECONDS)[0], task)

    times = []
    for _ in range(CRASHES):
        passing(worker, harmless)
        times.append(seconds_of(recover))
    worker.release()
    yield Figure(
        "From a segfault to the next point's result",
        statistics.median(times),
        "s",
        seconds_of(start_afresh),
        "that point in a new interpreter",
        Target("figure", 1) if bench.on_gpu else None,
    )


def _small_task(bench: Bench) -> Task:
    path = bench.scratch / "small.yaml"
    path.write_text(SMALL_CASE)
    return Task(points_of(path)[0], 0)
