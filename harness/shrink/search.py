"""Reruns a failing point at smaller sizes and with plainer inputs, keeping what still fails. No torch."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from harness.case.point import Point
from harness.case.sizes import nearest_allowed
from harness.results.records import PointResult, Row
from harness.shrink import simplifications as plainer
from harness.shrink.confirm import first_failure, same_failure
from harness.shrink.sizes import TINY, Axis, Sizes, size_at


@dataclass(frozen=True)
class Budget:
    runs: int = 300
    seconds: float = 180.0


class Search:
    """`point`, `result` and `row` are always those of the best failure so far."""

    def __init__(
        self, point: Point, result: PointResult, run: Callable[[Point], PointResult | None], budget: Budget
    ) -> None:
        self.point, self.result = point, result
        self.first = self.row = first_failure(result)
        self.runs = 0
        self.cut_short = False
        self._run, self._budget = run, budget
        self._deadline = time.monotonic() + budget.seconds
        self._sizes = Sizes(point)
        self._tried = {repr(point)}

    def shrink(self) -> None:
        """Shrinks sizes first, to make later runs cheap, and values last, as plain ones can hide a fault."""
        simpler = (partial(self._simplify, each) for each in (*plainer.REMOVALS, *plainer.REPLACEMENTS))
        self._until_settled(self._try_tiny_sizes, *simpler, self._descend)
        self._simplify(plainer.with_plainer_inputs)
        self._simplify(partial(plainer.with_plainer_upstream, plainer.output_names(self.result)))
        self._until_settled(self._try_tiny_sizes)

    def _until_settled(self, *steps: Callable[[], None]) -> None:
        before = None
        while self.point is not before:
            before = self.point
            for step in steps:
                step()

    def _simplify(self, simplification: plainer.Simplification) -> None:
        while any(self._keeps(self._sizes.completed(point)) for point in simplification(self.point)):
            pass

    def _try_tiny_sizes(self) -> None:
        axes = self._sizes.axes(self.point)
        # Together first: it is the commonest answer, and sizes that must stay equal move no other way.
        for group in (axes, *([axis] for axis in axes)):
            any(self._keeps_sizes(dict.fromkeys(group, size)) for size in TINY)

    def _descend(self) -> None:
        axes = self._sizes.axes(self.point)
        for axis in axes:
            self._lower([axis])
            twins = [other for other in axes if size_at(self.point, other) == size_at(self.point, axis)]
            self._lower(twins)

    def _lower(self, axes: list[Axis]) -> None:
        """Lowers these axes: to likely sizes first, as failing is not monotonic, and then by bisection."""
        passing = 0
        for size in self._sizes.below(self.point, axes[0]):
            if self._keeps_sizes(dict.fromkeys(axes, size)):
                break
            passing = size
        while (failing := size_at(self.point, axes[0])) - passing > 1:
            middle = (passing + failing) // 2
            if not self._keeps_sizes(dict.fromkeys(axes, middle)):
                passing = middle

    def _keeps_sizes(self, wanted: Mapping[Axis, int]) -> bool:
        allowed = {axis: nearest_allowed(self.point, axis[0], size) for axis, size in wanted.items()}
        smaller = {axis: size for axis, size in allowed.items() if size and size < size_at(self.point, axis)}
        return bool(smaller) and self._keeps(self._sizes.resized(self.point, smaller))

    def _keeps(self, candidate: Point | None) -> bool:
        if candidate is None or repr(candidate) in self._tried:
            return False
        if self.runs >= self._budget.runs or time.monotonic() > self._deadline:
            self.cut_short = True
            return False
        self._tried.add(repr(candidate))
        self.runs += 1
        result = self._run(candidate)
        row = same_failure(self.first, result)
        # A tier's `when` may have stopped matching, and then another rule is what failed.
        if not (result and row) or _rule(row) != _rule(self.row):
            return False
        self.point, self.result, self.row = candidate, result, row
        return True


def _rule(row: Row) -> list[str]:
    return [tier.kind for tier in row.tiers]
