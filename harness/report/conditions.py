"""The simplest true statements about which points of a case fail.

A set of points is an integer with one bit for each, so trying a condition is a few bit operations.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, combinations
from operator import or_
from typing import NamedTuple, TypeVar

from harness.case.changes import COMBINED, PROBE_FAMILIES
from harness.case.ids import family_of, probe_parts

Value = TypeVar("Value", int, str)

_TILES = tuple(2**power for power in range(2, 14))
_MAX_THRESHOLDS = 24  # per dimension; keeps the search over pairs of conditions small
_BREADTHS = ("narrow", "wider", "widest")  # of the phrases for one probe
_MAX_CONDITIONS = 4
_MAX_NAMED_PROBES = 3
_NEARLY_EVERYWHERE = 0.8


class Traits(NamedTuple):
    """What tells one point of a case from another."""

    dtype: str = ""
    dims: tuple[tuple[str, int], ...] = ()
    settings: tuple[tuple[str, str], ...] = ()  # params, and the layouts in the point's id
    probe: str = ""


@dataclass(frozen=True)
class Condition:
    text: str
    points: int  # where it holds
    is_exact_size: bool = False
    alone: str = ""  # how it reads as the whole story, if not as "whenever ..."
    wording: Callable[[int], str] | None = None  # for a text that depends on which points bear it out

    def borne_out_by(self, failing: int) -> "Condition":
        """Returns the condition in words that reach no further than these points do."""
        return replace(self, text=self.wording(failing & self.points)) if self.wording else self

    def __and__(self, other: "Condition") -> "Condition":
        def wording(failing: int) -> str:
            return f"{self.borne_out_by(failing).text} and {other.borne_out_by(failing).text}"

        return Condition("", self.points & other.points, wording=wording)


def members(points: int) -> list[int]:
    return [index for index, bit in enumerate(reversed(f"{points:b}")) if bit == "1"]


class Explainer:
    def __init__(self, traits: Sequence[Traits]) -> None:
        self._traits = traits
        self._settings = _index([point.settings for point in traits])
        self._single = sum(1 << index for index, each in enumerate(traits) if not probe_parts(each.probe)[1:])
        self._everywhere = (1 << len(traits)) - 1
        plainest: dict[int, Condition] = {}
        for condition in self._candidates():
            if condition.points in (0, self._everywhere):
                continue
            first = plainest.setdefault(condition.points, condition)
            # Sizes that only ever occur together cannot be told apart, so none is singled out.
            if first is not condition and first.is_exact_size and condition.is_exact_size:
                plainest[first.points] = Condition(f"{first.text} and {condition.text}", first.points, True)
        self._conditions = list(plainest.values())

    def partition(self, failing: int, passing: int, given: tuple[Condition, ...] = ()) -> Iterator[Condition]:
        """Splits the failing points into groups, each with a phrase such as `whenever hidden is odd`."""
        if not passing and failing.bit_count() > 1:
            everywhere = "at every point" if failing == self._everywhere else "at every point compared"
            yield Condition(_whenever(*given) if given else everywhere, failing)
            return
        best = self._best(failing, passing)
        if best and not failing & ~best.points:
            yield Condition(best.alone if best.alone and not given else _whenever(*given, best), failing)
        elif failing.bit_count() >= _NEARLY_EVERYWHERE * (failing | passing).bit_count():
            yield Condition(_where(given), failing)
        elif failing & self._single and (variants := self._variants(failing, passing)):
            for variant in variants:
                inside = variant.points
                yield from self.partition(failing & inside, passing & inside, (*given, variant))
        else:
            for _ in range(_MAX_CONDITIONS):
                if not best or 4 * (best.points & failing).bit_count() < failing.bit_count():
                    break
                yield Condition(_whenever(*given, best), failing & best.points)
                failing &= ~best.points
                best = self._best(failing, passing)
            yield from self._unexplained(failing, given)

    def _best(self, failing: int, passing: int) -> Condition | None:
        """The condition that holds at the most failing points, two at least, and at no passing one."""

        def covered(condition: Condition | None) -> int:
            return (condition.points & failing).bit_count() if condition else 0

        if not failing & self._single:
            return None  # combinations share moves by design, and their passes are no evidence
        relevant = [each for each in self._conditions if covered(each) >= 2]
        single = max((each for each in relevant if not each.points & passing), key=covered, default=None)
        broad = [each for each in relevant if each.points & passing and covered(each) > covered(single)]
        pairs = (
            first & second
            for first, second in combinations(broad, 2)
            if not first.points & second.points & passing
        )
        pair = max(pairs, key=covered, default=None)
        # Two clauses fit by chance more easily than one, so they must explain clearly more.
        best = pair if covered(pair) >= max(3, 1.5 * covered(single)) else single
        return best and best.borne_out_by(failing)

    def _variants(self, failing: int, passing: int) -> list[Condition]:
        """A param that spares some of its values selects between code paths, each with faults of its own."""
        for name, values in self._settings.items():
            conditions = (Condition(f"{name} is {value}", points) for value, points in values.items())
            hit = [condition for condition in conditions if condition.points & failing]
            inside = reduce(or_, (variant.points for variant in hit), 0)
            if passing & ~inside and not failing & ~inside and failing.bit_count() > len(hit):
                return hit
        return []

    def _unexplained(self, failing: int, given: tuple[Condition, ...]) -> Iterator[Condition]:
        """Says only where these points lie. Probes of different families seldom find the same fault."""
        probes = {index: self._traits[index].probe for index in members(failing)}
        if not all(probes.values()):
            yield Condition(_where(given), failing)
            return
        families: dict[str, list[int]] = defaultdict(list)
        for index, probe in probes.items():
            families[COMBINED if probe_parts(probe)[1:] else family_of(probe)].append(index)
        for family, indices in families.items():
            names = dict.fromkeys(probes[index] for index in indices)
            under = ", ".join(names) if len(names) <= _MAX_NAMED_PROBES else f"{len(names)} {family} probes"
            if family == COMBINED and len(names) > 1:
                first, *others = map(probe_parts, names)
                common = " and ".join(move for move in first if all(move in other for other in others))
                under = f"{len(names)} combinations" + (common and f" with {common}")
            yield Condition(f"under {under} {_where(given)}".strip(), sum(1 << index for index in indices))

    def _candidates(self) -> Iterator[Condition]:
        """Every condition worth trying, plainest first."""
        probes = _index([_probe_phrases(each.probe) for each in self._traits])
        for breadth in _BREADTHS:
            yield from (Condition(phrase, points) for phrase, points in probes[breadth].items())
        dtypes = _index([[("dtype", point.dtype)] for point in self._traits])
        for dtype, points in dtypes["dtype"].items():
            yield Condition(f"dtype is {dtype}", points, alone=f"in {dtype} only")
        for name, values in self._settings.items():
            yield from (Condition(f"{name} is {value}", points) for value, points in values.items())
        yield Condition("dtype is 16 bits wide", dtypes["dtype"]["float16"] | dtypes["dtype"]["bfloat16"])
        for name, sizes in _index([point.dims for point in self._traits]).items():
            yield from _size_conditions(name, sizes)


def _index(points: Sequence[Iterable[tuple[str, Value]]]) -> dict[str, dict[Value, int]]:
    """For each name and value, the points that have it."""
    index: dict[str, dict[Value, int]] = defaultdict(lambda: defaultdict(int))
    for position, pairs in enumerate(points):
        for name, value in pairs:
            index[name][value] |= 1 << position
    return index


def _whenever(*clauses: Condition) -> str:
    return f"whenever {' and '.join(each.text for each in clauses)}"


def _where(clauses: tuple[Condition, ...]) -> str:
    return f"where {' and '.join(each.text for each in clauses)}" if clauses else ""


def _probe_phrases(probe: str) -> list[tuple[str, str]]:
    """Returns what holds at a probe, each phrase with its breadth."""
    return [pair for move in probe_parts(probe) for pair in zip(_BREADTHS, _move_phrases(move), strict=False)]


def _move_phrases(move: str) -> Iterator[str]:
    family, _, detail = move.partition(":")
    if family == "layout":
        name, _, layout = detail.partition("=")
        yield from (f"{name} is {layout}", f"{name} is not contiguous", "a tensor is not contiguous")
    elif move == "nan:unread":
        yield "memory that the reference never reads holds NaN"
    elif family == "autotune":
        yield f"the autotune config is number {detail}"
    elif phrase := PROBE_FAMILIES.get(family):
        yield phrase


def _size_conditions(name: str, sizes: Mapping[int, int]) -> Iterator[Condition]:
    def where(phrase: str, holds: Callable[[int], object]) -> Condition:
        return worded(phrase, reduce(or_, map(sizes.__getitem__, filter(holds, sizes)), 0))

    def worded(phrase: str, points: int) -> Condition:
        def wording(failing: int) -> str:
            tried = [size for size in ordered if sizes[size] & failing]
            ends = {"least": tried[0], "most": tried[-1]}
            return f"{name} {phrase.format_map(ends)}" if len(tried) > 1 else f"{name} is {tried[0]}"

        return Condition("", points, wording=wording)

    ordered = sorted(sizes)
    thresholds = ordered[:: math.ceil(len(ordered) / _MAX_THRESHOLDS)]
    for size in thresholds:
        yield Condition(f"{name} is {size}", sizes[size], is_exact_size=True)
    yield where("is odd", lambda size: size % 2)
    yield where("is not a power of two", lambda size: size & (size - 1))
    for tile in _TILES:
        yield where(f"is not a multiple of {tile}", tile.__rmod__)
    up_to = dict(zip(ordered, accumulate(map(sizes.__getitem__, ordered), or_), strict=True))
    for size in thresholds:
        yield worded("is {least} or more", up_to[ordered[-1]] & ~up_to[size] | sizes[size])
        yield worded("is {most} or less", up_to[size])
