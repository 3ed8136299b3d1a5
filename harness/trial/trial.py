"""One point, in this process, from drawing its inputs to its result."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from harness.backends.observers import LaunchLog, observing
from harness.case.changes import CallMode
from harness.case.point import Point
from harness.results.causes import Cause
from harness.results.records import PointResult, Row, Stage
from harness.trial.assessment import Assessment
from harness.trial.exceptions import row_for
from harness.trial.execution import execute
from harness.trial.expected import Expected, outside_the_domain
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import OnStage, Prepared, prepare
from harness.trial.result import point_result
from harness.verdict.comparison import TensorComparison
from harness.verdict.point import Observed, decide


class Trial:
    """Prepares, executes and assesses a point, and turns an exception into a row."""

    prepared: Prepared

    def __init__(
        self,
        point: Point,
        device: torch.device,
        oracle: str = "auto",
        samples: Mapping[str, torch.Tensor] | None = None,
        on_stage: OnStage = lambda stage: None,
        unrounded: bool = True,
    ) -> None:
        self.point, self.device = point, device
        self.run: KernelRun | None = None
        self.assessment: Assessment | None = None
        self.error: BaseException | None = None
        self._oracle, self._samples, self._unrounded = oracle, samples, unrounded
        self._stages = _Stages(on_stage)
        self._log = LaunchLog()

    @property
    def comparisons(self) -> list[TensorComparison]:
        return self.assessment.comparisons if self.assessment else []

    @property
    def expected(self) -> Expected | None:
        return self.assessment.expected if self.assessment else None

    def result(self, shared: Prepared | None = None) -> PointResult:
        """Runs the point, on inputs and references that are `shared` if given, and returns its result."""
        point, started = self.point, time.perf_counter()
        observed = Observed(undefined_loads=[] if CallMode(mode="masked") in point.changes else None)
        try:
            with torch.inference_mode(False), torch.enable_grad(), observing(self._log):
                self._evaluate(observed, shared)
        except (Exception, SystemExit) as error:
            self.error = error
            observed.others.append(row_for(error, self._stages.current, point.probe is not None))
        rows = decide(point, self.device.type, observed)
        if point.probe and all(row.status in ("pass", "skip") for row in rows):
            for stats in filter(None, (row.stats for row in rows)):
                stats.error_map = None  # most of a result's size, and nobody looks at these
        return point_result(point, rows, seconds=time.perf_counter() - started, **self._coverage())

    def _evaluate(self, observed: Observed, shared: Prepared | None) -> None:
        point = self.point
        self.prepared = prepared = (
            replace(shared, on_stage=self._stages.enter)
            if shared
            else prepare(point, self.device, self._oracle, self._samples, self._stages.enter)
        )
        if prepared.expected and (why := outside_the_domain(point, prepared.expected)):
            observed.others.append(Row(status="skip", cause=Cause.INCONCLUSIVE, reason=why))
            return
        self.run = execute(prepared, point.case)
        self.assessment = Assessment(prepared, self.run, observed, self._unrounded)
        self.assessment.gather()

    def _coverage(self) -> dict[str, Any]:
        stand_ins = sorted(self._log.counts) if self.device.type == "cpu" else []
        backend = "+".join(stand_ins) or self.device.type
        if self.run is None or self.assessment is None:
            return {"backend": backend}
        checks = ["overwrites", "poison", "guard-bands", *(["addresses"] if stand_ins else []), "launches"]
        return {
            "backend": backend,
            "checks": checks + ["second-run"] * (self.assessment.repeatable is not None),
            "launches": self.run.log.counts.total(),
            "torch_ops": self.run.watch.computations,
            "repeatable": self.assessment.repeatable,
            "coverage": self.run.log.coverage,
        }


class _Stages:
    """Apart from the trial, so that no cycle of references keeps its tensors alive."""

    def __init__(self, on_stage: OnStage) -> None:
        self.current: Stage = "import"
        self._on_stage = on_stage

    def enter(self, stage: Stage) -> None:
        self.current = stage
        self._on_stage(stage)
