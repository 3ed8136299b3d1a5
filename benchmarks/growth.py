"""How time and memory grow with the number of points and of elements."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, passing, points_of, run_command, seconds_of
from benchmarks.figures import Figure, Target
from harness.errors import Exit
from harness.report import write_reports
from harness.results.store import read_results, read_run
from harness.session.run import run_cases
from harness.workers.options import Options
from harness.workers.tasks import Task

LINEAR = Target("ratio", 11)
FLAT = Target("ratio", 1.2)

# The kernel's own figure for this process: `getrusage` would start from that of whoever started it.
_HARNESS_WITH_PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from harness.cli.app import main
main()
"""


def more_points(bench: Bench) -> Iterator[Figure]:
    few, many = (_seconds_once_started(bench, points) for points in (300, 3000))
    yield Figure("3,000 tiny points, run and reported, less start-up", many, "s", few, "300 points", LINEAR)


def more_elements(bench: Bench) -> Iterator[Figure]:
    worker, times = bench.worker(), []
    for point in points_of(bench.case_file("elements", shapes=[{"rows": [1000, 10000], "columns": 1000}])):
        work = partial(passing, worker, Task(point, 0))
        work()
        times.append(seconds_of(work, repeats=3))
    worker.release()
    yield Figure(
        "One point of 10^7 elements, with its gradient", times[1], "s", times[0], "10^6 elements", LINEAR
    )


def parent_memory(bench: Bench) -> Iterator[Figure]:
    (few_seconds, few_mib), (seconds, mib) = (_skipped_run(bench, points) for points in (10_000, 100_000))
    name = "100,000 points, all skipped, recorded and reported"
    yield Figure(f"{name}: the parent's peak memory", mib, "MiB", few_mib, "10,000 points", FLAT)
    yield Figure(name, seconds, "s", few_seconds, "10,000 points", LINEAR)


def _case_of(bench: Bench, points: int, **keys: Any) -> Path:
    """The points are of one size, whatever their number."""
    variants = {"first": list(range(100)), "second": list(range(points // 100))}
    inputs = {"x": {"shape": ["rows", "columns"], "mean": "first / 100", "std": "1 + second"}}
    return bench.case_file(f"points{points}", params=variants, inputs=inputs, **keys)


def _seconds_once_started(bench: Bench, points: int) -> float:
    out, started = bench.scratch / f"run{points}", []
    options = Options(device=bench.wanted_device, jobs=1)
    run_cases(
        [_case_of(bench, points)], out, options, on_device=lambda _: started.append(time.perf_counter())
    )
    write_reports(out)
    seconds = time.perf_counter() - started[0]
    if sum(result.status == "pass" for result in read_results(out)) != points:
        raise RuntimeError(f"expected {points} points to pass")
    return seconds


def _skipped_run(bench: Bench, points: int) -> tuple[float, float]:
    out, path = bench.scratch / f"skipped{points}", _case_of(bench, points, requires="a_missing_package")
    start = time.perf_counter()
    output = run_command(
        [sys.executable, "-c", _HARNESS_WITH_PEAK, "run", path, "--device", "cpu", "--out", out],
        [Exit.NOTHING_COMPARED],
    )
    seconds = time.perf_counter() - start
    if read_run(out).recorded != points:
        raise RuntimeError(f"expected {points} points to be recorded")
    return seconds, int(output.rpartition("VmHWM:")[2].split()[0]) / 1024
