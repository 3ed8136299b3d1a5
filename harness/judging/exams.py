"""The inputs that every candidate of a problem is tried on, each with its references, made once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch

from harness.backends.pose import cuda_redirected
from harness.calling.precision_flags import full_float32
from harness.case.changes import Edit, EditValues, Probe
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
from harness.judging.records import Settings, Sizes, TriedInput
from harness.judging.same_draws import Float32Draws
from harness.judging.work import Counting, Work, tensors_in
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
    "weights": "weights that start as ones or zeros are redrawn",
    "large": "values times 100",
    "small": "values times 0.001",
    "negative": "values less 200",
}
AS_PUBLISHED = 4  # times the usual budget, up to which nothing is shrunk
HEAVY = 16  # times the usual budget, from which only the probes that say most are made
MOST_WORKLOADS = 4


class OutsideTheDomain(Exception):
    pass


@dataclass(frozen=True)
class Recipe:
    source: Source
    sizes: tuple[tuple[str, int], ...]
    values: Values = "published"
    is_probe: bool = False
    shape: Literal["usual", "ragged", "long"] = "usual"

    def at(self, sizes: Sizes, **changes: Any) -> "Recipe":
        return replace(self, sizes=tuple(sizes.items()), **changes)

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
        with Counting() as counting:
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


class Syllabus:
    """Chooses the exams, and keeps them for the next candidate."""

    def __init__(self, sources: Sequence[Source], device: torch.device, settings: Settings) -> None:
        self._sources, self.device, self._settings = sources, device, settings
        self._exams: dict[Recipe, Exam | None] = {}
        self._refusals: dict[Recipe, Exception] = {}
        self._usual = sizing.ALIGNED if settings.aligned else sizing.USUAL
        source = sources[0]
        self.main = self._within(Recipe(source, tuple(source.published.items())), self._usual, AS_PUBLISHED)

    def open(self) -> Exam:
        """Returns the main exam, at larger sizes if the reference turns out not to take the usual."""
        for recipe in [self.main, *self.larger(self.main)]:
            if exam := self.exam(recipe):
                self.main = recipe
                return exam
        raise self._refusals[self.main]

    def exam(self, recipe: Recipe) -> Exam | None:
        """Returns None for one that the reference does not take."""
        if recipe not in self._exams:
            try:
                exam = Exam(recipe, self.device, self._settings.seed)
                exam.prepared  # noqa: B018 (runs the references)
                self._exams[recipe] = exam
            except Exception as error:
                self._exams[recipe], self._refusals[recipe] = None, error
        return self._exams[recipe]

    def probes(self, base: Recipe) -> Iterator[Recipe]:
        """Yields the probes around the sizes at which a candidate has passed, other values first."""
        source, sizes = base.source, dict(base.sizes)
        probe = replace(base, values="redrawn", is_probe=True)
        yield from (probe, replace(probe, values="weights"))
        others: list[Recipe] = []
        is_light = base.excess <= HEAVY or self.device.type == "cuda"
        yield from (replace(probe, values=values) for values in EDITS if is_light)
        if is_light and not self._settings.aligned:
            others.append(probe.at(sizing.ragged(source, sizes), shape="ragged"))
        budget = self._usual.times(AS_PUBLISHED)
        if base.excess <= HEAVY:
            if budget.excess(source.work(source.published)) <= AS_PUBLISHED:
                others.append(probe.at(source.published, shape="long"))
            else:
                others += (probe.at(each, shape="long") for each in sizing.stretched(source, sizes, budget))
        spread = self._sources[:: -max(len(self._sources) // MOST_WORKLOADS, 1)][:MOST_WORKLOADS]
        for other in spread:
            published = Recipe(other, tuple(other.published.items()), "redrawn", is_probe=True)
            if other is not source and (fitted := self._within(published, budget)).excess <= max(
                HEAVY, 4 * base.excess
            ):
                others.append(fitted)
        if self.device.type == "cuda":
            largest = Recipe(spread[0], tuple(spread[0].published.items()), "redrawn", True, "long")
            others.append(self._within(largest, sizing.ON_A_GPU))
        yield from (
            each for each in dict.fromkeys(others) if (each.source, each.sizes) != (source, base.sizes)
        )

    def smaller(self, recipe: Recipe) -> Iterator[Recipe]:
        """Yields the same exam at smaller and smaller sizes."""
        sizes = last = dict(recipe.sizes)
        for factor in (1, 1 / 16, 1 / 256):
            sizes = sizing.shrunk(recipe.source, sizes, self._usual.times(factor))
            is_ragged = recipe.shape == "ragged" and sizes != last
            if (tried := sizing.ragged(recipe.source, sizes) if is_ragged else sizes) != last:
                yield recipe.at(last := tried)

    def aligned(self, recipe: Recipe) -> Recipe | None:
        """Returns the same exam as `--aligned` would size it, if that is another and can be afforded."""
        source = recipe.source
        other = self._within(recipe.at(source.published, shape="usual"), sizing.ALIGNED, AS_PUBLISHED)
        is_tiled = all(
            size % math.gcd(source.published[name], sizing.TILE) == 0 for name, size in recipe.sizes
        )
        return None if is_tiled or other.sizes == recipe.sizes or other.excess > HEAVY else other

    def larger(self, recipe: Recipe) -> Iterator[Recipe]:
        """Yields sizes nearer to the published ones, for a candidate that does not take the usual."""
        source, budget = recipe.source, self._usual.times(HEAVY)
        nearer = [
            sizing.shrunk(source, source.published, budget),
            sizing.shrunk(source, source.published, self._usual, kept=source.constructor_sizes),
            sizing.shrunk(source, source.published, budget.times(HEAVY)),
            *(
                [sizing.shrunk(source, source.published, sizing.ON_A_GPU)]
                if self.device.type == "cuda"
                else []
            ),
        ]
        for each in dict.fromkeys(map(recipe.at, nearer)):
            if each != recipe and (each.excess <= HEAVY**2 or self.device.type == "cuda"):
                yield each

    def _within(self, recipe: Recipe, budget: sizing.Budget, slack: float = 1) -> Recipe:
        sizes = dict(recipe.sizes)
        is_affordable = budget.excess(recipe.source.work(sizes)) <= slack
        return recipe if is_affordable else recipe.at(sizing.shrunk(recipe.source, sizes, budget))
