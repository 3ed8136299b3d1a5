"""Proposes points around one declared point, and learns from their results which to build on. No torch."""

import math
from collections import Counter
from random import Random

from harness.case.changes import Move, SetLength
from harness.case.ids import family_of
from harness.case.point import Point
from harness.case.sizes import size_of
from harness.probes.neighbourhood import LARGEST_IN_PLACE, Neighbourhood
from harness.results.coverage import Site
from harness.results.records import PointResult

MOST_MOVES = 6
ATTEMPTS = 50
COSTLIEST = 4_000  # in the units of `Cost`, unless the declared point is nearly as costly
LARGEST = 1 << 17
HIGHER_SCORE = 1.1  # times the best so far


class Proposer:
    def __init__(self, around: Neighbourhood, declared: PointResult, rng: Random) -> None:
        self._around, self._rng = around, rng
        wanted = [move for move in around.moves if around.is_wanted(move.name)]
        self._untried = sorted(wanted, key=lambda move: (move.rank, rng.random()), reverse=True)
        self._by_family: dict[str, list[Move]] = {}
        for move in filter(around.is_combinable, around.moves):
            self._by_family.setdefault(family_of(move.name), []).append(move)
        self._reached: set[Site] = declared.coverage.reached if declared.coverage else set()
        self._best_score = _score(declared)
        self._promising: list[list[Move]] = []
        self._proposed: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()  # by move, since it last ran

    def propose(self) -> Point | None:
        """Returns a point that has not been tried; None if the case allows none."""
        around, rng = self._around, self._rng
        usual = max(2 * around.cost_of([]), 200)
        for _ in range(ATTEMPTS):
            is_listed = bool(self._untried) and (rng.random() < 0.3 or not self._by_family)
            moves = [self._untried.pop()] if is_listed else self._varied()
            cost = around.cost_of(moves)
            # A costly point is tried less often, and so is a move that keeps being refused.
            chance = (
                1
                if is_listed
                else usual / cost / 2 ** max((self._refusals[move.name] for move in moves), default=0)
            )
            if cost <= max(COSTLIEST, 2 * usual) and rng.random() < chance and (point := self._point(moves)):
                return point
        return None

    def hear(self, point: Point, result: PointResult) -> None:
        """Keeps a point to build on if it reached new code, or came nearer to its bound than any before."""
        moves = [move for move in point.probe.moves if move.factor] if point.probe else []
        if result.status == "skip":
            self._refusals.update(move.name for move in moves)
            return
        for move in moves:
            del self._refusals[move.name]
        reached, score = result.coverage.reached if result.coverage else set(), _score(result)
        if moves and (reached - self._reached or score > HIGHER_SCORE * self._best_score):
            self._promising.append(moves)
        self._reached |= reached
        self._best_score = max(self._best_score, score)

    def _point(self, moves: list[Move]) -> Point | None:
        point = self._around.point_of(moves) if moves else None
        if point is None or any(map(point.matches, point.case.exclude)):
            return None
        self._proposed[point.id] += 1
        if (repeats := self._proposed[point.id] - 1) == 0:
            return point
        return self._point([*moves, Move(name=f"draw:{repeats}")]) if self._around.is_wanted("draw") else None

    def _varied(self) -> list[Move]:
        """Returns a promising point's moves with one or two changed, or else a few new ones."""
        rng = self._rng
        if not self._by_family:
            return []
        builds_on = bool(self._promising) and rng.random() < 0.5
        # The later ones have been built on least.
        start = self._promising[int(len(self._promising) * math.sqrt(rng.random()))] if builds_on else []
        moves = {move.factor: move for move in start}
        for _ in range(rng.randint(1, 2) if builds_on else rng.randint(1, 4)):
            if moves and (len(moves) >= MOST_MOVES or (builds_on and rng.random() < 0.2)):
                del moves[rng.choice(list(moves))]
            move = self._any_move()
            moves[move.factor] = move
        return list(moves.values())

    def _any_move(self) -> Move:
        """Returns a listed move, or one like it with a number of its own."""
        rng, families = self._rng, list(self._by_family)
        [family] = rng.choices(
            families, [{"size": 6, "params": 3, "layout": 2}.get(each, 1) for each in families]
        )
        listed = rng.choice(self._by_family[family])
        other = self._with_another_number(listed) if rng.random() < 0.6 else None
        return other if other and self._around.is_combinable(other) else listed

    def _with_another_number(self, move: Move) -> Move | None:
        around, rng = self._around, self._rng
        for name, size in move.sizes.items():
            return around.size_move(
                name, self._size_near(size_of(size), min(around.scalings[name].largest, LARGEST))
            )
        for name, value in move.params.items():
            if span := around.span_of(name):
                number = rng.randint(*span) if isinstance(value, int) else float(f"{rng.uniform(*span):.3g}")
                return around.param_move(name, min(max(number, span[0]), span[1]))
        for change in move.changes:
            if isinstance(change, SetLength) and change.place != "all":
                pinned = change.replaced(length=self._size_near(change.length, LARGEST_IN_PLACE))
                return move.replaced(
                    name=f"lengths:{pinned.tensor}.{pinned.place}={pinned.length}", changes=(pinned,)
                )
        return None

    def _size_near(self, listed: int, largest: float) -> int:
        """Returns a neighbour of a multiple of the size's tile, or a size of any magnitude."""
        rng = self._rng
        if rng.random() < 0.5:
            tile = listed - listed % 2
            return max(tile * rng.choice((1, 1, 2, 3)) + rng.choice((-1, 0, 1)), 1)
        top = largest if rng.random() < 0.25 else LARGEST_IN_PLACE
        return round(math.exp(rng.uniform(0, math.log(max(top, 2)))))


def _score(result: PointResult) -> float:
    """Returns how near the point came to a limit: 1 is at it."""
    tiers = (tier for row in result.rows if row.status == "pass" for tier in row.tiers)
    return max((tier.measured / tier.limit for tier in tiers if tier.limit and tier.holds), default=0.0)
