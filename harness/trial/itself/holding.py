"""Decides what a kernel with no reference can be held to at a point, and gives the rows."""

from contextlib import suppress

from harness.backends.rounding import NoUnroundedForm
from harness.case.ids import family_of
from harness.case.roles import is_gradient
from harness.case.schema import Call, Case
from harness.codes import as_numbers, is_inexact
from harness.contracts.repeats import Returned
from harness.inputs.seeding import drew_since_seeding
from harness.results.causes import Cause
from harness.results.records import FAILING, Row
from harness.trial.expected import Expected, is_excluded, outside_the_domain
from harness.trial.itself.derivatives import derivative_rows
from harness.trial.itself.references import AssumedNoise, OwnNoise, OwnReferences, movable_inputs, plain_form
from harness.trial.kernel_run import KernelRun
from harness.trial.maths import TWIN, UNAIDED, has_smaller_points, prepared_twin
from harness.trial.preparation import Prepared
from harness.trial.unrounded import TooLarge, UnroundedRuns, in_float64
from harness.verdict.comparison import TensorComparison

NO_REFERENCE = Row(
    status="skip",
    cause=Cause.NO_REFERENCE,
    reason="there is no reference, so the forward maths was not checked: the kernel was held only to itself",
)
# Probes of these families make their parent's computation, whose gradients have been checked.
_SAME_MATHS = {"layout", "offsets", "autotune", "interleaved", "stream", "graph", "masked"}


class HeldToItself:
    """`expected` is for the real results, if anything is. `others` are the rows that concern no real run."""

    def __init__(self, prepared: Prepared, run: KernelRun, unrounded: bool = True) -> None:
        self._prepared, self._run, self._plain = prepared, run, plain_form(prepared)
        point = prepared.point
        if self._plain and _declares_a_layout(point.case) and not _runs(self._plain, run.call):
            self._plain = None  # it is made for that layout alone, and says so
        self.expected: Expected | None = None
        self.others = [] if point.probe else [NO_REFERENCE]
        self.is_finite = all(
            as_numbers(each).double().isfinite().all() for each in run.tensors.values() if each is not None
        )
        if any(row.cause == Cause.OUT_OF_BOUNDS for row in run.findings()):
            return  # the unrounded run has no guard bands to catch a stray write
        try:
            if not unrounded:
                raise NoUnroundedForm("it is switched off")
            if prepared.inputs.device.type == "cuda" and not UNAIDED.covers(run):
                self.others += self._at_a_twin()
            else:
                self._unround()
        except NoUnroundedForm as refusal:
            cause = Cause.TOO_LARGE if isinstance(refusal, TooLarge) else Cause.NO_UNROUNDED_FORM
            self.others.append(Row(status="skip", cause=cause, reason=f"no unrounded run: {refusal}"))
        self.expected = self.expected or self._plain_real_run()

    def rows(self, tensors: Returned) -> tuple[list[Row], list[TensorComparison]]:
        assert self.expected
        rows, comparisons = self.expected.rows(tensors)
        if not self._plain:
            return rows, comparisons
        note = ". It is held to its own result on contiguous inputs, with its usual config"
        return [row.noting(note) if row.status in FAILING else row for row in rows], comparisons

    def _unround(self) -> None:
        point, plain = self._prepared.point, self._plain or self._prepared
        kernel = UnroundedRuns(plain, self._run.call)
        if (self._plain or point.is_called_otherwise) and drew_since_seeding(plain.inputs):
            if point.is_called_otherwise:
                raise NoUnroundedForm("its draw may follow the way in which it is called")
            self._plain, plain = None, self._prepared  # a draw may follow the layout or the config too
            kernel = UnroundedRuns(plain, self._run.call)
        kernel.ran_on_a_gpu &= not self._plain
        expected = Expected(point, kernel.truths, {}, OwnNoise(plain, kernel), kernel=kernel)
        if why := outside_the_domain(point, expected):
            self.others.append(Row(status="skip", cause=Cause.INCONCLUSIVE, reason=why))
            self._plain = None
            return
        self.expected = expected
        is_new = not (point.probe and {family_of(move.name) for move in point.probe.moves} <= _SAME_MATHS)
        if is_new and all(each.isfinite().all() for each in movable_inputs(plain).values()):
            self.others += _undefined_results(expected)
        if is_new:
            self.others += derivative_rows(plain, kernel)

    def _at_a_twin(self) -> list[Row]:
        point = self._prepared.point
        if point.probe or has_smaller_points(point):
            raise TooLarge("it is too large to interpret, and the case has smaller points")
        twin, rows = prepared_twin(self._prepared, at_worst=UNAIDED.elements), []
        with suppress(Exception):
            run = KernelRun(twin.inputs, self._run.call).complete(twin.upstream)
            if run.log.programs <= TWIN.programs and not run.findings():
                held = HeldToItself(twin, run)
                rows = [*held.others[1:], *(held.rows(run.tensors)[0] if held.expected else ())]
        shape = twin.point.shape
        if not rows:
            raise TooLarge(f"it is too large to interpret, and at {shape} it still is, or does not run")
        if any(row.status in FAILING and not is_gradient(row.tensor) for row in rows):
            reason = (
                f"it is wrong at {shape}, the smaller shape that was tried; declare one that it is meant for"
            )
            return [Row(status="warn", cause=Cause.INCONCLUSIVE, reason=reason)]
        reason = f"it is too large to interpret, so it was held to itself at {shape}"
        return [
            *(row.noting(f"; at {shape}") if row.status in FAILING else row for row in rows),
            Row(status="skip", cause=Cause.TOO_LARGE, reason=reason),
        ]

    def _plain_real_run(self) -> Expected | None:
        """With no unrounded run, another layout, config or way of calling is still held to the usual one."""
        point, plain = self._prepared.point, self._plain or self._prepared
        if not (self._plain or point.repeats_its_parent):
            return None
        plain.on_stage("kernel")
        run = KernelRun(plain.inputs, self._run.call, poison=None).complete(plain.upstream)
        plain.on_stage("comparison")
        if drew_since_seeding(plain.inputs):
            return None  # a draw may follow the layout
        truths = in_float64(run.tensors)
        return Expected(
            point, truths, {}, AssumedNoise(OwnReferences(plain.inputs, plain.inputs.device), truths)
        )


def _declares_a_layout(case: Case) -> bool:
    return any(spec.layout != ["contiguous"] for spec in case.inputs.values())


def _runs(prepared: Prepared, call: Call) -> bool:
    with suppress(AssertionError, ValueError, RuntimeError):
        KernelRun(prepared.inputs, call).complete(prepared.upstream)
        return True
    return False


def _undefined_results(expected: Expected) -> list[Row]:
    """Warns of NaN that the kernel gives with no rounding too, which no comparison with itself can show."""
    counts = {
        name: int(values.isnan().count_nonzero())
        for name, values in expected.float64.items()
        if is_inexact(values) and not is_excluded(expected.point, name)
    }
    return [
        Row(
            status="warn",
            tensor=name,
            cause=Cause.NON_FINITE,
            reason=f"{name}: {count} of {expected.float64[name].numel()} elements are NaN, with no "
            "rounding too",
        )
        for name, count in counts.items()
        if count
    ]
