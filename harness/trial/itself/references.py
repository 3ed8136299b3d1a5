"""A kernel as its own reference: its runs on contiguous inputs, under its first autotune config."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import torch

from harness.backends.rounding import TF32_EPS, NoUnroundedForm, Rounding
from harness.case.changes import AutotuneConfig
from harness.case.roles import Role
from harness.codes import as_numbers, is_inexact
from harness.dtypes import INEXACT, number_format
from harness.inputs.bits import key_of, uniform_from
from harness.reference.jitter import Jitter, Precision
from harness.reference.noise import Arithmetic, Noise, weighted_eps
from harness.reference.references import References, Tensors
from harness.trial.preparation import Prepared
from harness.trial.unrounded import UnroundedRuns

STATISTICS_IN_A_ROW = (1, 2)
# Rounding puts a moved value back on its tie, as before a cast to float8. So these reruns round nothing,
# and move the inputs in opposite ways.
TIE_BREAKING_RERUNS = (4, 5)


def plain_form(prepared: Prepared) -> Prepared | None:
    """Returns the same values with no layout and no chosen config; None if they have neither anyway."""
    point = prepared.point
    laid_out = {
        name
        for name, layout in point.layouts.items()
        if layout != "contiguous" and point.case.takes(name, "contiguous")
    }
    if not (laid_out or point.change(AutotuneConfig)):
        return None

    def dense(values: dict[str, Any], role: Role) -> dict[str, Any]:
        return values | {
            name: value.clone(memory_format=torch.contiguous_format)
            for name, value in values.items()
            if role.name_for(name) in laid_out and value is not None
        }

    changes = tuple(change for change in point.changes if not isinstance(change, AutotuneConfig))
    point = replace(point, probe=point.probe and point.probe.replaced(changes=changes))
    inputs = replace(prepared.inputs, point=point, names=dense(prepared.inputs.names, Role.FORWARD))
    return replace(prepared, inputs=inputs, upstream=dense(prepared.upstream, Role.UPSTREAM))


def movable_inputs(prepared: Prepared) -> Tensors:
    """Returns the float64 numbers of each input that an unrounded run can shift."""
    values = {name: prepared.inputs.names[name] for name in prepared.point.case.inputs}
    return {
        name: as_numbers(value).double()
        for name, value in values.items()
        if isinstance(value, torch.Tensor) and is_inexact(value) and number_format(value.dtype).bits > 8
    }


def shares(like: torch.Tensor, key: int) -> torch.Tensor:
    """Returns a number between 0 and 1 for each element, the same on every device."""
    return uniform_from(torch.arange(like.numel(), device=like.device).view(like.shape), key)


class OwnReferences(References):
    has_narrow_steps = False

    @property
    def oracle(self) -> Literal["self"]:
        return "self"


class OwnNoise(Noise):
    """What rounding may do to a kernel, from reruns of that kernel in float64.

    Legal are float32 steps and partial sums, a product's narrow operands, a threshold in its dtype, and
    storing a tensor. Narrow steps in a launch are not, nor the earlier stores of an accumulator, nor a
    narrow statistic of each row.
    """

    sample_size = 4  # each is an interpreted run
    # These reruns round, so two ways to one value often agree, and a few may show no noise where it cancels.
    larger_samples = (8, 16)

    def __init__(self, prepared: Prepared, kernel: UnroundedRuns) -> None:
        super().__init__(OwnReferences(prepared.inputs, prepared.inputs.device), kernel.truths)
        self.has_products = kernel.has_products
        self._kernel, inputs = kernel, movable_inputs(prepared)
        self._inputs = {
            name: each for name, each in inputs.items() if not prepared.point.case.inputs[name].exact
        }
        matrices = [each for each in inputs.values() if each.ndim > 1]
        rows = {count * each.shape[:-1].numel() for each in matrices for count in STATISTICS_IN_A_ROW}
        given = {each.shape for each in (*inputs.values(), *kernel.tensors.values())}
        self._stores = kernel.legal.stores | {
            store for store, shape in kernel.stores.items() if shape.numel() not in rows or shape in given
        }

    def _rerun(self, precision: Precision, index: int) -> Tensors:
        self.reruns += 1
        if index in TIE_BREAKING_RERUNS:
            key, reach, rounding = key_of("ties"), precision.inputs * (-1) ** index, Rounding()
        else:
            key, reach, rounding = key_of("jitter", index), precision.inputs, self._legal(precision, index)
        jitter = Jitter(torch.float64, torch.device("cpu"), precision, key)
        shifts = {
            name: (jitter.by_position(values, reach, key_of(name)) - values).nan_to_num(0, 0, 0)
            for name, values in self._inputs.items()
        }
        with suppress(NoUnroundedForm):
            moved = self._kernel.moved(shifts, rounding)
            steady = moved.keys() - self._kernel.unrepeatable  # what drifts by itself is no rounding
            return {name: self._less_its_last_store(name, moved[name]) for name in steady}
        return {}

    def _legal(self, precision: Precision, index: int) -> Rounding:
        legal, products = self._kernel.legal, TF32_EPS * bool(precision.products)
        return replace(
            legal,
            steps=precision.steps / 2,  # which odd keys double
            key=index,
            stores=self._stores,
            thresholds=True,
            # An even key's whole step, which the rounding after it cannot undo.
            sums=0.0 if index % 2 else precision.steps / 2,
            operands=max(legal.operands, products),
            declared=max(legal.declared, products),
        )

    def _less_its_last_store(self, name: str, moved: torch.Tensor) -> torch.Tensor:
        """The bound counts a result's own rounding already."""
        number, centre = self._kernel.formats[name].real, self._float64.get(name)
        if not number.is_half or centre is None or centre.shape != moved.shape:
            return moved
        dtype = getattr(torch, number.name)
        return centre + (moved.to(dtype).double() - centre.to(dtype).double())


class AssumedNoise(Noise):
    """For two real runs of a kernel that cannot be seen into: each is off by an ulp of its largest terms."""

    sample_size = 1

    def variance(self, name: str, arithmetic: Arithmetic = None, reruns: int | None = None) -> torch.Tensor:
        squares, case = self._float64[name].square().nan_to_num(0, 0, 0), self.references.case
        declared = TF32_EPS if case.arithmetic == "tf32" else INEXACT[case.arithmetic or "float64"].eps
        return (squares + squares.mean()) * max(
            weighted_eps(self.references.inputs.point.dtype), declared
        ) ** 2

    def _rerun(self, precision: Precision, index: int) -> Tensors:
        return {}
