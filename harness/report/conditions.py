"""The simplest true statement about which points of a case fail.

A set of points is an integer with one bit for each, so trying a condition is a few bit operations.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import or_

_TILES = tuple(2**power for power in range(2, 14))
_MAX_THRESHOLDS = 24  # per dimension; keeps the search over pairs of conditions small
_FAMILY_PHRASES = {
    "values": "the inputs' values are unusual",
    "indices": "indices repeat",
    "upstream": "the upstream gradient is scaled",
    "requires_grad": "only some inputs require a gradient",
    "offsets": "element offsets pass 2^31",
    "interleaved": "two forward passes come before a backward",
    "stream": "it runs on a side stream",
    "graph": "it is replayed from a CUDA graph",
    "masked": "masked loads give arbitrary values",
}


@dataclass(frozen=True)
class Traits:
    """What tells one point of a case from another."""

    dims: tuple[tuple[str, int], ...]
    settings: tuple[tuple[str, str], ...]  # the dtype, params, and the layouts in the point's id
    probe: str


@dataclass(frozen=True)
class Condition:
    text: str  # a clause: `hidden is odd`
    points: int  # where it holds


def candidates(traits: Sequence[Traits]) -> list[Condition]:
    """Every condition worth trying, plainest first."""
    dims: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    settings: dict[str, int] = defaultdict(int)
    probes: dict[str, int] = defaultdict(int)
    for index, point in enumerate(traits):
        for name, size in point.dims:
            dims[name][size] |= 1 << index
        for name, value in point.settings:
            settings[f"{name} is {value}"] |= 1 << index
        for phrase in _probe_phrases(point.probe):
            probes[phrase] |= 1 << index
    found = [Condition(text, points) for text, points in (*probes.items(), *settings.items())]
    if narrow := settings["dtype is float16"] | settings["dtype is bfloat16"]:
        found.append(Condition("dtype is 16 bits wide", narrow))
    for name, sizes in dims.items():
        found.extend(_size_conditions(name, sizes))
    everywhere = (1 << len(traits)) - 1
    plainest: dict[int, Condition] = {}
    for condition in found:
        if condition.points not in (0, everywhere):
            plainest.setdefault(condition.points, condition)
    return list(plainest.values())


def explain(conditions: Iterable[Condition], failing: int, passing: int) -> Condition | None:
    """The condition that holds at the most failing points, two at least, and at no passing one."""
    relevant = [condition for condition in conditions if (condition.points & failing).bit_count() >= 2]

    def covered(condition: Condition | None) -> int:
        return (condition.points & failing).bit_count() if condition else 0

    single = max((each for each in relevant if not each.points & passing), key=covered, default=None)
    partial = [each for each in relevant if each.points & passing and covered(each) > covered(single)]
    pairs = (
        Condition(f"{first.text} and {second.text}", first.points & second.points)
        for first, second in combinations(partial, 2)
        if not first.points & second.points & passing
    )
    pair = max(pairs, key=covered, default=None)
    # Two clauses fit by chance more easily than one, so they must explain clearly more.
    return pair if covered(pair) >= max(3, 1.5 * covered(single)) else single


def _probe_phrases(probe: str) -> Iterator[str]:
    family, _, detail = probe.partition(":")
    if family == "layout":
        name, _, layout = detail.partition("=")
        yield f"{name} is {layout}"
        yield f"{name} is not contiguous"
        yield "a tensor is not contiguous"
    elif family == "size":
        yield from _probe_phrases(detail.partition("+")[2])
    elif family:
        if detail:
            yield f"the probe is {probe}"
        if family in _FAMILY_PHRASES:
            yield _FAMILY_PHRASES[family]


def _size_conditions(name: str, sizes: Mapping[int, int]) -> Iterator[Condition]:
    def where(phrase: str, holds: Callable[[int], object]) -> Condition:
        return Condition(f"{name} {phrase}", reduce(or_, (sizes[n] for n in sizes if holds(n)), 0))

    ordered = sorted(sizes)
    thresholds = ordered[:: -(-len(ordered) // _MAX_THRESHOLDS)]
    for size in thresholds:
        yield where(f"is {size}", size.__eq__)
    yield where("is odd", lambda size: size % 2)
    yield where("is not a power of two", lambda size: size & (size - 1))
    for tile in _TILES:
        yield where(f"is not a multiple of {tile}", tile.__rmod__)
    for size in thresholds:
        yield where(f"is above {size}", size.__lt__)
        yield where(f"is below {size}", size.__gt__)
