"""Measures a kernel's run against its references and its repeats, for the verdict to decide on."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache

from harness.backends.observers import Schedule
from harness.case.changes import CallMode, PlantNan, RealSize
from harness.case.schema import Call
from harness.contracts.guards import POISONS
from harness.contracts.repeats import differences, repeats_exactly
from harness.errors import UsageError
from harness.inputs.seeding import with_other_generators
from harness.results.causes import Cause
from harness.results.records import FAILING, Row
from harness.trial.execution import execute
from harness.trial.expected import Expected, is_excluded, same_as_rows
from harness.trial.itself.holding import HeldToItself
from harness.trial.kernel_run import KernelRun
from harness.trial.maths import Maths, measure_maths
from harness.trial.planted_nan import lost_nan_rows
from harness.trial.preparation import Prepared, wait_for
from harness.trial.random_calls import RandomCalls
from harness.trial.real_size import last_repeat
from harness.trial.schedules import run_rescheduled
from harness.trial.seed_checks import (
    at_other_addresses,
    random_reference_row,
    redrawn_outputs,
    same_seed_rows,
    takes_a_seed,
)
from harness.verdict.comparison import TensorComparison
from harness.verdict.criteria import AUTO
from harness.verdict.point import Observed, RunFindings, decide
from harness.verdict.races import Rescheduled, is_race

_NO_GRADIENT = "no gradient was compared, as the {} gives none; set `backward: false` if that is meant"


def assess(prepared: Prepared, run: KernelRun, unrounded: bool = True) -> list[Row]:
    """Returns the rows of a run. It may run the kernel again, and leaves `prepared` fit for another."""
    return decide(
        prepared.point, prepared.inputs.device.type, Assessment(prepared, run, Observed(), unrounded).gather()
    )


class Assessment:
    """Fills `observed` step by step, so that what was seen before an exception still counts."""

    def __init__(self, prepared: Prepared, run: KernelRun, observed: Observed, unrounded: bool) -> None:
        self._maths = None if unrounded else Maths()
        self._prepared, self._run, self._observed = prepared, run, observed
        self.expected = prepared.expected
        self.comparisons: list[TensorComparison] = []
        self.repeatable: bool | None = None
        self._calls: RandomCalls | None = None
        self._itself: HeldToItself | None = None

    def gather(self) -> Observed:
        point, run, observed = self._prepared.point, self._run, self._observed
        if run.undefined_lanes:
            observed.undefined_loads = [line.quoted for line in run.undefined_lanes.lines]
        observed.tuned = list(run.autotuning.tuned)
        if run.autotuning.index is not None:
            observed.config = run.autotuning.describe(run.autotuning.index)
        if point.case.is_held_to_itself:
            self._itself = HeldToItself(self._prepared, run, unrounded=self._maths is None)
            self.expected = self._itself.expected
            observed.others += self._itself.others
            observed.first = self._findings(run)
        elif self.expected is None or point.change(RealSize) or point.change(PlantNan):
            observed.first = self._findings(run)
        elif point.case.random:
            observed.first = self._random_findings(self.expected)
        else:
            self.expected = self.expected.with_ties_as_in(run.tensors)
            observed.first = self._findings(run)
            if error := random_reference_row(self.expected, observed.first.compared):
                observed.first = RunFindings([error], observed.first.breaches)
                return observed
        if point.change(RealSize):
            return observed
        failed = any(row.status in FAILING for row in observed.first.rows)
        # What a kernel leaves unwritten is NaN in its own unrounded run too.
        failed |= self._itself is not None and not self._itself.is_finite
        # On a stand-in, the declared point has met the second poison, and a race counts as failed so far.
        # What the autotuner's trials wrote may hide what the kernel does not write.
        if failed or not point.probe or observed.tuned or run.inputs.device.type == "cuda" or self._is_random:
            self._repeat()
        if point.case.same_as and not point.change(PlantNan):
            observed.others += self._against(point.case.same_as)
        return observed

    @property
    def _is_random(self) -> bool:
        return bool(self._calls or (self.expected and self.expected.noise.references.draws_numbers))

    def _random_findings(self, expected: Expected) -> RunFindings:
        self._calls = calls = RandomCalls(self._prepared, expected, self._run)
        rows, breaches = calls.judge()
        self.expected, self.comparisons = calls.expected, calls.comparisons
        return self._with_gradient_notes(self._run, rows, breaches, self.comparisons)

    def _findings(self, run: KernelRun) -> RunFindings:
        point, breaches = self._prepared.point, run.findings()
        if self.expected is None:
            return RunFindings(breaches=breaches)
        if self._itself:
            rows, comparisons = self._itself.rows(run.tensors)
            self.comparisons = self.comparisons or comparisons
            return self._with_gradient_notes(run, rows, breaches, comparisons)
        if self._calls:
            return RunFindings(self._calls.value_rows(run.tensors), breaches)
        if planted := point.change(PlantNan):
            return RunFindings(
                lost_nan_rows(run.inputs, planted, self.expected.float64, run.tensors), breaches
            )
        tensors = last_repeat(run, self.expected.float64) if point.change(RealSize) else run.tensors
        rows, comparisons = self.expected.measured(tensors)
        if self._maths is None:
            # The unrounded run has no guard bands to catch a stray write.
            strays = any(row.cause == Cause.OUT_OF_BOUNDS for row in breaches)
            self._maths = Maths() if strays else self._measure_maths(self.expected, comparisons)
            if not self._maths.is_at_a_twin:
                self.expected = replace(self.expected, kernel=self._maths.kernel)
        comparisons = [self._maths.informing(item) for item in comparisons]
        rows += self.expected.judged(comparisons, self._maths.tensors)
        self.comparisons = self.comparisons or comparisons
        return self._with_gradient_notes(run, rows, breaches, comparisons)

    def _with_gradient_notes(
        self, run: KernelRun, rows: list[Row], breaches: list[Row], comparisons: list[TensorComparison]
    ) -> RunFindings:
        point, upstream = self._prepared.point, self._prepared.upstream
        has_floats = any(item.format.is_float for item in comparisons)
        if run.inputs.differentiated and has_floats and not upstream and not point.probe:
            reason = _NO_GRADIENT.format("kernel" if self._itself else "reference")
            breaches.append(Row(status="skip", cause=Cause.NO_BACKWARD, reason=reason))
        detached = [
            name for name in upstream if run.tensors.get(name) is not None and not run.is_differentiable(name)
        ]
        return RunFindings(rows, breaches, detached, len(detached) == len(upstream))

    def _measure_maths(self, expected: Expected, comparisons: list[TensorComparison]) -> Maths:
        point = self._prepared.point
        # The declared point has already said how far an approximate tensor is off.
        wanted = [item for item in comparisons if not (point.probe and item.name in point.probe.usual_errors)]
        judged = [(item, expected.criteria(item.name, item.got)) for item in wanted]

        @cache
        def is_settled() -> bool:
            return all(
                item.bound_scores.holds and item.nonfinite_misses(criteria) is None
                for item, criteria in judged
                if AUTO in criteria.limits
            )

        names = [] if expected.no_float64 else [item.name for item in wanted if item.got.numel()]
        return measure_maths(self._prepared, expected, self._run, names, is_settled)

    def _repeat(self) -> None:
        prepared, first, observed = self._prepared, self._run, self._observed
        if self._calls and takes_a_seed(prepared.inputs):  # which must then be enough
            prepared = replace(prepared, inputs=with_other_generators(prepared.inputs))
        # One run tries both the other poison and the other order, and only a difference takes more.
        is_sound = all(row.status not in FAILING or is_race(row) for row in observed.first.rows)
        with at_other_addresses(prepared.inputs.device) if self._is_random else nullcontext():
            backwards = run_rescheduled(prepared, first, Schedule.BACKWARDS, POISONS[1]) if is_sound else None
            if backwards and repeats_exactly(first.tensors, backwards.tensors):
                second, self.repeatable = backwards, True
            else:
                second = execute(prepared, first.call, poison=POISONS[1])
                self.repeatable = repeats_exactly(first.tensors, second.tensors)
        redrawn = self._check_the_seed(second) if self._is_random else []
        if self.repeatable:
            observed.second = RunFindings(breaches=second.findings())
            if backwards and backwards is not second:
                self._note_rescheduled(Schedule.BACKWARDS, backwards)
            if is_sound and (at_once := run_rescheduled(prepared, first, Schedule.AT_ONCE, POISONS[1])):
                self._note_rescheduled(Schedule.AT_ONCE, at_once)
            return
        third = execute(prepared, first.call, poison=POISONS[1])
        found = differences(first.tensors, second.tensors, third.tensors)
        observed.differences = [
            each for each in found if not (is_excluded(prepared.point, each.tensor) or each.tensor in redrawn)
        ]
        observed.second = self._findings(second)

    def _check_the_seed(self, second: KernelRun) -> list[str]:
        """Returns the tensors in which the run that has just ended made another draw than the first."""
        redrawn = redrawn_outputs(self._run, second) if second.case.canonicalize else []
        redrawn += self._calls.redrawn(second) if self._calls and not self.repeatable else []
        if redrawn and not self._prepared.point.change(CallMode):  # some of those seed the generators twice
            self._observed.others += same_seed_rows(second.inputs, redrawn[0])
        return redrawn

    def _note_rescheduled(self, schedule: Schedule, run: KernelRun) -> None:
        found = differences(self._run.tensors, run.tensors, run.tensors)
        if changed := [each.tensor for each in found if not is_excluded(self._prepared.point, each.tensor)]:
            self._observed.rescheduled.append(Rescheduled(schedule, changed, self._findings(run).rows))

    def _against(self, call: Call) -> list[Row]:
        prepared, tensors = self._prepared, self._run.tensors
        prepared.on_stage("kernel")
        if not call.outputs:
            # That the first kernel works in place says nothing about the second.
            outputs = [
                each and (each[0], each[1].model_copy(update={"source": None}))
                for each in prepared.point.case.outputs
            ]
            call = call.model_copy(update={"outputs": outputs})
        other = KernelRun(prepared.inputs, call).complete(prepared.upstream)
        wait_for(prepared.inputs.device)
        prepared.on_stage("comparison")
        expected = {name: value for name, value in other.tensors.items() if value is not None}
        if not expected.keys() & tensors.keys():
            given, own = ", ".join(expected) or "nothing", ", ".join(tensors)
            raise UsageError(f"same_as gives {given}, and the kernel {own}: no name is shared")
        return same_as_rows(prepared.point, tensors, expected)
