"""A whole run: from case files to a folder of results. No torch."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Protocol

from harness.case.load import load_cases
from harness.case.point import Point
from harness.errors import UsageError
from harness.results.records import FAILING, Device, PointResult, Row, RunInfo, Selection
from harness.results.store import ResultWriter
from harness.runner.footprint import least_bytes
from harness.runner.outcomes import digest, point_result, rerun_command, shown, unmet_requirement
from harness.runner.plan import Options, Plan
from harness.runner.provenance import case_fingerprints, commit
from harness.runner.scheduler import Scheduler, run_serially
from harness.runner.tasks import Machine, Outcome, Task, Worker
from harness.runner.workers import ForkServer, InProcessWorker


class Watcher(Protocol):
    def add_total(self, points: int) -> None: ...

    def advance(self, result: PointResult) -> None: ...


def run_cases(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    command: str = "",
    watcher: Watcher | None = None,
    on_device: Callable[[Device], None] = lambda device: None,
) -> RunInfo:
    """Ctrl-C gives a run whose state is `interrupted`. `on_device` may refuse before `out` is touched."""
    started, clock = datetime.now(UTC), time.perf_counter()
    with ExitStack() as stack:
        server = (
            None if options.in_process or options.ray else stack.enter_context(ForkServer(options.device))
        )
        plan = Plan(load_cases(paths), options)
        fingerprints = case_fingerprints(loaded.case for loaded in plan.cases)
        machine, workers = _workers(server, plan, stack)
        if options.oracle == "device" and machine.device.kind != "cuda":
            raise UsageError("--oracle device needs a GPU, and this run has none")
        on_device(machine.device)
        chosen = {
            name: getattr(options, name) for name in ("keyword", "probe", "seed", "shard", "oracle", "strict")
        }
        info = RunInfo(
            command=command,
            selection=Selection(paths=[shown(path) for path in paths], digest=plan.digest, **chosen),
            planned=plan.count,
            device=machine.device,
            versions=machine.versions,
            commit=commit(),
            started=started.isoformat(timespec="seconds"),
        )
        recorder = _Recorder(plan, machine, fingerprints, watcher)
        with ResultWriter(out, info, recorder.keeps if options.resume else None) as writer:
            state: Literal["interrupted", "complete"] = "interrupted"
            try:
                recorder.run(writer, workers)
                state = "complete"
            except KeyboardInterrupt:
                pass
            finally:
                planned = writer.recorded if state == "complete" else max(recorder.planned, writer.recorded)
                writer.finish(state, time.perf_counter() - clock, planned)
            return writer.info


def _workers(server: ForkServer | None, plan: Plan, stack: ExitStack) -> tuple[Machine, Sequence[Worker]]:
    options = plan.options
    if server:
        return server.machine, server.workers(options.jobs, options.timeout)
    worker = InProcessWorker(options.device)
    return worker.machine, [worker]


def settled_without_running(point: Point, device: Device) -> PointResult | None:
    if reason := unmet_requirement(point, device):
        return point_result(point, [Row(status="skip", cause="requires", reason=reason)], device.kind)
    if (needed := least_bytes(point)) > device.memory_bytes:
        reason = (
            "too large for memory: its inputs, with their copies and float64 forms, need "
            f"{needed / 2**30:.3g} GiB, "
            f"and {device.name} has {device.memory_bytes / 2**30:.3g} GiB"
        )
        return point_result(
            point,
            [Row(status="skip" if point.probe else "error", cause="memory", reason=reason)],
            device.kind,
        )
    return None


class _Recorder:
    """Feeds the workers what is left to do, and writes down what they find."""

    def __init__(
        self, plan: Plan, machine: Machine, fingerprints: dict[str, str], watcher: Watcher | None
    ) -> None:
        self.planned = plan.count
        self._plan, self._device, self._watcher = plan, machine.device, watcher
        options = plan.options
        setting = (
            machine.device.kind,
            machine.device.name,
            machine.device.driver,
            machine.versions,
            options.oracle,
            options.seed,
        )
        self._fingerprints = {
            name: digest(fingerprint, setting) for name, fingerprint in fingerprints.items()
        }
        self._rerun_options = [
            word
            for name in ("device", "oracle")
            if getattr(options, name) != "auto"
            for word in (f"--{name}", getattr(options, name))
        ]
        self._kept: set[bytes] = set()
        self._orders: dict[bytes, tuple[int, bool, bool]] | None = None

    def keeps(self, result: PointResult) -> bool:
        """For --resume: a point stays if this run would take it, and nothing that it came from has changed."""
        if self._orders is None:
            self._orders = {
                _key(task.point.id, task.point.seed): (task.order, task.record, task.probing is not None)
                for task in self._plan.tasks(self._device)
            }
        parent = result.id.removesuffix(f"@{result.probe}") if result.probe else result.id
        order, recorded, probed = self._orders.get(_key(parent, result.seed), (0, False, False))
        wanted = probed and self._plan.selects(result.id) if result.probe else recorded
        # A skip costs nothing to repeat, and what it lacked may have been installed since.
        if not wanted or result.fingerprint != self._fingerprints.get(result.case) or result.status == "skip":
            return False
        result.order = order
        self._kept.add(_key(result.id, result.seed))
        return True

    def run(self, writer: ResultWriter, workers: Sequence[Worker]) -> None:
        self._writer, self._orders = writer, None
        if self._watcher:
            self._watcher.add_total(self.planned)
        tasks = self._left_of(self._plan.tasks(self._device))
        if self._plan.options.in_process:
            run_serially(tasks, workers[0], self._on_outcome)
        else:
            Scheduler(tasks, workers, self._on_outcome).run()

    def _left_of(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for task in tasks:
            if task.record and self._kept and _key(task.point.id, task.point.seed) in self._kept:
                task = replace(task, record=False)
                if self._watcher:
                    self._watcher.add_total(-1)
            if result := settled_without_running(task.point, self._device):
                self._record(task, result)
            elif task.record or task.probing:
                yield task

    def _on_outcome(self, task: Task, outcome: Outcome) -> list[Task]:
        derived = [
            Task(point, task.order, task.oracle) for point in outcome.derived if self._plan.selects(point.id)
        ]
        change = len(derived) - (task.record and outcome.result is None)
        self.planned += change
        if self._watcher:
            self._watcher.add_total(change)
        if outcome.result:
            # A point that was to be probed and cannot be must say why, even if -k chose only its probes.
            blocks = (
                task.probing
                and outcome.result.status in FAILING
                and _key(task.point.id, task.point.seed) not in self._kept
            )
            self._record(replace(task, record=True) if blocks else task, outcome.result)
        return list(self._left_of(derived))

    def _record(self, task: Task, result: PointResult) -> None:
        if task.record:
            result.order, result.fingerprint = task.order, self._fingerprints[result.case]
            result.rerun = rerun_command(task.point, self._rerun_options)
            self._writer.append(result)
            if self._watcher:
                self._watcher.advance(result)


def _key(point_id: str, seed: int) -> bytes:
    return hashlib.blake2b(f"{seed}:{point_id}".encode(), digest_size=12).digest()
