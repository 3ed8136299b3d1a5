"""A point at other sizes, within what its case allows. No torch."""

from collections.abc import Mapping
from dataclasses import replace

from harness.case.formulas import Formulas
from harness.case.point import Point
from harness.case.sizes import nearest_allowed

Axis = tuple[str, int | None]  # a dimension, and the place in it if it splices in several axes
TINY = (1, 2, 3)


class Sizes:
    """Dimensions and params that the point's row computes from others are computed again."""

    def __init__(self, point: Point) -> None:
        self._formulas = Formulas(point)

    def axes(self, point: Point) -> list[Axis]:
        return [
            (name, place)
            for name, dim in point.dims.items()
            if not self._formulas.computes(name)
            for place in (range(len(dim)) if isinstance(dim, tuple) else [None])
        ]

    def below(self, point: Point, axis: Axis) -> list[int]:
        """Returns smaller sizes to try, ascending. Faults follow a remainder by some tile, most of all."""
        size = size_at(point, axis)
        tiles = [1 << power for power in range(2, size.bit_length())]
        wanted = {*TINY, *(tile + rest for tile in tiles for rest in (0, 1, size % tile))}
        wanted |= {size % tile for tile in tiles} - {0}
        allowed = {nearest_allowed(point, axis[0], candidate) for candidate in wanted}
        return sorted(candidate for candidate in allowed if candidate and candidate < size)

    def resized(self, point: Point, sizes: Mapping[Axis, int]) -> Point | None:
        dims = dict(point.dims)
        for (name, place), size in sizes.items():
            dim = dims[name]
            at = place or 0
            dims[name] = (*dim[:at], size, *dim[at + 1 :]) if isinstance(dim, tuple) else size
        return self.completed(replace(point, dims=dims))

    def completed(self, point: Point) -> Point | None:
        """Returns the point with its formulas computed again; None where the case has no such point."""
        whole = self._formulas.applied(point)
        if whole is None or any(map(whole.matches, point.case.exclude)):
            return None
        computed = filter(self._formulas.computes, whole.dims)
        return whole if all(_is_allowed(whole, name) for name in computed) else None


def _is_allowed(point: Point, name: str) -> bool:
    dim = point.dims[name]
    return isinstance(dim, tuple) or nearest_allowed(point, name, dim) == dim


def size_at(point: Point, axis: Axis) -> int:
    dim = point.dims[axis[0]]
    return dim[axis[1] or 0] if isinstance(dim, tuple) else dim
