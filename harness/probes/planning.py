"""Chooses a declared point's probes within a counted budget, the most promising first."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from harness.case.changes import COMBINED, Move
from harness.case.ids import family_of, probe_parts
from harness.case.point import Point
from harness.probes.base_run import BaseRun
from harness.probes.covering import Row, covering_rows
from harness.probes.neighbourhood import LARGEST_IN_PLACE, Neighbourhood, Probing
from harness.probes.params import SWITCH_WEIGHT
from harness.probes.sizes import MOST_CONSTANTS
from harness.probes.values import unbounded_inputs
from harness.results.records import ProbesLeftOut

# What a kernel's probes may cost over all its dtypes and params, up to those of each rank.
BUDGETS = (70_000, 70_000, 24_000, 20_000)
COSTLIEST = 4_000  # of one probe, unless the declared point is nearly as costly
FEWEST = {True: 12, False: 4}  # probes that run whatever they cost, by `thorough`
COMBINATIONS = {True: (0,) * 6 + (1,) * 12 + (2,) * 14, False: (1, 1, 2, 2)}  # their ranks, by `thorough`
ODD_SIZES_AND_SHIFTS = (
    # Lanes past the end read as zero, which a mean or a variance notices only around another value.
    (33, "+10"),
    # A one-pass variance of bfloat16 values can be exact at a power of two. A shorter row would often round
    # to one value throughout, and its noise would drown the others' errors.
    (129, "+1000"),
)
TAIL = 33
MANY_PROGRAMS = 257  # more than a GPU has processors, so that a persistent program takes a second turn
# Past its largest threshold a kernel may take a path of its own, which no other `values` probe reaches.
ON_ANOTHER_PATH = ("*30", "-200")
# What a kernel is likeliest to refuse, and so what a refused combination is tried without.
OFTEN_REFUSED = ({"layout"}, {"size"}, {"layout", "size"}, {"layout", "params"})


class Candidate(NamedTuple):
    rank: int
    moves: Sequence[Move]
    has_fallbacks: bool = False


def plan(base: BaseRun, around: Neighbourhood, probing: Probing) -> tuple[list[Point], ProbesLeftOut]:
    """Returns the probes to run, in order, and the names of those that are left out."""
    singles = [Candidate(move.rank, [move]) for move in around.moves if around.is_wanted(move.name)]
    paired = [*_sizes_with_values(base, around), *_sizes_with_features(base, around)]
    listed = [*singles, *paired, *_combinations(base, around)]
    candidates = _interleaved([_later_if_costly(around, each) for each in listed])
    costliest, spent = max(COSTLIEST, 3 * around.cost_of([])), 0.0
    points = {point.id: point for point in _named(around, probing)}
    chosen: list[tuple[Point, Candidate]] = []
    left_out = ProbesLeftOut()
    for candidate in candidates:
        if not (point := around.point_of(candidate.moves)) or not point.probe or point.id in points:
            continue
        cost, budget = around.cost_of(candidate.moves), BUDGETS[candidate.rank] * probing.share
        if any(map(point.matches, point.case.exclude)):
            left_out.excluded.append(point.probe.name)
        # Once the budget is spent nothing more is taken, so that a larger one only ever adds probes.
        elif cost <= costliest and ((spent := spent + cost) <= budget or len(chosen) < FEWEST[base.thorough]):
            points[point.id] = point
            chosen.append((point, candidate))
        elif point.probe.name not in left_out.dropped:
            left_out.dropped.append(point.probe.name)
    taken = set(points)
    for point, candidate in chosen:
        if candidate.has_fallbacks:
            points[point.id] = replace(point, instead=_fallbacks(around, candidate.moves, taken))
    return list(points.values()), left_out


def _later_if_costly(around: Neighbourhood, candidate: Candidate) -> Candidate:
    is_costly = around.cost_of(candidate.moves) > _usual_cost(around) * (1 + 2 * (candidate.rank == 0))
    return candidate._replace(rank=min(candidate.rank + is_costly, len(BUDGETS) - 1))


def _usual_cost(around: Neighbourhood) -> float:
    return max(2 * around.cost_of([]), 400)


def _interleaved(candidates: list[Candidate]) -> list[Candidate]:
    """Sorts by rank, and within a rank takes from each factor in turn, so that a cut spares some of each."""
    turns: Counter[tuple[int, str]] = Counter()

    def place(candidate: Candidate) -> tuple[int, int]:
        [first, *others] = candidate.moves
        kind = candidate.rank, "" if others else first.factor or family_of(first.name)
        turns[kind] += 1
        return candidate.rank, turns[kind] // (4 if others else 1)

    return sorted(candidates, key=place)


def _named(around: Neighbourhood, probing: Probing) -> Iterator[Point]:
    """Yields the probes that the case or the command spells out, which run whatever the budget."""
    case, moves = around.point.case, {move.name: move for move in around.moves}
    known = [name for each in case.known_failures for name in each.match.get("probe", ())]
    for name in (*(case.probes.only or ()), *known, *probing.named):
        parts = probe_parts(name)
        is_wanted = name in (case.probes.only or ()) or all(map(around.is_wanted, parts))
        if is_wanted and all(part in moves for part in parts):
            point = around.point_of([moves[part] for part in parts])
            if point and not any(map(point.matches, case.exclude)) and _is_finite(around, point):
                yield point


def _is_finite(around: Neighbourhood, point: Point) -> bool:
    return point.probe is not None and math.isfinite(around.cost_of(point.probe.moves))


def _sizes_with_values(base: BaseRun, around: Neighbourhood) -> Iterator[Candidate]:
    """Yields pairs that the combinations leave out, as the size is costly or the values hide other moves."""
    moves = {move.name: move for move in around.moves if around.is_wanted(move.name)}
    is_asked = base.thorough and COMBINED not in base.point.case.probes.skip
    dims = base.point.dims
    pairs = [(name, size, edit, 1) for name in dims for size, edit in ODD_SIZES_AND_SHIFTS]
    within_a_program = [name for name in dims if name not in around.grid_dims]
    pairs += product(within_a_program, _past_thresholds(base), ON_ANOTHER_PATH, [0])
    for tensor in unbounded_inputs(base)[:1] if is_asked else ():
        for name, size, edit, rank in pairs:
            sized = around.size_move(name, size)
            if sized and {sized.name, edited := f"values:{tensor}{edit}"} <= moves.keys():
                yield Candidate(rank, [sized, moves[edited]])


def _sizes_with_features(base: BaseRun, around: Neighbourhood) -> Iterator[Candidate]:
    """Yields each mode, and all features switched on with and without optional inputs, at telling sizes."""
    switches = [move for move in around.moves if move.weight == SWITCH_WEIGHT and around.is_combinable(move)]
    modes = [move for move in switches if any(isinstance(each, str) for each in move.params.values())]
    features = [move for move in switches if move not in modes]
    choices = [[move for move in features if move.params], features, *([mode] for mode in modes)]
    for name in base.point.dims if base.thorough else ():
        usual, rank = (MANY_PROGRAMS, 1) if name in around.grid_dims else (TAIL, 0)
        for size, chosen in product((usual, *_past_thresholds(base)), filter(None, choices)):
            if (sized := around.size_move(name, size)) and around.is_combinable(sized):
                yield Candidate(rank, [sized, *chosen])


def _past_thresholds(base: BaseRun) -> list[int]:
    """Returns the size just past the kernel's largest threshold, if that is large."""
    largest = max(list(base.constants.thresholds)[:MOST_CONSTANTS], default=0)
    return [largest + 1] * (largest >= LARGEST_IN_PLACE)


