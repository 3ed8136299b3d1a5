"""Lets the references break ties as the kernel did. `topk` and `sort` do not say which of equals wins."""

from collections.abc import Sequence
from typing import Any

import torch

from harness.calling.higher_order import InliningMode
from harness.reference.widening import aten

# Not `argmax` and `max`, which promise the first.
SELECTIONS = (aten.topk.default, aten.sort.default, aten.sort.stable, aten.kthvalue.default, aten.median.dim)
INDEX_DTYPES = (torch.int16, torch.int32, torch.int64)
# Scores this close are equal to a kernel that works in float32.
RELATIVE_TIE, ABSOLUTE_TIE = 2.0**-21, 2.0**-126


class TieBreakMode(InliningMode):
    """Takes a row of `choices` in place of an op's own indices wherever it picks equal values, each once."""

    def __init__(self, choices: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._choices = choices
        self.followed = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func not in SELECTIONS:
            return result
        named = {argument.name: argument.default_value for argument in func._schema.arguments}
        named |= dict(zip(named, args, strict=False)) | (kwargs or {})
        source, dim, (values, indices) = args[0], named["dim"], result
        if named.get("stable") or not (source.ndim and indices.numel()):
            return result
        own = indices if indices.ndim == source.ndim else indices.unsqueeze(dim)
        for choice in self._choices:
            if choice.numel() == own.numel():
                wanted = choice.reshape(own.shape).to(own)
                taken, chosen = _as_good(source, dim, own, wanted, named.get("sorted", True))
                self.followed |= bool((taken & (chosen != own)).any())
                own = torch.where(taken, chosen, own)
        indices.copy_(own.reshape(indices.shape))
        values.copy_(source.gather(dim, own).reshape(indices.shape))
        return result


def _as_good(
    source: torch.Tensor, dim: int, own: torch.Tensor, wanted: torch.Tensor, ordered: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows where `wanted` picks the same values as `own`, and those picks in an order the op allows."""
    inside = wanted.clamp(0, source.shape[dim] - 1)
    best, picked = source.gather(dim, own), source.gather(dim, inside)
    # `canonicalize` may have put the picks in another order.
    ranks = best.argsort(dim=dim, stable=True).argsort(dim)
    reordered = inside.gather(dim, picked.argsort(dim=dim, stable=True).gather(dim, ranks))
    distinct = (inside.sort(dim).values.diff(dim=dim) != 0).all(dim, keepdim=True)
    valid = distinct & (inside == wanted).all(dim, keepdim=True)
    chosen = torch.where(_tied(picked, best, dim), inside, reordered) if ordered else inside
    return valid & _tied(source.gather(dim, reordered), best, dim), chosen


def _tied(first: torch.Tensor, second: torch.Tensor, dim: int) -> torch.Tensor:
    if not first.is_floating_point():
        return (first == second).all(dim, keepdim=True)
    close = torch.isclose(first.double(), second.double(), RELATIVE_TIE, ABSOLUTE_TIE, equal_nan=True)
    return close.all(dim, keepdim=True)
