"""Chooses the sizes to try: small enough to afford, and with a model that is still valid."""

import math
import re
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import combinations, islice
from typing import NamedTuple

from harness.judging.instances import Source
from harness.judging.records import Sizes
from harness.judging.work import Work

Group = tuple[str, ...]
LEAST_SIZE, LEAST_BATCH = 4, 2
LONGEST = 1 << 13  # that one size is stretched to
PAST_ANY_BLOCK = 1 << 17  # kernels that hold a row in one block cap it at half of this, or less
MOST_STRETCHED = 3
WORTH_HALVING = 0.9
MOST_PAIRS, FEW_OPS = 15, 100  # pairs of sizes are tried only on a model that is quick to count
_BATCH = re.compile(r"(?i)batch")
_COUNT = re.compile(r"(?i)groups|heads?$")  # these divide another size


class Budget(NamedTuple):
    largest: float
    arithmetic: float
    weights: float
    ops: float
    tile: int = 1  # a size stays a multiple of this, as far as the published one is

    def times(self, factor: float) -> "Budget":
        return Budget(self.largest * factor, self.arithmetic * factor, self.weights * factor, *self[3:])

    def excesses(self, work: Work) -> list[float]:
        return [
            getattr(work, name) / getattr(self, name) for name in ("largest", "arithmetic", "weights", "ops")
        ]

    def excess(self, work: Work | None) -> float:
        return float("inf") if work is None or work.is_partial else max(self.excesses(work))


USUAL = Budget(1 << 14, 1 << 21, 1 << 16, 600)
TILE = 32
ALIGNED = USUAL._replace(tile=TILE)
ON_A_GPU = Budget(1 << 27, 1 << 40, 1 << 29, 1 << 20)


def shrunk(source: Source, sizes: Sizes, budget: Budget, kept: Collection[str] = ()) -> Sizes:
    """Halves the largest sizes until the work fits the budget, or no halving is valid and helps."""
    stuck: set[Group] = set()
    while (work := source.work(sizes)) and budget.excess(work) > 1:
        groups = [group for group in source.groups if group[0] not in kept]
        groups = [group for group in groups if _keeps_its_tiles(source, group, sizes, budget.tile)]
        # One that could not be halved may become so, but is asked again only when nothing else is left.
        for group in sorted(groups, key=lambda group: (group in stuck, -_priority(source, sizes, group))):
            options = _halvings(source, sizes, group, groups)
            if smaller := next((each for each in options if _helps(work, source.work(each), budget)), None):
                sizes = smaller
                stuck.discard(group)
                break
            stuck.add(group)
        else:
            # Two sizes may be tied, as a norm's width is to the axis that it runs along.
            pairs = combinations(filter(partial(_can_halve, sizes), groups), 2)
            options = (sizes | {name: _half(sizes[name]) for name in (*one, *two)} for one, two in pairs)
            tried = islice(options, MOST_PAIRS if work.ops < FEW_OPS else 0)
            if not (
                smaller := next((each for each in tried if _helps(work, source.work(each), budget)), None)
            ):
                break
            sizes = smaller
    return sizes


