"""Which of a case's points an audit runs. No torch."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from harness.case.point import Point
from harness.workers.footprint import input_elements

QUICK_ELEMENTS = 1 << 18
SEEDS = 3


def representatives(points: Iterable[Point]) -> list[Point]:
    """One for each dtype and set of tiers: the largest that is quick, as a fraction allows most there."""

    def group(point: Point) -> object:
        return point.dtype, [
            point.matches({key: listed for key, listed in tier.when.items() if key != "tensor"})
            for tier in point.case.tolerances
        ]

    return _best_of_each(points, group)


def measured_points(points: Iterable[Point]) -> list[Point]:
    """Every dtype, shape and set of params, over several seeds. Layouts seldom change how sums round."""
    distinct = _best_of_each(points, lambda point: (point.names, sorted(point.absent)))
    return [
        replace(point, seed=point.seed + offset)
        for point in distinct
        for offset in range(max(SEEDS, point.case.seeds))
    ]


def _best_of_each(points: Iterable[Point], group: Callable[[Point], object]) -> list[Point]:
    best: dict[str, Point] = {}
    for point in points:
        key = repr(group(point))
        best[key] = min(best.get(key, point), point, key=_rank)
    return list(best.values())


def _rank(point: Point) -> tuple[int, ...]:
    elements = input_elements(point)
    missing = len(point.absent) + sum(not needed for needed in point.requires_grad.values())
    is_slow = elements > QUICK_ELEMENTS
    return not elements, missing, is_slow, elements if is_slow else -elements, len(point.layouts)
