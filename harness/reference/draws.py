"""A random reference's many draws, and the float64 results that are nearest to one draw of a kernel."""

import math
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from harness.errors import UsageError
from harness.inputs.seeding import reseeded
from harness.reference.noise import precision_for
from harness.reference.references import References, Tensors
from harness.reference.widening import Widening

FEWEST_SAMPLED_ROWS = 4
FLOAT64_DRAWS = 8
NOISE_MARGIN = 6.0  # times the largest change that imitated rounding made
BEYOND_FLOATS = 1e120  # stands for infinity, and twice it for NaN


def sampled_positions(like: Tensor, most: int) -> Tensor:
    """Returns the flat indices of at most that many elements, in the first and last rows and columns."""
    columns = like.shape[-1] if like.ndim else 1
    rows = like.numel() // columns
    kept_columns = min(columns, most // min(rows, FEWEST_SAMPLED_ROWS))

    def ends(count: int, kept: int) -> Tensor:
        first = torch.arange(kept, device=like.device)
        return first + (first >= kept - kept // 4) * (count - kept)

    return ends(rows, min(rows, most // kept_columns))[:, None] * columns + ends(columns, kept_columns)


def as_finite(values: Tensor) -> Tensor:
    return values.double().nan_to_num(2 * BEYOND_FLOATS, BEYOND_FLOATS, -BEYOND_FLOATS)


def sample_of(values: Tensor, positions: Tensor) -> Tensor:
    return as_finite(values.flatten()[positions.flatten()])


class ReferenceDraws:
    """`samples` holds each tensor's sampled elements as (elements, draws), from eager."""

    def __init__(self, references: References, like: Tensors, positions: Tensors, count: int) -> None:
        self.references, self._like, self._positions = references, like, positions
        self.lowest = {
            name: torch.full_like(one, math.inf, dtype=torch.float64) for name, one in like.items()
        }
        self.highest = {name: -value for name, value in self.lowest.items()}
        self.samples = self._sampled(self._eager_draw(index) for index in range(count))

    def under_seed(self, index: int) -> References:
        references = copy(self.references)
        references.inputs = reseeded(references.inputs, "reference", index)
        return references

    @cached_property
    def float64(self) -> list[Tensors]:
        return [self._checked(self.under_seed(index).widened()) for index in range(FLOAT64_DRAWS)]

    def is_constant(self, name: str) -> bool:
        """Whether no seed moves it. Sums with atomics still vary a little."""
        if torch.equal(self.lowest[name], self.highest[name]):
            return True
        samples = self.samples[name]
        if not self._like[name].is_floating_point() or torch.equal(self._again[name], samples[:, :2]):
            return False
        return bool((samples.amax(1) - samples.amin(1) <= self.rounding_reach(name)[:, 0]).all())

    def has_two_outcomes(self, name: str) -> bool:
        """Whether each element takes at most two values, as under a mask."""
        sides = self.samples[name], self._exact[name]
        return all(((side == side.amin(1, True)) | (side == side.amax(1, True))).all() for side in sides)

    def rounding_reach(self, name: str) -> Tensor:
        """Returns how far apart rounding could put two results of one draw, as (elements, 1)."""
        changes = (self._jittered[name] - self._exact[name]).abs()
        largest = changes.where(changes < BEYOND_FLOATS / 2, 0).amax(1, keepdim=True)
        # An element may have been dropped in all of these draws.
        usual = largest[largest > 0].quantile(0.75) if largest.any() else 0.0
        return NOISE_MARGIN * largest.clamp(min=usual)

    def _eager_draw(self, index: int) -> Tensors:
        tensors = self._checked(self.under_seed(index).eager())
        for name in self._like:
            finite = as_finite(tensors[name])
            self.lowest[name].clamp_(max=finite)
            self.highest[name].clamp_(min=finite)
        return tensors

    @cached_property
    def _again(self) -> Tensors:
        return self._sampled(self.under_seed(index).eager() for index in range(2))

    @cached_property
    def _exact(self) -> Tensors:
        return self._sampled(self.float64)

    @cached_property
    def _jittered(self) -> Tensors:
        point = self.references.inputs.point
        usual = precision_for(point.dtype, point.case.arithmetic)
        precision = replace(usual, steps=max(usual.steps, usual.stored))  # eager may round at every step
        runs = (self.under_seed(index).jittered(precision, index) for index in range(FLOAT64_DRAWS))
        return self._sampled(tensors for tensors, _ in runs)

    def _sampled(self, draws: Iterable[Tensors]) -> Tensors:
        each = [{name: sample_of(draw[name], at) for name, at in self._positions.items()} for draw in draws]
        return {name: torch.stack([sample[name] for sample in each], 1) for name in self._positions}

    def _checked(self, tensors: Tensors) -> Tensors:
        for name, like in self._like.items():
            if name not in tensors or tensors[name].shape != like.shape:
                raise UsageError(f"the shape of `{name}` changes from draw to draw; pad it in `canonicalize`")
        return tensors


class NearestDraw(References):
    """The references as if they had made a kernel's draw, for tensors whose elements have two outcomes.

    Each element comes from a seed that gives it the outcome nearer to the kernel's. Where no seed does, the
    kernel's own value stands in.
    """

    def __init__(self, draws: ReferenceDraws, got: Tensors) -> None:
        vars(self).update(vars(draws.references))
        self._draws, self._got = draws, got
        self._chosen: Tensors = {}  # for each element, the index of its seed; -1 for none
        self._eager: Tensors = {}
        for name, tensor in got.items():
            lowest, highest = draws.lowest[name], draws.highest[name]
            outcome = highest.where(as_finite(tensor) > (lowest + highest) / 2, lowest)
            chosen = torch.full_like(outcome, -1, dtype=torch.int8)
            for index, draw in reversed(list(enumerate(draws.float64))):
                chosen.masked_fill_((as_finite(draw[name]) - outcome).abs() < (highest - lowest) / 4, index)
            # A value that is not finite says too little about which outcome it stands for.
            self._chosen[name] = chosen.masked_fill_(highest - lowest >= BEYOND_FLOATS / 2, -1)
            self._eager[name] = outcome.where(chosen >= 0, tensor.double()).to(tensor.dtype)

    def eager(self) -> Tensors:
        return self._draws.under_seed(0).eager() | self._eager

    def float64(self) -> Tensors:
        return self._composed(lambda index: self._draws.float64[index])

    def under(
        self,
        mode: Widening,
        move: Callable[[str, Tensor], Tensor],
        replaced: Mapping[str, float] | None = None,
    ) -> Tensors:
        return self._composed(lambda index: self._draws.under_seed(index).under(mode, move, replaced))

    def _composed(self, run: Callable[[int], Tensors]) -> Tensors:
        tensors: Tensors = {}
        for index in range(FLOAT64_DRAWS if self._got else 1):
            draw = run(index)
            tensors = tensors or draw | {name: got.to(draw[name].dtype) for name, got in self._got.items()}
            for name, chosen in self._chosen.items():
                tensors[name] = draw[name].where(chosen == index, tensors[name])
        return tensors