def _combinations(base: BaseRun, around: Neighbourhood) -> Iterator[Candidate]:
    def is_affordable(row: Row) -> bool:
        return around.cost_of(row) <= _usual_cost(around)

    @cache
    def is_taken(names: tuple[str, ...]) -> bool:
        point = around.point_of([moves[name] for name in names])
        return bool(
            point and not any(map(point.matches, point.case.exclude)) and not base.reference.refuses(point)
        )

    def is_valid(row: Row) -> bool:
        return is_taken(tuple(sorted(move.name for move in row if move.sizes or move.params or move.absent)))

    moves = {move.name: move for move in around.moves if move.weight and around.is_combinable(move)}
    usable = [move for move in moves.values() if is_affordable([move]) and is_valid([move])]
    ranks = COMBINATIONS[base.thorough]
    rows = islice(covering_rows(usable, is_affordable, is_valid), len(ranks))
    return (Candidate(rank, row, has_fallbacks=True) for rank, row in zip(ranks, rows, strict=False))


def _fallbacks(around: Neighbourhood, moves: Sequence[Move], taken: set[str]) -> Point | None:
    """Returns the first of a chain of plainer combinations, none of which is among those `taken`."""
    chain = []
    for families in OFTEN_REFUSED:
        rest = [move for move in moves if family_of(move.name) not in families]
        point = around.point_of(rest) if len(rest) > 1 else None
        if point and point.id not in taken and not any(map(point.matches, point.case.exclude)):
            taken.add(point.id)
            chain.append(point)
    instead = None
    for point in reversed(chain):
        instead = replace(point, instead=instead)
    return instead
