"""Keeps a point valid when a probe or shrinking changes its dimensions or params."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from harness.case.expand import combinations
from harness.case.point import Point
from harness.case.sizes import nearest_allowed, size_of, with_size


class Formulas:
    """Those of the row that a point comes from, and the limits that tie one dimension to another."""

    def __init__(self, point: Point) -> None:
        self._row = max(combinations(point.case), key=lambda found: _shared(found[1], point))[0]
        self._tied = [
            name
            for name, limits in point.case.dims.items()
            if name in point.dims and any(isinstance(value, str) for _, value in limits)
        ]

    def computes(self, name: str) -> bool:
        return bool(self._row.needs.get(name)) and len(self._row.choices[name]) == 1

    def applied(self, point: Point, keep: Collection[str] = ()) -> Point | None:
        """Returns the point with all that follows from others brought in step, except the names in `keep`.

        None where there is no such point, or one of its inputs cannot be drawn.
        """
        try:
            for _ in range(len(self._tied) + 1):
                point = self._recomputed(point, keep)
                if not (broken := [name for name in self._tied if not _is_allowed(point, name)]):
                    return None if any(map(point.impossibility, point.present_inputs)) else point
                movable = [name for name in broken if name not in keep and not self.computes(name)]
                moved = {name: with_size(point, name, size_of(point.dims[name])) for name in movable}
                point = replace(point, dims={**point.dims, **moved})
        except ValueError:
            pass
        return None

    def _recomputed(self, point: Point, keep: Collection[str]) -> Point:
        names = point.names
        for name in self._row.derived():
            if self.computes(name) and name not in keep:
                [names[name]] = self._row.computed(name, names).values()
        dims, params = ({name: names[name] for name in table} for table in (point.dims, point.params))
        return replace(point, dims=dims, params=params)


def _is_allowed(point: Point, name: str) -> bool:
    size = size_of(point.dims[name])
    return nearest_allowed(point, name, size) == size


def _shared(scalars: Mapping[str, object], point: Point) -> int:
    """Counts the values that a row shares with the point. A derived point is nearest to its parent's row."""
    return sum(scalars.get(name) == value for name, value in point.names.items())
