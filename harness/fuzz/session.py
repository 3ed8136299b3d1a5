"""A whole fuzzing run: from case files to a folder of results, with each failure shrunk. No torch."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from harness.casefile.load import load_cases
from harness.fuzz.explorer import Fuzzer
from harness.results.records import PointResult, Row, RunInfo, Selection
from harness.results.store import ResultWriter
from harness.session.driving import drive, replies_to
from harness.session.plan import Plan
from harness.session.provenance import commit
from harness.session.recorder import Watcher
from harness.session.run import repeats_ignored
from harness.shrink.search import Budget
from harness.shrink.session import Shrunk, shrink_found
from harness.shrink.target import is_shrinkable
from harness.trial.result import shown
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task, Worker
from harness.workers.workspace import Workspace

SHRINKING, AS_FOUND = Budget(runs=200, seconds=60), Budget(runs=0)


class Fuzzed(NamedTuple):
    failures: list[Shrunk]
    was_interrupted: bool


def fuzz_cases(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    budget: Budget,
    command: str,
    watcher: Watcher,
    on_found: Callable[[PointResult, Row], None],
) -> Fuzzed:
    """Writes every point's result into `out`, and beside them the first failure of each case, shrunk.

    After Ctrl-C, the failures that are left are saved as they were found.
    """
    started, clock = datetime.now(UTC), time.perf_counter()
    with repeats_ignored(), Workspace().importable(), ForkServer(options.device) as server:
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
            fuzzer, is_complete = None, False
            try:
                with suppress(KeyboardInterrupt):
                    fuzzer = Fuzzer(replies_to(starts, workers, machine.device), budget, options.seed, record)
                    drive(fuzzer, workers)
                    is_complete = True
            finally:
                seconds, planned = time.perf_counter() - clock, writer.recorded if is_complete else 0
                writer.finish("complete" if is_complete else "interrupted", seconds, planned)
        found = [pair for pair in (fuzzer.failures.values() if fuzzer else ()) if is_shrinkable(pair[1])]
        saved: list[Shrunk] = []

        def save_the_rest(worker: Worker, shrinking: Budget) -> None:
            for point, result in found[len(saved) :]:
                saved.append(shrink_found(point, result, machine, worker, out, options, shrinking, on_found))

        if is_complete:
            with suppress(KeyboardInterrupt):
                save_the_rest(workers[0], SHRINKING)
                return Fuzzed(saved, was_interrupted=False)
        save_the_rest(server.workers(1, options.timeout)[0], AS_FOUND)  # the others may be in mid-task
        return Fuzzed(saved, was_interrupted=True)


def _starts(plan: Plan, server: ForkServer) -> list[Task]:
    """Returns the points that probes start from. A case with none gives its first, which says why."""
    starts: dict[str, list[Task]] = {}
    first: dict[str, Task] = {}
    for task in plan.tasks(server.machine.device):
        first.setdefault(task.point.case.name, task)
        if task.probing:
            starts.setdefault(task.point.case.name, []).append(task)
    return [task for case in first for task in starts.get(case, [first[case]])]
