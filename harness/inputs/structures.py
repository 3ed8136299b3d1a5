"""Tensors whose elements depend on each other: lengths, offsets, distinct indices and sentinels."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from harness.case.changes import SetLength
from harness.case.inits import Distinct, Evaluate, Offsets, Ragged, Split
from harness.inputs.copies import as_bits

SENTINEL_SHARE = 0.25


def ragged(
    init: Ragged, number: Evaluate, shape: Sequence[int], rng: np.random.Generator, pinned: SetLength | None
) -> torch.Tensor:
    """Draws lengths along the last axis, or their running sums."""
    split = init.split(number, shape)
    rows = np.zeros((math.prod(shape[:-1]), split.parts), np.int64)
    for row in rows:
        row[:] = _with_length(split, pinned, rng) if pinned and split.parts else _lengths(split, rng)
    if isinstance(init, Offsets):
        rows = np.pad(rows.cumsum(1), ((0, 0), (1, 0)))
    return torch.from_numpy(rows).reshape(tuple(shape))


def _lengths(split: Split, rng: np.random.Generator) -> np.ndarray:
    parts, shortest, longest, total = split
    if total is None or not parts:
        return rng.integers(shortest, longest, parts, endpoint=True) if parts else np.zeros(0, np.int64)
    lengths = np.full(parts, shortest, np.int64)
    # Cuts at random places give lengths as uneven as real ones. What does not fit is cut up again.
    while spare := total - int(lengths.sum()):
        open_parts = np.flatnonzero(lengths < longest)
        cuts = np.sort(rng.integers(0, spare, len(open_parts) - 1, endpoint=True))
        shares = rng.permutation(np.diff(cuts, prepend=0, append=spare))
        lengths[open_parts] = np.minimum(lengths[open_parts] + shares, longest)
    return lengths


def _with_length(split: Split, pinned: SetLength, rng: np.random.Generator) -> np.ndarray:
    """Returns lengths with the pinned one as near to its value as the point's sizes allow."""
    possible = split.possible_lengths()
    length = min(max(pinned.length, possible[0]), possible[-1])
    if pinned.place == "all":
        if split.total is None:
            return np.full(split.parts, length)
        return split.total // split.parts + (np.arange(split.parts) < split.total % split.parts)
    rest = split._replace(parts=split.parts - 1, total=None if split.total is None else split.total - length)
    place = {"first": 0, "middle": split.parts // 2, "last": split.parts - 1}[pinned.place]
    return np.insert(_lengths(rest, rng), place, length)


def distinct(
    init: Distinct, number: Evaluate, shape: Sequence[int], rng: np.random.Generator
) -> torch.Tensor:
    indices, count, elements = init.indices(number, shape), init.count(shape), math.prod(shape)
    rows = np.zeros((elements // count if elements else 0, count), np.int64)
    for row in rows:
        row[:] = rng.choice(len(indices), count, replace=False)
    return torch.from_numpy(rows + indices.start).reshape(tuple(shape))


def with_sentinels(
    values: torch.Tensor, sentinel: int, share: float, rng: np.random.Generator
) -> torch.Tensor:
    """Returns the values with this share replaced. Unless it is 1, at least one element is kept."""
    elements = values.numel()
    count = min(math.ceil(share * elements), elements - (share < 1))
    chosen = torch.from_numpy(rng.permutation(elements) < count).reshape(values.shape).to(values.device)
    # As bits, since torch has no `where` for the wider unsigned integers.
    return torch.where(chosen, as_bits(values.new_tensor(sentinel)), as_bits(values)).view(values.dtype)
