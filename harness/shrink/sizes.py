"""A point at other sizes, within what its case allows. No torch."""

from collections.abc import Mapping
from dataclasses import replace

from harness.case.expand import Row, combinations
from harness.case.point import Point
from harness.case.schema import Dim, DimLimits
from harness.probes.sizes import nearest_allowed

Axis = tuple[str, int | None]  # a dimension, and the place in it if it splices in several axes
TINY = (1, 2, 3)


class Sizes:
    """Dimensions and params that the point's row computes from others are computed again."""

    def __init__(self, point: Point) -> None:
        self._row = max(combinations(point.case), key=lambda found: _shared(found[1], point))[0]
        self._limits = point.case.dims

    def axes(self, point: Point) -> list[Axis]:
        return [
            (name, place)
            for name, dim in point.dims.items()
            if not _is_computed(self._row, name)
            for place in (range(len(dim)) if isinstance(dim, tuple) else [None])
        ]

    def allowed(self, axis: Axis, wanted: int) -> int | None:
        return nearest_allowed(wanted, self._limits.get(axis[0], DimLimits()))

    def below(self, axis: Axis, size: int) -> list[int]:
        """Ascending. Faults follow a size's remainder by some tile, more than the size itself."""
        tiles = [1 << power for power in range(2, size.bit_length())]
        wanted = {*TINY, *(tile + rest for tile in tiles for rest in (0, 1, size % tile))}
        wanted |= {size % tile for tile in tiles} - {0}
        allowed = {self.allowed(axis, candidate) for candidate in wanted}
        return sorted(candidate for candidate in allowed if candidate and candidate < size)

    def resized(self, point: Point, sizes: Mapping[Axis, int]) -> Point | None:
        dims = dict(point.dims)
        for (name, place), size in sizes.items():
            dim = dims[name]
            at = place or 0
            dims[name] = (*dim[:at], size, *dim[at + 1 :]) if isinstance(dim, tuple) else size
        return self.completed(replace(point, dims=dims))

    def completed(self, point: Point) -> Point | None:
        """None where the case has no such point."""
        names = point.names
        try:
            for name in self._row.derived():
                if _is_computed(self._row, name):
                    [names[name]] = self._row.computed(name, names).values()
                    if name in point.dims and not self._is_allowed(name, names[name]):
                        return None
            point = replace(
                point,
                dims={name: names[name] for name in point.dims},
                params={name: names[name] for name in point.params},
            )
            for spec in point.case.inputs.values():
                point.sizes(spec.shape)
        except ValueError:
            return None
        return None if any(map(point.matches, point.case.exclude)) else point

    def _is_allowed(self, name: str, dim: Dim) -> bool:
        return isinstance(dim, tuple) or self.allowed((name, None), dim) == dim


def size_at(point: Point, axis: Axis) -> int:
    dim = point.dims[axis[0]]
    return dim[axis[1] or 0] if isinstance(dim, tuple) else dim


def _is_computed(row: Row, name: str) -> bool:
    return bool(row.needs.get(name)) and len(row.choices[name]) == 1


def _shared(scalars: Mapping[str, object], point: Point) -> int:
    """A derived point is in no row, and is nearest to its parent's."""
    return sum(scalars.get(name) == value for name, value in point.names.items())
