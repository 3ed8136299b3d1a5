"""A kernel's runs in float64: with no rounding at all, and with chosen roundings switched back on."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import torch

from harness.backends.observers import Launch, Observer, observing
from harness.backends.rounding import TF32_EPS, NoUnroundedForm, Rounding
from harness.backends.shadows import ShadowMemory
from harness.calling.outputs import result_format
from harness.calling.torch_errors import is_device_fault
from harness.case.roles import is_gradient
from harness.case.schema import Call
from harness.codes import as_numbers
from harness.contracts.repeats import Returned
from harness.dtypes import FLOATS, number_format
from harness.errors import SourceLine
from harness.inputs.copies import copy_tensors
from harness.reference.noise import UNROUNDED
from harness.reference.references import Tensors
from harness.reference.widening import WIDER
from harness.trial.exceptions import summary_of
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import Prepared
from harness.trial.remote import UnroundedRun
from harness.trial.shadowed_ops import ShadowedOps
from harness.verdict.constants import BLAMED_SHARE, INVISIBLE

LITERAL_RUNS = 2


class TooLarge(NoUnroundedForm):
    pass


class _ProgramBudget(Observer):
    def __init__(self, programs: float) -> None:
        self._left = self._most = programs

    def on_launch(self, launch: Launch) -> None:
        self._left -= math.prod(launch.grid)
        if self._left < 0:
            raise TooLarge(f"it launches more than {self._most} programs")


class UnroundedRuns:
    """Makes the unrounded run at once, or raises `NoUnroundedForm`. The others are made on demand."""

    def __init__(self, prepared: Prepared, call: Call, most_programs: float = math.inf) -> None:
        self._prepared, self._call, self._most_programs = prepared, call, most_programs
        run = self._run(Rounding())
        self.tensors, self.formats, self.computed_in = run.tensors, run.formats, run.computed_in
        self.stores, self.has_products = run.stores, run.has_products
        point, declared = prepared.point, prepared.point.case.arithmetic
        is_plain = not point.repeats_its_parent
        self.ran_on_a_gpu = prepared.inputs.device.type == "cuda" and run.launches > 0 and is_plain
        declared_eps = TF32_EPS if declared == "tf32" else FLOATS[declared].eps if declared else 0.0
        self.legal = Rounding(
            operands=max(declared_eps, self._coarsest_input()),
            stores=run.on_the_way,
            declared=declared_eps,
        )
        self._others: dict[tuple[Rounding, bool], Tensors] = {}  # by rounding, and whether with gradients
        self._lines: dict[bool, list[SourceLine]] = {}  # that round, likewise
        self._blamed: list[SourceLine] = []

    @cached_property
    def truths(self) -> Tensors:
        return in_float64(self.tensors)

    def exact(self, name: str) -> torch.Tensor:
        return self.tensors[name].double()

    def legal_variance(self, name: str) -> torch.Tensor | None:
        is_narrow = self.has_products and self.legal.operands >= TF32_EPS
        return self._squared_change(name, self.legal) if is_narrow else None

    def legal_share(self, name: str) -> float:
        """Returns the relative RMS of the legal roundings."""
        variance = self.legal_variance(name)
        squares = self.exact(name).nan_to_num(0, 0, 0).square().sum().item()
        return math.sqrt(variance.sum().item() / squares) if variance is not None and squares else 0.0

    def literal_variance(self, name: str) -> torch.Tensor:
        roundings = (Rounding(UNROUNDED.literals, UNROUNDED.steps, key) for key in range(LITERAL_RUNS))
        return torch.stack([self._squared_change(name, rounding) for rounding in roundings]).mean(0)

    def stand_in(self, name: str) -> torch.Tensor | None:
        return self._result(name, Rounding(everywhere=True))

    def moved(
        self, shifts: Mapping[str, torch.Tensor], rounding: Rounding | None = None, backward: bool = True
    ) -> Tensors:
        """Returns the results with these float64 numbers added to the inputs that they name."""
        return in_float64(self._run(rounding or Rounding(), shifts, backward).tensors)

    @cached_property
    def unrepeatable(self) -> set[str]:
        """The results that a second unrounded run gives otherwise, as when the kernel keeps state."""
        return {
            name
            for name, first in self.tensors.items()
            if (second := self._result(name, Rounding())) is not None
            and not torch.allclose(first.double(), second.double(), INVISIBLE, 0, equal_nan=True)
        }

    def blame(self, name: str, excess: Callable[[torch.Tensor], float]) -> SourceLine | None:
        """Bisects for the line whose rounding gives the largest `excess`. None if none stands out."""

        def excess_with(rounding: Rounding) -> float:
            result = self._result(name, rounding)
            return 0.0 if result is None else excess(result)

        whole = part = excess_with(Rounding(everywhere=True))
        # The other tensors of a point are mostly wrong for the same line.
        for line in self._blamed:
            if excess_with(Rounding(lines=frozenset([line]))) > whole * math.sqrt(0.5):
                return line
        lines = self._lines.get(is_gradient(name), [])
        while len(lines) > 1:
            first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            lines, own = first, excess_with(Rounding(lines=frozenset(first)))
            # Errors add in squares, so a half with less than that may still be the larger.
            if (
                own < part * math.sqrt(0.5)
                and (other := excess_with(Rounding(lines=frozenset(second)))) > own
            ):
                lines, own = second, other
            part = own
        if not lines or part < min(whole * BLAMED_SHARE, 1 / BLAMED_SHARE):
            return None
        self._blamed.append(lines[0])
        return lines[0]

    def _coarsest_input(self) -> float:
        """Returns the eps of the narrowest float that the kernel is given, which its products may use."""
        given = [
            value.dtype for value in self._prepared.inputs.names.values() if isinstance(value, torch.Tensor)
        ]
        formats = [
            FLOATS["bfloat16"] if each.is_storage_only or each.is_coded else each.real
            for each in map(number_format, given)
        ]
        return max((each.eps for each in formats if each.is_float), default=0.0)

    def _squared_change(self, name: str, rounding: Rounding) -> torch.Tensor:
        exact, moved = self.tensors[name].double(), self._result(name, rounding)
        return (
            torch.zeros_like(exact)
            if moved is None
            else (moved.double() - exact).square().nan_to_num(0, 0, 0)
        )

    def _result(self, name: str, rounding: Rounding) -> torch.Tensor | None:
        # A search for a line makes many runs that no other tensor will ask for.
        backward = is_gradient(name) or not (rounding.lines or rounding.everywhere)
        if (key := (rounding, backward)) not in self._others:
            self._others[key] = {}
            with suppress(NoUnroundedForm):
                run = self._run(rounding, backward=backward)
                self._others[key] = run.tensors
                if rounding.everywhere:
                    self._lines[backward] = run.rounded_lines
        result = self._others[key].get(name)
        return result if result is not None and result.shape == self.tensors[name].shape else None

    def _run(
        self, rounding: Rounding, shifts: Mapping[str, torch.Tensor] | None = None, backward: bool = True
    ) -> UnroundedRun:
        prepared = self._prepared if backward else replace(self._prepared, upstream={})
        if prepared.remote:
            return prepared.remote.run_unrounded(prepared.inputs, rounding)
        return run_unrounded(prepared, self._call, rounding, self._most_programs, shifts)


def run_unrounded(
    prepared: Prepared,
    call: Call,
    rounding: Rounding,
    most_programs: float,
    shifts: Mapping[str, torch.Tensor] | None = None,
) -> UnroundedRun:
    """Runs a kernel once in float64, or raises `NoUnroundedForm`."""
    inputs, upstream = prepared.inputs, prepared.upstream
    shifted = {name: _movable(inputs.names[name]) for name in shifts or ()}
    inputs = replace(inputs, names=inputs.names | shifted)
    given = [
        value for value in (*inputs.names.values(), *upstream.values()) if isinstance(value, torch.Tensor)
    ]
    memory = ShadowMemory(rounding, exact=given)
    for name, shift in (shifts or {}).items():
        as_numbers(memory.wide(shifted[name])).add_(shift)
    prepared.on_stage("kernel")
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # the real run has given them
            torch.autograd.set_multithreading_enabled(False),
            observing(memory, _ProgramBudget(most_programs)),
            ShadowedOps(memory, keeps_draws=inputs.point.case.is_held_to_itself),
        ):
            run = KernelRun(inputs, call, poison=None).complete(upstream)
        returned = {name: value for name, value in run.tensors.items() if value is not None}
        tensors = {name: as_numbers(memory.result(value)) for name, value in returned.items()}
        formats = {name: result_format(name, each, inputs.point.case) for name, each in returned.items()}
    except NoUnroundedForm:
        raise
    except Exception as error:
        if is_device_fault(error):
            raise
        raise memory.refusal or NoUnroundedForm(f"in float64 it raised {summary_of(error)}") from None
    finally:
        prepared.on_stage("comparison")
    if memory.refusal:
        raise memory.refusal
    return UnroundedRun(
        tensors,
        formats,
        memory.launches,
        memory.has_products,
        frozenset(memory.on_the_way),
        list(memory.rounded_lines),
        frozenset(memory.computed_in),
        memory.stores_before(returned.values()),
    )


def in_float64(results: Returned) -> Tensors:
    """Returns results as true values. Even an unrounded run leaves float8 ones in their own dtype."""
    numbers = {name: as_numbers(each) for name, each in results.items() if each is not None}
    return {name: each.to(WIDER.get(each.dtype, each.dtype)) for name, each in numbers.items()}


def _movable(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a copy in which no element shares its memory with another, or with another input."""
    return tensor.clone() if 0 in tensor.stride() else copy_tensors({"": tensor.resolve_conj()})[""]