def ragged(source: Source, sizes: Sizes) -> Sizes:
    """Moves every size that it can off the powers of two, and none above its published value.

    Sizes that only shrinking has made equal are moved apart, so that a kernel cannot take one for the other.
    """
    claimed: dict[int, int] = {}  # the published size that each new one stands for

    @cache
    def options(group: Group) -> list[int]:
        size, published = sizes[group[0]], source.published[group[0]]
        nearby = (size + 3, size - 3, size * 3 // 4) if size >= 32 else (size - 1, size * 3 // 4, size + 1)
        nearby = nearby if size > LEAST_SIZE else (size + 1, 3, size + 2)
        allowed = [] if size % 2 else [each for each in nearby if each <= published]
        own = next((each for each in allowed if claimed.setdefault(each, published) == published), None)
        return sorted(allowed, key=lambda each: each != own)

    movable = [group for group in source.groups if options(group) and not _COUNT.search(group[0])]
    movable = [group for group in movable if source.published[group[0]] >= 8 or _BATCH.search(group[0])]
    work = source.work(sizes)
    at_once = sizes | {name: options(group)[0] for group in movable for name in group}
    if _is_sound(work, source.work(at_once)):
        return at_once
    for group in movable:
        alike = [name for other in movable if sizes[other[0]] == sizes[group[0]] for name in other]
        tried = (sizes | dict.fromkeys(names, size) for size in options(group) for names in (group, alike))
        sizes = next((each for each in tried if _is_sound(work, source.work(each))), sizes)
    return sizes


def stretched(source: Source, sizes: Sizes, budget: Budget) -> Iterator[Sizes]:
    """Yields sizes with one of those that were shrunk the most made long again, and the rest smaller."""

    def ratio(group: Group) -> float:
        return source.published[group[0]] / max(sizes[group[0]], 1) / (8 if _BATCH.search(group[0]) else 1)

    cut = [group for group in source.groups if source.published[group[0]] > sizes[group[0]]]
    cut = [group for group in cut if not _COUNT.search(group[0])]
    for group in sorted(cut, key=ratio, reverse=True)[:MOST_STRETCHED]:
        size = source.published[group[0]]
        while size > sizes[group[0]]:
            if size <= LONGEST:
                longer = shrunk(source, sizes | dict.fromkeys(group, size), budget, kept=group)
                work = source.work(longer)
                if budget.excess(work) <= 1 and _is_sound(source.work(sizes), work):
                    yield longer
                    break
            size = _half(size)


def past_any_block(source: Source, sizes: Sizes, budget: Budget) -> Iterator[Sizes]:
    """Yields the longest size, if `stretched` leaves it short, with the rest made small enough."""
    group = max(source.groups, key=lambda group: source.published[group[0]], default=None)
    if group and (size := min(source.published[group[0]], PAST_ANY_BLOCK)) > max(LONGEST, sizes[group[0]]):
        longer = shrunk(source, sizes | dict.fromkeys(group, size), budget, kept=group)
        work = source.work(longer)
        if budget.times(8).excess(work) <= 1 and _is_sound(source.work(sizes), work):
            yield longer


def _priority(source: Source, sizes: Sizes, group: Group) -> float:
    """A batch goes first, and a constructor's argument last, as a kernel is likeliest to rely on that."""
    is_built_from = group[0] in source.constructor_sizes
    return sizes[group[0]] * (4 if _is_a_batch_of_tensors(source, group) else 0.5 if is_built_from else 1)


def _is_a_batch_of_tensors(source: Source, group: Group) -> bool:
    """Whether it is a batch, and not just a matrix's rows."""
    return bool(_BATCH.search(group[0])) and sum(map(len, source.groups)) > 3


def _keeps_its_tiles(source: Source, group: Group, sizes: Sizes, tile: int) -> bool:
    if _is_a_batch_of_tensors(source, group) or _COUNT.search(group[0]):
        return True
    return _half(sizes[group[0]]) % math.gcd(source.published[group[0]], tile) == 0


def _half(size: int) -> int:
    return 2 if size == 3 else size // 2 | size % 2


def _can_halve(sizes: Sizes, group: Group) -> bool:
    return _half(sizes[group[0]]) >= (LEAST_BATCH if _BATCH.search(group[0]) else LEAST_SIZE)


def _halvings(source: Source, sizes: Sizes, group: Group, groups: list[Group]) -> Iterator[Sizes]:
    """Yields the group halved: with a count that divides it, alone, and with every size that equals it."""
    size = sizes[group[0]]
    if not _can_halve(sizes, group):
        return
    counts = [name for other in groups for name in other if _COUNT.search(name) and name not in group]
    counts = [name for name in counts if sizes[name] > 2 and size % sizes[name] == 0]
    equal = [name for other in groups for name in other if sizes[name] == size]
    together = [(*group, *counts)] if counts and group[0] in source.constructor_sizes else []
    for names in dict.fromkeys([*together, group, tuple(equal)]):
        yield sizes | {name: _half(sizes[name]) for name in names}


def _is_sound(before: Work | None, after: Work | None) -> bool:
    if before is None or after is None:
        return False
    if before.is_partial or after.is_partial:
        return True
    # A longer loop repeats them all.
    repeats = max(after.ops / max(before.ops, 1), 1)
    return all(
        count <= before.unit_axes[key] * (2 * repeats if repeats > 1 else 1)
        for key, count in after.unit_axes.items()
    )


def _helps(before: Work, after: Work | None, budget: Budget) -> bool:
    if after is None or not _is_sound(before, after):
        return False
    pairs = zip(budget.excesses(before), budget.excesses(after), strict=True)
    return before.is_partial or any(old > 1 and new < WORTH_HALVING * old for old, new in pairs)
