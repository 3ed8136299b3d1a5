"""Turns the draws of a random tensor into bounded scores, which can be pooled over its elements."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

APART = 4.0  # values this many times the slack apart are different outcomes
MOST_WEIGHT = 3.0


@dataclass(frozen=True)
class Draws:
    """A sample of one tensor's elements. Each side is finite float64, as (elements, draws)."""

    name: str
    shape: tuple[int, ...]  # the whole tensor's
    positions: Tensor  # the sample's flat indices in it, as (rows, columns)
    kernel: Tensor
    reference: Tensor
    pilot: Tensor  # more of the reference's. They define the scores, so they must not be tested on them
    slack: Tensor  # (elements, 1): how far rounding alone may put the two sides apart


class Score(NamedTuple):
    """Each is (elements, draws). But for rounding, the kernel's would lie between `least` and `most`."""

    kernel: Tensor
    least: Tensor
    most: Tensor
    reference: Tensor
    pilot: Tensor


class Scores:
    """The scores of each element, centred on the pilot's mean. One that hardly varies scores 0."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws
        self._ordered = draws.pilot.sort().values
        self._varies = self._ordered[:, -1:] - self._ordered[:, :1] > APART * draws.slack

    @cached_property
    def value(self) -> Score:
        """Its rank among the pilot's values."""
        draws, ranks = self.draws, _mid_ranks(self._ordered)
        sides = (draws.kernel, draws.kernel - draws.slack, draws.kernel + draws.slack)
        found = (ranks.gather(1, _nearest(self._ordered, side)) for side in sides)
        return self._centred(*found, *(ranks.gather(1, places) for places in self._places))

    @cached_property
    def size(self) -> Score:
        """The value's rank, counted away from zero and weighted by how far a wrong factor would move it."""
        kernel, least, most, reference, pilot = self.value
        spread, mean = torch.std_mean(self.draws.pilot, 1, keepdim=True)
        weight = (mean / spread).nan_to_num(0).clamp(-MOST_WEIGHT, MOST_WEIGHT).float()
        ends = most.where(weight < 0, least), least.where(weight < 0, most)
        return Score(*(side * weight for side in (kernel, *ends, reference, pilot)))

    @cached_property
    def spread(self) -> Score:
        """How far that rank is from the middle."""
        kernel, least, most, reference, pilot = self.value
        nearest, furthest = torch.maximum(least, -most).clamp(min=0), torch.maximum(-least, most)
        return self._centred(kernel.abs(), nearest, furthest, reference.abs(), pilot.abs())

    @cached_property
    def likelihood(self) -> Score:
        """How often the pilot has that value, for elements with distinct outcomes, such as sampled tokens."""
        draws, ordered, gaps = self.draws, self._ordered, self._ordered.diff()
        is_discrete = ((gaps == 0) | (gaps > APART * draws.slack)).all(1, keepdim=True)
        below, through = _tied_range(ordered)
        shares = (through - below) / ordered.shape[1] * is_discrete
        own = shares.gather(1, _nearest(ordered, draws.kernel))
        ends = (shares.gather(1, _nearest(ordered, draws.kernel + step * draws.slack)) for step in (-1, 1))
        least, most = torch.stack([own, *ends]).aminmax(dim=0)
        return self._centred(own, least, most, *(shares.gather(1, places) for places in self._places))

    @cached_property
    def novelty(self) -> tuple[Tensor, Tensor]:
        """Marks the kernel's values, and the reference's, that are near none of the pilot's."""
        draws, ordered = self.draws, self._ordered
        own = (draws.kernel - ordered.gather(1, _nearest(ordered, draws.kernel))).abs()
        theirs = (draws.reference - ordered.gather(1, self._places[0])).abs()
        return own > 2 * draws.slack, theirs > draws.slack

    @cached_property
    def _places(self) -> tuple[Tensor, Tensor]:
        return _nearest(self._ordered, self.draws.reference), _nearest(self._ordered, self.draws.pilot)

    def _centred(self, *sides: Tensor) -> Score:
        mean = sides[-1].mean(1, keepdim=True)
        return Score(*((side - mean) * self._varies for side in sides))


def _nearest(ordered: Tensor, values: Tensor) -> Tensor:
    return torch.searchsorted((ordered[:, 1:] + ordered[:, :-1]) / 2, values.contiguous())


def _tied_range(ordered: Tensor) -> tuple[Tensor, Tensor]:
    return torch.searchsorted(ordered, ordered), torch.searchsorted(ordered, ordered, right=True)


def _mid_ranks(ordered: Tensor) -> Tensor:
    below, through = _tied_range(ordered)
    return (below + through) / (2 * ordered.shape[1])
