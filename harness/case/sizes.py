"""The sizes that a case's `dims` allow."""

import math

from harness.case.expression import ExpressionError
from harness.case.point import Point
from harness.case.schema import Dim, DimLimits


def size_of(dim: Dim) -> int:
    """Returns a dimension's size. Of one that splices in several axes, the last is the one that varies."""
    return (dim[-1] if dim else 1) if isinstance(dim, tuple) else dim


def with_size(point: Point, name: str, wanted: int) -> Dim:
    """Returns the dimension at the nearest size that the case's `dims` allow."""
    dim, size = point.dims[name], nearest_allowed(point, name, wanted)
    if size is None or dim == ():
        return dim
    return (*dim[:-1], size) if isinstance(dim, tuple) else size


def nearest_allowed(point: Point, name: str, wanted: int) -> int | None:
    """Returns the first allowed size from `wanted` up, or else the largest; None if there is none."""
    limits = point.case.dims.get(name, DimLimits())
    try:
        least, step = math.ceil(point.number(limits.min)), int(point.number(limits.multiple_of))
        size = max(wanted, least)
        top = size * 2 + step if limits.max is None else math.floor(point.number(limits.max))
    except ExpressionError:
        return None
    if step < 1:
        return 0 if least <= 0 else None
    if limits.power_of_two:
        above, below = 1 << (max(size, step) - 1).bit_length(), 1 << max(top.bit_length() - 1, 0)
    else:
        above, below = -(-size // step) * step, top // step * step
    size = min(above, below)
    return size if max(least, 0) <= size <= top and size % step == 0 else None
