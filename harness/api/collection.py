"""Case files as pytest collects them, points as its tests, and the worker that runs them. No torch."""

import os
import re
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from harness.api.verdicts import Checked
from harness.case import limits
from harness.case.expand import expand, most_points
from harness.case.point import Point
from harness.casefile.load import load_cases
from harness.casefile.text.files import SUFFIXES
from harness.errors import Exit, UsageError
from harness.probes.neighbourhood import Probing
from harness.results.records import Device, PointResult
from harness.session.driving import replies_to
from harness.session.plan import Plan
from harness.session.recorder import rerun_flags
from harness.text import decode
from harness.trial.result import rerun_command
from harness.workers.local import ForkServer
from harness.workers.options import Options, checked_options
from harness.workers.tasks import Task, Worker
from harness.workers.workspace import Workspace

_FLAGS = ("probe", "strict", "in_process", "device", "oracle", "seed", "timeout", "unrounded")
# Either key, so that a case with one of them misspelt is still collected, and refused.
_CASE_KEY = re.compile(r"""(^|[{,])[\s-]*["']?(kernel|shapes)["']?\s*:""", re.MULTILINE)


class PointRunner:
    """Runs points one by one as pytest asks for them, in a worker that starts on the first."""

    def __init__(self, options: Options, place: int = 0) -> None:
        self.options, self._place = options, place
        self.resources = ExitStack()
        self.collected = 0  # points, at most
        self._probing: dict[Plan, dict[tuple[str, int], Probing | None]] = {}

    def run(self, plan: Plan, point: Point) -> Checked:
        """Runs a point, and its probes if `plan` starts them from it."""
        worker, device = self._started
        if self.options.oracle == "device" and device.kind != "cuda":
            raise UsageError("the oracle `device` needs a GPU, and this run has none")
        if plan not in self._probing:
            tasks = plan.tasks(device)
            self._probing[plan] = {(task.point.id, task.point.seed): task.probing for task in tasks}
        probing, unrounded = self._probing[plan][point.id, point.seed], self.options.unrounded != "off"
        declared = Task(point, 0, self.options.oracle, probing=probing, unrounded=unrounded)
        try:
            replies = replies_to([declared], [worker], device)
        except BaseException:
            # Cut short, as by another plugin's timeout: its answer must not be taken for the next point's.
            worker.release()
            raise
        results: list[PointResult] = []
        for _, reply in replies:
            if reply.result:
                reply.result.rerun = rerun_command(reply.result, rerun_flags(self.options))
                results.append(reply.result)
        return Checked(results, self.options.strict)

    @cached_property
    def _started(self) -> tuple[Worker, Device]:
        if self.options.in_process:
            from harness.workers.in_process import InProcessWorker

            worker = InProcessWorker(self.options.device)
            return worker, worker.machine.device
        self.resources.close()  # a server that could not offer the device, when the last point asked
        server = self.resources.enter_context(ForkServer(self.options.device))
        workers = server.workers(1, self.options.timeout)
        return workers[self._place % len(workers)], server.machine.device


class CaseCollection:
    def __init__(self, config: pytest.Config) -> None:
        try:
            options = checked_options(**{name: config.getoption(f"harness_{name}") for name in _FLAGS})
        except UsageError as error:
            raise pytest.UsageError(f"--harness: {error}") from None
        self._patterns: list[str] = config.getini("harness_files")
        self._root = config.rootpath
        # Under xdist each process has a worker of its own, and they take the GPUs in turn.
        place = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        self._runner = PointRunner(options, place)
        config.add_cleanup(self._runner.resources.close)
        config.addinivalue_line("markers", "harness: a point of a kernel-harness case")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
        is_yaml = file_path.suffix.lower() in SUFFIXES
        if is_yaml and (parent.session.isinitpath(file_path) or self._is_case(file_path)):
            return CaseFile.from_parent(parent, path=file_path, runner=self._runner)
        return None

    def pytest_report_header(self) -> str:
        return f"harness: collecting case files{', with probes' if self._runner.options.probe else ''}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [report for group in terminalreporter.stats.values() for report in group]
        backends = {dict(getattr(report, "user_properties", ())).get("backend") for report in reports}
        if stand_ins := sorted(filter(None, backends - {"cuda"})):
            listed = ", ".join(stand_ins)
            terminalreporter.line(f"harness: a CPU stood in for the GPU ({listed})", yellow=True)

    def _is_case(self, path: Path) -> bool:
        if self._patterns:
            relative = os.path.relpath(path, self._root)
            return any(fnmatch(relative if "/" in glob else path.name, glob) for glob in self._patterns)
        return _CASE_KEY.search(decode(path.read_bytes()) or "") is not None


class CaseFile(pytest.File):
    def __init__(self, *, runner: PointRunner, **node: Any) -> None:
        super().__init__(**node)
        self.runner = runner

    @cached_property
    def plan(self) -> Plan:
        return Plan(load_cases([self.path]), self.runner.options)

    def collect(self) -> list["PointTest"]:
        try:
            cases = self.plan.cases
        except UsageError as error:
            raise self.CollectError(str(error)) from None
        total = self.runner.collected + sum(most_points(loaded.case) for loaded in cases)
        if total > limits.POINTS:
            message = f"with this file the run has {total:,} points, and its limit is {limits.POINTS:,}"
            raise self.CollectError(message)
        self.runner.collected, seed = total, self.runner.options.seed
        return [self._test_of(point) for loaded in cases for point in expand(loaded, seed)]

    def _test_of(self, point: Point) -> "PointTest":
        name = point.id if point.seed == self.runner.options.seed else f"{point.id}[seed={point.seed}]"
        # Spelt out: the id that pytest 9.2 makes from a name with brackets is never found again by --lf.
        return PointTest.from_parent(self, name=name, nodeid=f"{self.nodeid}::{name}", point=point)


class PointTest(pytest.Item):
    """A declared point, with the probes that derive from it."""

    parent: CaseFile

    def __init__(self, *, point: Point, **node: Any) -> None:
        super().__init__(**node)
        self.point = point
        self.add_marker("harness")

    def runtest(self) -> None:
        try:
            with Workspace().importable():
                checked = self.parent.runner.run(self.parent.plan, self.point)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        declared = checked.results[0]
        if declared.status != "skip":
            self.user_properties.append(("backend", declared.backend))
        if checked.exit_status not in (Exit.OK, Exit.NOTHING_COMPARED):
            pytest.fail(checked.failure, pytrace=False)
        checked.warn(stacklevel=1)
        if known := checked.reasons("xfail"):
            pytest.xfail("; ".join(known))
        if checked.exit_status == Exit.NOTHING_COMPARED:
            reason = "; ".join(row.reason for row in declared.rows)
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.point.origin.line - 1, self.name
