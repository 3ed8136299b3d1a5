"""Gives the workers what is left to do, and writes down what they find. No torch."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from harness.results.records import FAILING, Device, PointResult
from harness.results.store import ResultWriter
from harness.session.driving import Explorer, ProbeExplorer
from harness.session.plan import Plan
from harness.session.resume import Ledger
from harness.trial.result import rerun_command, shown
from harness.workers.options import Options
from harness.workers.tasks import Task, TaskReply


def rerun_flags(options: Options, out: Path | None = None) -> list[str]:
    """Returns the flags that one of a run's points needs to give the same verdict, and to spare `out`."""
    flags = []
    for name in ("device", "oracle", "unrounded", "timeout"):
        if (value := getattr(options, name)) != getattr(Options, name):
            flags += [f"--{name}", str(value).removesuffix(".0")]
    flags += [f"--{name}" for name in ("strict", "sanitize") if getattr(options, name)]
    return [*flags, "--out", _rerun_folder(out)] if out else flags


def _rerun_folder(out: Path) -> str:
    """Returns a folder with another name than `out`, so that it is another from any working directory."""
    is_rerun = re.fullmatch(r"rerun(?:-(\d+))?", out.resolve().name)
    return f"reports/rerun-{int(is_rerun[1] or 1) + 1}" if is_rerun else "reports/rerun"


def resuming(ledger: Ledger, options: Options, out: Path) -> Callable[[PointResult], bool]:
    """Returns `ledger.keeps`, made to give the results this run's flags, which now decide their verdicts."""
    flags = rerun_flags(options, out)

    def keeps(result: PointResult) -> bool:
        result.rerun = rerun_command(result, flags)
        return ledger.keeps(result)

    return keeps


class Watcher(Protocol):
    def show_waits(self, ask: Callable[[], Iterable[str]]) -> None: ...

    def add_total(self, points: int) -> None: ...

    def advance(self, result: PointResult) -> None: ...


class Recorder:
    def __init__(
        self, plan: Plan, device: Device, ledger: Ledger, writer: ResultWriter, watcher: Watcher | None
    ) -> None:
        self.planned = 0  # grows as probes are derived
        self._plan, self._device, self._ledger = plan, device, ledger
        self._writer, self._watcher = writer, watcher
        self._rerun_flags = rerun_flags(plan.options, writer.directory)

    def explorer(self) -> Explorer:
        self._expect(self._plan.count)
        tasks = self._plan.tasks(self._device)
        return ProbeExplorer(tasks, self._on_reply, self._device, self._plan.selects, self._left_of)

    def _on_reply(self, task: Task, reply: TaskReply) -> None:
        if reply.result is None:
            self._expect(-task.record)
        elif task.record:
            self._record(task, reply.result)
        elif reply.result.status in FAILING and not self._ledger.kept_status(task.point):
            # -k chose only this point's probes. None come of a point that fails, and the run must say why.
            self._expect(1)
            self._record(task, reply.result)
        self._expect(sum(self._plan.selects(point.id) for point in reply.derived))

    def _left_of(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for task in tasks:
            if kept := self._ledger.kept_status(task.point):
                # It runs again only if its probes have to be derived.
                task = replace(task, record=False, probing=None if kept in FAILING else task.probing)
                if self._watcher:
                    self._watcher.add_total(-1)
            if task.record or task.probing:
                yield task

    def _expect(self, points: int) -> None:
        self.planned += points
        if self._watcher and points:
            self._watcher.add_total(points)

    def _record(self, task: Task, result: PointResult) -> None:
        result.order, result.fingerprint = task.order, self._ledger.fingerprint(result)
        result.file = shown(task.point.origin.path)  # a worker's working directory may be another
        result.rerun = rerun_command(result, self._rerun_flags)
        self._writer.append(result)
        if self._watcher:
            self._watcher.advance(result)
