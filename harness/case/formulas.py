"""Keeps what a case computes from its dimensions in step, when a probe or shrinking changes them."""

from collections.abc import Mapping
from dataclasses import replace

from harness.case.expand import combinations
from harness.case.point import Point


class Formulas:
    """Those of the row that a point comes from."""

    def __init__(self, point: Point) -> None:
        self._row = max(combinations(point.case), key=lambda found: _shared(found[1], point))[0]

    def computes(self, name: str) -> bool:
        return bool(self._row.needs.get(name)) and len(self._row.choices[name]) == 1

    def applied(self, point: Point, keep: str = "") -> Point | None:
        """Recomputes the formulas, except `keep`; None where one, or an input's shape, has no value."""
        names = point.names
        try:
            for name in self._row.derived():
                if self.computes(name) and name != keep:
                    [names[name]] = self._row.computed(name, names).values()
            dims, params = ({name: names[name] for name in table} for table in (point.dims, point.params))
            point = replace(point, dims=dims, params=params)
            for spec in point.case.inputs.values():
                point.sizes(spec.shape)
        except ValueError:
            return None
        return point


def _shared(scalars: Mapping[str, object], point: Point) -> int:
    """Counts the values that a row shares with the point. A derived point is nearest to its parent's row."""
    return sum(scalars.get(name) == value for name, value in point.names.items())
