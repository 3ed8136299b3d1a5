"""Decides where a point's maths can be afforded, and measures the unrounded run there."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import torch

from harness.backends.rounding import NoUnroundedForm
from harness.case.changes import RealSize
from harness.case.expand import combinations
from harness.case.formulas import Formulas
from harness.case.point import Point
from harness.case.schema import Call
from harness.case.sizes import size_of, with_size
from harness.codes import as_numbers
from harness.measure import measure
from harness.measure.measurement import Comparison
from harness.probes.work import input_elements
from harness.reference.noise import Noise
from harness.reference.references import Tensors
from harness.reference.rounding import MEANT_ROUNDING
from harness.results.causes import Cause
from harness.results.records import FAILING
from harness.trial.expected import Expected
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import Prepared, prepare
from harness.trial.unrounded import TooLarge, UnroundedRuns
from harness.verdict.comparison import TensorComparison
from harness.verdict.constants import FEW_RERUNS
from harness.verdict.criteria import Verdict
from harness.verdict.maths import MathsComparison


@dataclass(frozen=True)
class Budget:
    """Counted and not timed, so that every run of a point has the same rows."""

    elements: int
    programs: int

    def covers(self, run: KernelRun) -> bool:
        return run.inputs.elements <= self.elements and run.log.programs <= self.programs


ROUTINE = Budget(1 << 18, 128)  # on a GPU, where a point's other work is far quicker than interpreting it
UNAIDED = Budget(1 << 20, 1 << 10)  # in a case with no small point; a twin may be narrower than a window
TO_SETTLE = Budget(1 << 22, 1 << 13)  # for a point that would fail without its kernel's own noise
TWIN = Budget(1 << 15, 1 << 10)
TILE = 64  # a twin's sizes keep their remainders by this


@dataclass
class Maths:
    """By tensor, its unrounded comparison or why there is none, and the runs behind them."""

    tensors: dict[str, MathsComparison | Verdict] = field(default_factory=dict)
    kernel: UnroundedRuns | None = None
    is_at_a_twin: bool = False

    def informing(self, item: TensorComparison) -> TensorComparison:
        """Returns a comparison of the real result that can ask the kernel for its own noise."""
        if not (self.kernel and isinstance(self.tensors.get(item.name), MathsComparison)):
            return item
        if self.is_at_a_twin:
            return item.with_kernel(None, partial(self.kernel.legal_share, item.name))
        return item.with_kernel(self.kernel, None)


def measure_maths(
    prepared: Prepared,
    expected: Expected,
    run: KernelRun,
    names: Collection[str],
    is_settled: Callable[[], bool],
) -> Maths:
    """`is_settled` says whether the real result passes with no help from the unrounded run."""
    point = prepared.point
    if not names or point.change(RealSize):
        return Maths()
    on_cpu, is_first_draw = prepared.inputs.device.type == "cpu", point.seed % point.case.seeds == 0
    is_routine = on_cpu or (is_first_draw and ROUTINE.covers(run))

    def at_the_point() -> Maths:
        kernel = UnroundedRuns(prepared, run.call)
        return Maths(_compared(expected, kernel, names, lambda: run.tensors), kernel)

    try:
        if (is_routine and not point.repeats_its_parent) or (TO_SETTLE.covers(run) and not is_settled()):
            return at_the_point()
        if is_settled():
            if point.repeats_its_parent:
                return Maths()
            if not is_first_draw:
                raise TooLarge("on a GPU it is made for one of a point's seeds")
            if point.probe or has_smaller_points(point):
                raise TooLarge("it is too large to interpret, and the case has smaller points")
            if UNAIDED.covers(run):
                return at_the_point()
        at_a_twin = _at_a_twin(prepared, run, names)
        # A wrong tail grows as the shape shrinks, and so does the error of a hard-coded width.
        is_wrong_there = any(
            isinstance(each, MathsComparison) and not each.scores.holds and each.real() is None
            for each in at_a_twin.tensors.values()
        )
        return at_the_point() if is_wrong_there and TO_SETTLE.covers(run) else at_a_twin
    except NoUnroundedForm as refusal:
        cause = Cause.TOO_LARGE if isinstance(refusal, TooLarge) else Cause.NO_UNROUNDED_FORM
        return Maths(dict.fromkeys(names, Verdict("skip", cause, f"no unrounded run: {refusal}")))


def prepared_twin(prepared: Prepared, at_worst: int = 0) -> Prepared:
    """Returns the inputs and references at a shape small enough to interpret, or raises `TooLarge`."""
    if not (point := _twin(prepared.point, at_worst)):
        raise TooLarge("it is too large to interpret, and its sizes cannot shrink")
    try:
        return prepare(point, prepared.inputs.device, samples=prepared.samples, on_stage=prepared.on_stage)
    except Exception:
        raise TooLarge(f"it is too large to interpret, and the case does not hold at {point.shape}") from None
    finally:
        prepared.on_stage("comparison")


def _at_a_twin(prepared: Prepared, run: KernelRun, names: Collection[str]) -> Maths:
    twin = prepared_twin(prepared)
    assert twin.expected
    kernel = UnroundedRuns(twin, run.call, TWIN.programs)
    real = cache(partial(_if_right, twin, run.call, kernel))
    return Maths(_compared(twin.expected, kernel, names, real, twin.point.shape), kernel, is_at_a_twin=True)


def _if_right(twin: Prepared, call: Call, kernel: UnroundedRuns) -> Tensors:
    """Returns the real results at a twin, or none if they fail: its shape may be one that is not meant."""
    assert twin.expected
    with suppress(Exception):
        run = KernelRun(twin.inputs, call).complete(twin.upstream)
        rows, _ = replace(twin.expected, kernel=kernel).rows(run.tensors)
        if not any(row.status in FAILING for row in rows):
            return {name: value for name, value in run.tensors.items() if value is not None}
    return {}


def _compared(
    expected: Expected,
    kernel: UnroundedRuns,
    names: Collection[str],
    real: Callable[[], Mapping[str, torch.Tensor | None]],
    elsewhere: str = "",
) -> dict[str, MathsComparison | Verdict]:
    expected = expected.with_ties_as_in(kernel.tensors)
    references, truths = expected.noise.references, expected.float64
    if references.rounds:
        with MEANT_ROUNDING.off():
            truths = references.float64()
    # Nothing can be moved inside a NumPy function, which may well compute in float32.
    noise = Noise(references, truths, None if references.case.host_reference else "literals")

    def variance(name: str, reruns: int | None = None) -> torch.Tensor:
        with MEANT_ROUNDING.off():
            return noise.variance(name, reruns=reruns) + kernel.literal_variance(name)

    def rough_variance(name: str) -> torch.Tensor | None:
        rough = variance(name, FEW_RERUNS)
        return rough if noise.is_continuous else None

    def unexplained(name: str) -> torch.Tensor:
        with MEANT_ROUNDING.off():
            return Noise(references, truths).unexplained(name, kernel.tensors[name])

    def real_numbers(name: str) -> torch.Tensor | None:
        return None if (tensor := real().get(name)) is None else as_numbers(tensor)

    fitting = [
        name
        for name in names
        if name in kernel.tensors and name in truths and kernel.tensors[name].shape == truths[name].shape
    ]
    measured = measure([Comparison(kernel.tensors[name], truths[name]) for name in fitting])
    missing = Verdict("skip", Cause.NO_UNROUNDED_FORM, "the unrounded run gave no such tensor")
    return dict.fromkeys(names, missing) | {
        name: MathsComparison(
            name,
            kernel.tensors[name],
            truths[name],
            measurement,
            partial(variance, name),
            partial(rough_variance, name),
            partial(unexplained, name),
            partial(real_numbers, name),
            references.is_exact,
            elsewhere,
            decoded_from=None if kernel.formats[name].is_float else kernel.formats[name],
        )
        for name, measurement in zip(fitting, measured, strict=True)
    }


def has_smaller_points(point: Point) -> bool:
    """Whether the case declares a point with this one's dtype and switches that is no larger than a twin."""
    switches = {name: value for name, value in point.params.items() if isinstance(value, bool | str | None)}
    for row, scalars in combinations(point.case):
        other = replace(
            point,
            dims={name: scalars[name] for name in row.dims},
            params={name: scalars[name] for name in row.params},
        )
        if (
            scalars["dtype"] == point.dtype
            and all(other.params.get(name) == value for name, value in switches.items())
            and other.dims != point.dims
            and 0 < input_elements(other) <= TWIN.elements
        ):
            return True
    return False


def _twin(point: Point, at_worst: int = 0) -> Point | None:
    """Returns the point with its largest sizes about halved until it is cheap.

    Where they stop shrinking before that, it is None, unless it is within `at_worst` elements by then.
    """
    formulas, twin = Formulas(point), point
    while twin is point or input_elements(twin) > TWIN.elements:
        sizes = {name: size_of(dim) for name, dim in twin.dims.items() if not formulas.computes(name)}
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            size = sizes[name]
            smaller = with_size(
                twin, name, size // (2 * TILE) * TILE + size % TILE if size >= 2 * TILE else size // 2
            )
            if 0 < size_of(smaller) < size and (
                found := formulas.applied(replace(twin, dims={**twin.dims, name: smaller}))
            ):
                twin = found
                break
        else:
            return twin if twin is not point and input_elements(twin) <= at_worst else None
    return twin
