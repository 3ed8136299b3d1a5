"""The core: one point, in this process, from drawing its inputs to its rows."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch

from harness.backends.observers import LaunchLog, observing
from harness.backends.triton import cuda_stand_in
from harness.calling.calls import import_kernel
from harness.calling.signatures import names_taken
from harness.calling.targets import resolve
from harness.case.point import Point
from harness.case.schema import Call, Case, Output
from harness.contracts.guards import POISONS
from harness.contracts.repeats import judge_repeat, repeats_exactly
from harness.errors import UsageError
from harness.inputs.assemble import assemble
from harness.inputs.upstream import draw_upstream
from harness.reference.noise import Noise
from harness.reference.references import References, Tensors
from harness.results.records import FAILING, PointResult, Row
from harness.trial.call_modes import run_kernel
from harness.trial.exceptions import Stage, row_for
from harness.trial.expected import Expected, Returned, same_as_rows
from harness.trial.kernel_run import KernelRun
from harness.trial.params import check_params_are_taken
from harness.trial.real_size import independent_tensors, last_repeat, run_at_real_size
from harness.trial.result import point_result
from harness.verdict.comparison import TensorComparison

LARGEST_ON_HOST = 1 << 18  # input elements; above this, `--oracle auto` uses the GPU's float64
MOST_NAMED_LOADS = 3


class Trial:
    """`samples` stand in for drawn inputs. `on_stage` hears whose code is about to run."""

    def __init__(
        self,
        point: Point,
        device: torch.device,
        oracle: str = "auto",
        samples: Mapping[str, torch.Tensor] | None = None,
        on_stage: Callable[[Stage], None] = lambda stage: None,
    ) -> None:
        self.point, self.device = point, device
        self.rows: list[Row] = []
        self.evidence: list[TensorComparison] = []
        self.upstream: Tensors = {}
        self.expected: Expected | None = None
        self.run: KernelRun | None = None
        self.error: BaseException | None = None
        self._oracle, self._samples, self._on_stage = oracle, samples, on_stage
        self._settings = point.probe.settings if point.probe else {}
        self._stage: Stage = "import"
        self._log = LaunchLog()
        self._repeatable: bool | None = None

    def result(self) -> PointResult | None:
        """None for a derived point that the reference rejects."""
        started = time.perf_counter()
        try:
            with torch.inference_mode(False), torch.enable_grad(), observing(self._log):
                self._evaluate()
        except (Exception, SystemExit) as error:
            self.error = error
            row = row_for(error, self._stage, self.point.probe is not None)
            self.rows = [*self.rows, row] if row else []
        self.rows = [self._under_its_probe(row) if row.status in FAILING else row for row in self.rows]
        if not self.rows:
            if self.point.probe:
                return None
            self.rows = [Row(status="skip", cause="nothing", reason="the case leaves no tensor to compare")]
        if self.point.probe and all(row.status == "pass" for row in self.rows):
            for stats in filter(None, (row.stats for row in self.rows)):
                stats.error_map = None  # most of a result's size, and nobody looks at these
        return point_result(self.point, self.rows, seconds=time.perf_counter() - started, **self._coverage())

    def _under_its_probe(self, row: Row) -> Row:
        if self._settings.get("manner") == "masked":
            return _as_undefined_lanes(row, self.run.undefined_loads if self.run else [])
        if self.run and (index := self._settings.get("config")) is not None:
            row.reason += f"; with the config {self.run.autotuning.describe(index)}"
        return row

    def _enter(self, stage: Stage) -> None:
        self._stage = stage
        self._on_stage(stage)

    def _evaluate(self) -> None:
        case = self.point.case
        self._import()
        self._enter("inputs")
        self.inputs = assemble(self.point, self.device, self._samples)
        if not case.reference:
            self._draw_upstream_from(case.same_as or case)
        if case.reference or case.host_reference:
            self.expected = self._run_references()
            if self.point.probe and not all(
                value.isfinite().all() for value in self.expected.float64.values()
            ):
                return
        if dim := self._settings.get("real_size"):
            self._check_at_real_size(dim)
            return
        self.run = self._run_kernel(POISONS[0])
        if self.expected:
            self.expected = self.expected.with_ties_as_in(self.run.tensors)
        self.rows = self._judge(self.run)
        failed = any(row.status in FAILING for row in self.rows)
        # Emulation cannot race, and the declared point has already met the second poison.
        if failed or not self.point.probe or self.device.type == "cuda":
            self._repeat(self.run)
        if case.same_as:
            self._compare_with(case.same_as, self.run)

    def _import(self) -> None:
        case = self.point.case
        self._enter("import")
        with cuda_stand_in() if self.device.type == "cpu" else nullcontext():
            for call in (case, case.same_as, case.backward):
                if isinstance(call, Call):
                    import_kernel(call)
            for target in filter(None, (case.reference, case.host_reference, case.setup, case.canonicalize)):
                resolve(target)
        check_params_are_taken(case)

    def _draw_upstream_from(self, call: Call) -> None:
        """With no eager reference to give the outputs' shapes, a kernel has to."""
        host_reference = self.point.case.host_reference
        if not self.inputs.differentiated or (
            host_reference and "upstream" not in (names_taken(resolve(host_reference)) or ())
        ):
            return
        self._enter("kernel")
        run = KernelRun(self.inputs, call).complete({})
        outputs = {
            name: out
            for name, out in run.tensors.items()
            if out is not None and (host_reference or run.is_differentiable(name))
        }
        self._enter("inputs")
        self.upstream = draw_upstream(self.inputs, outputs)

    def _run_references(self) -> Expected:
        self._enter("reference")
        on_device = self._oracle == "device" or (
            self._oracle == "auto" and self.inputs.elements > LARGEST_ON_HOST
        )
        references = References(self.inputs, self.device if on_device else torch.device("cpu"))
        if self.point.case.reference:
            eager = references.eager()
        else:
            eager, references.upstream = {}, self.upstream
        self.upstream = references.upstream or {}
        try:
            float64 = references.float64()
        except Exception as error:
            if eager and not self.point.case.host_reference:
                error.add_note(
                    "It runs in the point's dtype but not in float64: leave dtype checks out, or "
                    "give a `host_reference`"
                )
            raise
        for name in float64.keys() & eager.keys():
            if float64[name].shape != eager[name].shape:
                raise UsageError(
                    f"`{name}` has the shape {list(eager[name].shape)} from eager, and "
                    f"{list(float64[name].shape)} in float64"
                )
        self._wait()
        return Expected(self.point, float64, eager, Noise(references, float64))

    def _run_kernel(self, poison: int) -> KernelRun:
        self._enter("kernel")
        run = run_kernel(self.inputs, self.upstream, poison)
        self._wait()
        self._enter("comparison")
        return run

    def _wait(self) -> None:
        # A fault on the GPU must surface in the stage that caused it.
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def _judge(self, run: KernelRun, tensors: Returned | None = None) -> list[Row]:
        rows = run.findings()
        if self.expected is None:
            return rows
        detached = [
            name
            for name in self.upstream
            if run.tensors.get(name) is not None and not run.is_differentiable(name)
        ]
        judged, evidence = self.expected.rows(tensors or run.tensors)
        self.evidence = self.evidence or evidence
        references = self.expected.noise.references
        for row in judged:
            if row.against == "host":
                row.oracle = (
                    "device"
                    if references.float64_device.type == "cuda" and not references.case.host_reference
                    else "host"
                )
            if detached and row.tensor.startswith("grad.") and row.status == "fail":
                advice = (
                    "set `backward: false`"
                    if len(detached) == len(self.upstream)
                    else "set its `upstream: false`"
                )
                row.reason += (
                    f". The kernel's `{detached[0]}` is not tied to autograd; if that is meant, {advice}"
                )
        if (
            self.inputs.differentiated
            and not self.upstream
            and not self.point.probe
            and any(item.got.is_floating_point() for item in evidence)
        ):
            reason = (
                "no gradient was compared, as the reference gives none; set `backward: false` if that is "
                "meant"
            )
            rows.append(Row(status="skip", cause="no-backward", reason=reason))
        if any(row.cause == "race" for row in rows) and not any(row.status in FAILING for row in judged):
            for row in rows:  # a race whose value no result depends on
                row.status = "warn" if row.cause == "race" else row.status
        return judged + rows

    def _repeat(self, first: KernelRun) -> None:
        second = self._run_kernel(POISONS[1])
        self._repeatable = repeats_exactly(first.tensors, second.tensors)
        if self._repeatable:
            seen = {(row.tensor, row.cause) for row in self.rows}
            self.rows += [row for row in second.findings() if (row.tensor, row.cause) not in seen]
            return
        third = self._run_kernel(POISONS[1])
        runs = first.tensors, second.tensors, third.tensors
        self.rows = judge_repeat(self.point, self.rows, self._judge(second), *runs)

    def _compare_with(self, call: Call, run: KernelRun) -> None:
        self._enter("kernel")
        if not call.outputs:
            call = call.model_copy(update={"outputs": _inherited_outputs(self.point.case)})
        other = KernelRun(self.inputs, call).complete(self.upstream)
        self._wait()
        self._enter("comparison")
        expected = {name: value for name, value in other.tensors.items() if value is not None}
        if not expected.keys() & run.tensors.keys():
            raise UsageError(
                f"same_as gives {', '.join(expected) or 'nothing'}, and the kernel "
                f"{', '.join(run.tensors)}: no name is shared"
            )
        self.rows += same_as_rows(self.point, run.tensors, expected)

    def _check_at_real_size(self, dim: str) -> None:
        assert self.expected is not None
        independent = independent_tensors(self.expected.noise.references, self.expected.float64, dim)
        if independent:
            self._enter("kernel")
            self.run = run_at_real_size(self.inputs, self.upstream, dim, independent)
            self._wait()
            self._enter("comparison")
            self.expected.float64 = independent
            self.rows = self._judge(self.run, last_repeat(self.run, self.expected.float64))

    def _coverage(self) -> dict[str, Any]:
        stand_ins = sorted(self._log.counts) if self.device.type == "cpu" else []
        backend = "+".join(stand_ins) or self.device.type
        if self.run is None:
            return {"backend": backend}
        checks = ["overwrites", "poison", "guard-bands", *(["addresses"] if stand_ins else []), "launches"]
        return {
            "backend": backend,
            "checks": checks + ["second-run"] * (self._repeatable is not None),
            "launches": self.run.launches.total(),
            "torch_ops": self.run.watch.computations,
            "repeatable": self._repeatable,
        }


def _inherited_outputs(case: Case) -> list[tuple[str, Output] | None]:
    """The names and buffers. That the first kernel works in place says nothing about the second."""
    return [entry and (entry[0], entry[1].model_copy(update={"source": None})) for entry in case.outputs]


def _as_undefined_lanes(row: Row, loads: list[str]) -> Row:
    reason = (
        "the result depends on lanes that a masked load with no `other` leaves undefined; GPUs give zero "
        f"today ({row.reason})"
    )
    places = f". Such loads: {'; '.join(loads[:MOST_NAMED_LOADS])}" if loads else ""
    return row.model_copy(update={"status": "warn", "cause": "undefined-lanes", "reason": reason + places})
