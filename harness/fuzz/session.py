"""A whole fuzzing run: from case files to a folder of results, with each failure shrunk. No torch."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from harness.casefile.load import load_cases
from harness.fuzz.explorer import Fuzzer
from harness.results.records import PointResult, Row, RunInfo, Selection
from harness.results.store import ResultWriter
from harness.session.driving import drive, replies_to
from harness.session.plan import Plan
from harness.session.provenance import commit
from harness.session.recorder import Watcher
from harness.shrink.search import Budget
from harness.shrink.session import Shrunk, shrink_found
from harness.shrink.target import is_shrinkable
from harness.trial.result import shown
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task
from harness.workers.workspace import Workspace

SHRINKING = Budget(runs=200, seconds=60)


def fuzz_cases(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    budget: Budget,
    command: str,
    watcher: Watcher,
    on_found: Callable[[PointResult, Row], None],
) -> list[Shrunk]:
    """Writes every point's result into `out`, and beside them the first failure of each case, shrunk."""
    started, clock = datetime.now(UTC), time.perf_counter()
    with Workspace().importable(), ForkServer(options.device) as server:
        plan, machine = Plan(load_cases(paths), replace(options, probe=True)), server.machine
        workers = server.workers(options.jobs, options.timeout)
        info = RunInfo(
            command=command,
            selection=Selection(
                paths=list(map(shown, paths)), seed=options.seed, unrounded=options.unrounded
            ),
            device=machine.device,
            versions=machine.versions,
            commit=commit(),
            started=started.isoformat(timespec="seconds"),
        )
        with ResultWriter(out, info) as writer:

            def record(task: Task, result: PointResult) -> None:
                result.order, result.file = task.order, shown(task.point.origin.path)
                writer.append(result)
                watcher.add_total(1)
                watcher.advance(result)

            survey = Job("harness.fuzz.jobs:survey", (options.oracle, options.unrounded != "off"))
            starts = [replace(task, probing=None, job=survey) for task in _starts(plan, server)]
            fuzzer = Fuzzer(replies_to(starts, workers, machine.device), budget, options.seed, record)
            try:
                drive(fuzzer, workers)
            finally:  # whenever it stops, what it found so far is whole
                writer.finish("complete", time.perf_counter() - clock, writer.recorded)
        return [
            shrink_found(point, result, machine, workers[0], out, options, SHRINKING, on_found)
            for point, result in fuzzer.failures.values()
            if is_shrinkable(result)
        ]


def _starts(plan: Plan, server: ForkServer) -> list[Task]:
    """Returns the points that probes start from. A case with none gives its first, which says why."""
    starts: dict[str, list[Task]] = {}
    first: dict[str, Task] = {}
    for task in plan.tasks(server.machine.device):
        first.setdefault(task.point.case.name, task)
        if task.probing:
            starts.setdefault(task.point.case.name, []).append(task)
    return [task for case in first for task in starts.get(case, [first[case]])]
