"""One input that candidates are tried on, with its references."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch

from harness.backends.pose import cuda_redirected
from harness.calling.precision_flags import full_float32
from harness.case.changes import AutotuneConfig, Edit, EditValues, Probe
from harness.case.point import Origin, Point
from harness.case.schema import Case, Input, Layout
from harness.case.values import Live
from harness.codes import as_numbers, main_dtype
from harness.dtypes import dtype_name
from harness.inputs.assemble import seed_torch
from harness.inputs.copies import copy_tensors
from harness.inputs.value_edits import SIGNED_REACH, apply_edit
from harness.judging import sizing
from harness.judging.instances import Instance, Source, Tensors
from harness.judging.records import Sizes, TriedInput
from harness.judging.same_draws import Float32Draws
from harness.judging.work import Surveying, Work, tensors_in
from harness.trial.expected import Expected
from harness.trial.preparation import Prepared, prepare

Values = Literal["published", "redrawn", "weights", "large", "small", "negative"]
# Each is made on top of both signs.
EDITS: dict[Values, tuple[Edit, float]] = {
    "large": ("scale", 100),
    "small": ("scale", 0.001),
    "negative": ("shift", -200),
}
WORDS: dict[Values, str] = {
    "published": "values drawn as the problem draws them",
    "redrawn": "another draw",
    "weights": "weights that start as a constant are redrawn",
    "large": "values times 100",
    "small": "values times 0.001",
    "negative": "values less 200",
}


class OutsideTheDomain(Exception):
    pass


@dataclass(frozen=True)
class Recipe:
    source: Source
    sizes: tuple[tuple[str, int], ...]
    values: Values = "published"
    is_probe: bool = False
    shape: Literal["usual", "ragged", "long"] = "usual"
    config: int | None = None  # that autotuned kernels take; None for the autotuner's choice

    def at(self, sizes: Sizes, **changes: Any) -> "Recipe":
        return replace(self, sizes=tuple(sizes.items()), **changes)

    def has_the_sizes_of(self, other: "Recipe") -> bool:
        return (self.source, self.sizes) == (other.source, other.sizes)

    @property
    def excess(self) -> float:
        """How many times the usual budget its work is."""
        return sizing.USUAL.excess(self.source.work(dict(self.sizes)))


class Exam:
    """One input. Making it raises whatever the problem's code raises."""

    def __init__(self, recipe: Recipe, device: torch.device, seed: int) -> None:
        self.recipe, self.device = recipe, device
        self._seed = seed + list(WORDS).index(recipe.values)
        self.instance: Instance = recipe.source.instance(dict(recipe.sizes), self._seed)
        self.signed: list[str] = []
        self.tensors = self.instance.tensors
        if recipe.values != "published":
            self._edit(recipe.values)

    @property
    def model(self) -> str:
        """The same for exams on which a candidate's model has the same sizes and weights."""
        return repr((self.recipe.sizes, self.recipe.values == "weights"))

    @property
    def described(self) -> TriedInput:
        values = WORDS[self.recipe.values]
        if self.signed:
            values = "values of both signs" + ("" if self.recipe.values == "redrawn" else f"; {values}")
        shapes = {name: list(each.shape) for name, each in self.instance.arguments.items()}
        return TriedInput(sizes=dict(self.recipe.sizes), shapes=shapes, values=values)

    @cached_property
    def prepared(self) -> Prepared:
        names = list(self.tensors)
        case = Case(
            name="problem",
            op="problem",
            kernel=Live(lambda *copies: None),
            reference=Live(lambda *copies: self.instance.reference(dict(zip(names, copies, strict=True)))),
            inputs={
                name: Input(shape=list(each.shape), dtype=dtype_name(each.dtype))
                for name, each in self.tensors.items()
            },
            mutates=self.instance.scratch,
            backward=False,
        )
        given = self.instance.arguments.values()
        dtype = main_dtype(given) if given else "float32"
        layouts = {
            name: _layout(each) for name, each in self.instance.arguments.items() if not each.is_contiguous()
        }
        probe = Probe(name=self.recipe.values) if self.recipe.is_probe else None
        point = Point(case, Origin(Path("problem"), 1), dtype, {}, {}, self._seed, layouts, probe=probe)
        prepared = prepare(point, self.device, "device", self.tensors)
        assert prepared.expected
        if not (references := prepared.expected.noise.references).draws_numbers:
            return prepared
        point = replace(point, case=case.replaced(random=True))
        references.inputs, references.case = replace(references.inputs, point=point), point.case
        expected = replace(prepared.expected, point=point)
        return replace(prepared, inputs=replace(prepared.inputs, point=point), expected=expected)

    def prepared_for(self, config: int | None) -> Prepared:
        """Returns the same inputs and references, at a point that names an autotune config."""
        prepared = self.prepared
        if config is None:
            return prepared
        point = replace(prepared.point, probe=Probe(name="config", changes=(AutotuneConfig(index=config),)))
        return replace(prepared, inputs=replace(prepared.inputs, point=point))

    @cached_property
    def on_the_same_draws(self) -> Expected | None:
        """What a random reference gives in float64 from the numbers that it drew eagerly."""
        point = self.prepared.point

        def reference(*copies: torch.Tensor) -> Any:
            with Float32Draws():
                return self.instance.reference(dict(zip(self.tensors, copies, strict=True)))

        case = point.case.replaced(random=False, reference=Live(reference))
        return prepare(replace(point, case=case), self.device, "device", self.tensors).expected

    @cached_property
    def work(self) -> Work:
        with Surveying() as counting:
            self.eager(self.tensors)
        return counting.work

    def eager(self, tensors: Tensors) -> list[torch.Tensor]:
        """Returns the reference's results on these tensors."""
        seed_torch(self._seed, self.device)
        with cuda_redirected(self.device), full_float32():
            return tensors_in(self.instance.reference(copy_tensors(tensors)))

    def _edit(self, values: Values) -> None:
        instance = self.instance
        self.signed = self._allowed(instance.one_signed, "both-signs", SIGNED_REACH)
        if values == "weights":
            for index, name in enumerate(instance.blank):
                change = EditValues(tensor=name, edit="redraw", amount=self._seed + index)
                self.tensors[name] = apply_edit(self.tensors[name], change)
            if not instance.blank:
                raise OutsideTheDomain
        elif values in EDITS:
            shape = next((self.tensors[name].shape for name in instance.unbounded), None)
            names = [name for name in instance.unbounded if self.tensors[name].shape == shape]
            # Zeros may be a structure, such as a triangle's.
            names = [name for name in names if values != "negative" or self.tensors[name].all()]
            if not self._allowed(names, *EDITS[values]):
                raise OutsideTheDomain

    def _allowed(self, names: list[str], edit: Edit, amount: float) -> list[str]:
        """Edits those of the tensors that the reference takes so, and returns their names."""
        edited: list[str] = []
        for some in [names, *([name] for name in names if len(names) > 1)] if names else ():
            changes = [EditValues(tensor=name, edit=edit, amount=amount) for name in some]
            tensors = self.tensors | {
                each.tensor: apply_edit(self.tensors[each.tensor], each) for each in changes
            }
            if (count := self._nonfinite(tensors)) == 0 or count <= self._usually_nonfinite:
                self.tensors, edited = tensors, edited + some
                if some is names:
                    break
        return edited

    @cached_property
    def _usually_nonfinite(self) -> float:
        return self._nonfinite(self.instance.tensors)

    def _nonfinite(self, tensors: Tensors) -> float:
        try:
            return sum(int((~as_numbers(each).double().isfinite()).sum()) for each in self.eager(tensors))
        except Exception:
            return float("inf")


def _layout(tensor: torch.Tensor) -> Layout:
    order = tuple(sorted(range(tensor.ndim), key=lambda axis: -tensor.stride()[axis]))
    if tensor.permute(order).is_contiguous():
        return order
    return "padded" if tensor.stride(-1) == 1 else "strided"
