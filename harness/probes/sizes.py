"""Probes that change a dimension: edges, tails, and much larger sizes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from harness.case.changes import EditValues
from harness.case.expression import ExpressionError
from harness.case.ids import label
from harness.case.point import Point
from harness.case.schema import Dim
from harness.case.sizes import size_of, with_size
from harness.probes.base_run import BaseRun
from harness.probes.values import unbounded_inputs

# Empty, tiny, either side of the usual tiles, and even but no multiple of a vector or a tile.
EDGES = (0, 1, 2, 3, 17, 31, 33, 64, 65, 70, 129)
EDGES_IN_OTHER_DTYPES = (1, 33, 70)
# Past the usual limits of a block, of a row kept in registers, and of a grid's y and z.
LARGE = (257, 1025, 4097, 8192, 65537)
LARGE_IN_OTHER_DTYPES = (4097,)
ODD_SIZES_AND_SHIFTS = (
    # Lanes past the end read as zero, which a mean or a variance notices only around another value.
    (33, 10),
    # A one-pass variance of bfloat16 values can be exact at a power of two. A shorter row would often round
    # to one value throughout, and its noise would drown the others' errors.
    (129, 1000),
)
SHRUNK = 3
MODEST_ELEMENTS = 1 << 16
MOST_ELEMENTS = {False: 1 << 19, True: 1 << 26}  # in the reference's largest tensor, by `on_gpu`


def size_probes(base: BaseRun) -> Iterator[Point]:
    point = base.point
    for name in point.dims:
        for size in EDGES if base.thorough else EDGES_IN_OTHER_DTYPES:
            yield from _at(base, name, size, point.dims)
        if base.thorough and (inputs := unbounded_inputs(base)):
            for size, shift in ODD_SIZES_AND_SHIFTS:
                yield from _at(
                    base, name, size, point.dims, EditValues(tensor=inputs[0], edit="shift", amount=shift)
                )
        small = {
            other: with_size(point, other, min(size_of(size), SHRUNK)) for other, size in point.dims.items()
        }
        if base.peak_at({**small, name: with_size(point, name, 64)}, name) is None:
            small = modest_dims(point)
        for size in LARGE if base.thorough else LARGE_IN_OTHER_DTYPES:
            if size <= largest_affordable(base, name, small):
                yield from _at(base, name, size, small)


def modest_dims(point: Point) -> dict[str, Dim]:
    """The point's own, halved while its inputs are too large for the reference to be tried on a CPU."""
    dims = dict(point.dims)
    while input_elements(replace(point, dims=dims)) > MODEST_ELEMENTS:
        halved = {name: with_size(point, name, size_of(size) // 2) for name, size in dims.items()}
        reducible = [name for name in dims if 0 < size_of(halved[name]) < size_of(dims[name])]
        if not reducible:
            break
        largest = max(reducible, key=lambda name: size_of(dims[name]))
        dims[largest] = halved[largest]
    return dims


def input_elements(point: Point) -> int:
    try:
        return sum(math.prod(point.sizes(spec.shape)) for spec in point.case.inputs.values())
    except ExpressionError:  # a shape such as `hidden / 2` no longer divides
        return 0


def largest_affordable(base: BaseRun, name: str, others: Mapping[str, Dim]) -> float:
    """Extrapolated from two small sizes, since attention's cost grows with the square of its length."""
    point = base.point
    sizes = [with_size(point, name, size) for size in (64, 128)]
    low, high = (base.peak_at({**others, name: size}, name) for size in sizes)
    if not low or not high or high <= low:
        return math.inf
    power = max(1, round(math.log(high / low, size_of(sizes[1]) / size_of(sizes[0]))))
    return size_of(sizes[1]) * (MOST_ELEMENTS[base.on_gpu] / high) ** (1 / power)


def _at(
    base: BaseRun, name: str, wanted: int, others: Mapping[str, Dim], *shifts: EditValues
) -> Iterator[Point]:
    size = with_size(base.point, name, wanted)
    if size != base.point.dims[name]:
        pairs = "".join(f"+values:{shift.tensor}+{shift.amount}" for shift in shifts)
        yield from base.derive_at(f"size:{name}={label(size)}{pairs}", {**others, name: size}, name, *shifts)
