"""An exact test of whether two samples come from one distribution, whatever its shape.

If they do, every order of their values is as likely as any other. So the chance that the kernel's j largest
values all exceed the reference's r-th largest is known exactly. Ties count for the kernel.
"""

import math
from functools import cache

import torch
from torch import Tensor


def lies_above(kernel: Tensor, reference: Tensor, false_alarms: float) -> Tensor:
    """Marks each statistic (a row of draws) on which the kernel's values are too large to be chance.

    `reference` is sorted, largest first. With one distribution on both sides, the chance that any row is
    marked is at most `false_alarms`.
    """
    own, theirs = _decisive_ranks(kernel.shape[1], reference.shape[1], false_alarms / max(len(kernel), 1))
    return (kernel.sort(descending=True).values[:, own] > reference[:, theirs]).any(1)


def lies_apart(least: Tensor, most: Tensor, reference: Tensor, false_alarms: float) -> Tensor:
    """Marks the statistics that are too large or too small. The kernel's lie between `least` and `most`."""
    ordered = reference.sort(descending=True).values
    too_large = lies_above(least, ordered, false_alarms / 2)
    return too_large | lies_above(-most, -ordered.flip(1), false_alarms / 2)


@cache
def _decisive_ranks(own: int, theirs: int, false_alarms: float) -> tuple[list[int], list[int]]:
    """Returns the ranks in each sample, from 0 for its largest, at which a lead is past chance."""
    ahead = torch.arange(own, dtype=torch.float64)[:, None]
    passed = torch.arange(theirs, dtype=torch.float64)
    # The orders in which this value has `ahead` of its own sample before it, and `passed` of the other.
    orders = _log_orders(ahead, passed) + _log_orders(own - 1 - ahead, theirs - passed)
    every = math.lgamma(own + theirs + 1) - math.lgamma(own + 1) - math.lgamma(theirs + 1)
    counts = ((orders - every).exp().cumsum(1) <= false_alarms / own).sum(1)
    decisive = counts.nonzero()[:, 0]
    return decisive.tolist(), (counts[decisive] - 1).tolist()


def _log_orders(first: Tensor, second: Tensor) -> Tensor:
    return (first + second + 1).lgamma() - (first + 1).lgamma() - (second + 1).lgamma()
