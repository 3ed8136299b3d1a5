"""Chooses the inputs that every candidate of a problem is tried on, and keeps their references."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from harness.judging import sizing
from harness.judging.exams import EDITS, Exam, Recipe
from harness.judging.instances import Source
from harness.judging.records import Settings

AS_PUBLISHED = 4  # times the usual budget, up to which nothing is shrunk
HEAVY = 16  # times the usual budget, from which only the probes that say most are made
EACH_ON_A_GPU = 64  # times the usual budget, up to which a GPU runs a workload as it is
MOST_WORKLOADS, MOST_SHRUNK = 48, 4


def _spread(recipes: list[Recipe], most: int) -> list[Recipe]:
    return recipes[:: math.ceil(len(recipes) / most) or 1]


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
        if (recipe := replace(recipe, config=None)) not in self._exams:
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
                for longer in (sizing.stretched, sizing.past_any_block):
                    others += (probe.at(each, shape="long") for each in longer(source, sizes, budget))
        others += self._other_workloads(base, budget)
        yield from (each for each in dict.fromkeys(others) if not each.has_the_sizes_of(base))

    def _other_workloads(self, base: Recipe, budget: sizing.Budget) -> Iterator[Recipe]:
        """Yields all that need no shrinking, as a kernel may be chosen by size, and a few of the rest."""
        on_a_gpu = self.device.type == "cuda"
        recipes = [Recipe(each, tuple(each.published.items()), "redrawn", True) for each in self._sources]
        recipes.sort(key=lambda each: each.excess, reverse=True)
        affordable = EACH_ON_A_GPU if on_a_gpu else AS_PUBLISHED
        large = [each for each in recipes if each.excess > affordable]
        by_scalars = list({each.source.scalars: each for each in large}.values())
        chosen = _spread([each for each in recipes if each.excess <= affordable], MOST_WORKLOADS)[::-1]
        for some in (large, by_scalars):
            chosen += (self._within(each, budget) for each in _spread(some, MOST_SHRUNK))
        most = max(affordable, HEAVY, 4 * base.excess)
        yield from (each for each in chosen if each.source is not base.source and each.excess <= most)
        if on_a_gpu:
            yield self._within(replace(recipes[0], shape="long"), sizing.ON_A_GPU)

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
