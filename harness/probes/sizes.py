"""Moves that change a dimension: edges, tails, ratios, much larger sizes, and the kernel's own numbers."""

from collections.abc import Iterator

from harness.case.changes import Move
from harness.case.schema import DimLimits
from harness.case.sizes import size_of
from harness.probes.base_run import BaseRun
from harness.probes.neighbourhood import LARGEST_IN_PLACE

# Each size with its rank. Empty, tiny, either side of the usual tiles, and even but no multiple of a vector.
EDGES = {33: 0, 1: 0, 70: 0, 0: 1, 3: 1, 129: 1, 17: 2, 2: 2, 31: 2, 64: 2, 65: 2}
# Past the usual limits of a block, of a row kept in registers, and of a grid's y and z.
LARGE = {1025: 1, 4097: 1, 257: 2, 8192: 2, 65537: 2}
IN_OTHER_DTYPES = {33: 0, 1: 1, 70: 1, 4097: 1}
# Of a dimension to what it must be a multiple of. A power of two is what a kernel's author tried.
RATIOS = {3: 0, 1: 1, 6: 2, 2: 2, 7: 2}
MOST_CONSTANTS = 5  # of each kind
WEIGHT = 2


def size_moves(base: BaseRun) -> Iterator[Move]:
    for name in base.point.dims:
        usual = EDGES | LARGE if base.thorough else IN_OTHER_DTYPES
        wanted = [*usual.items(), *_near_constants(base), *_at_ratios(base, name)]
        combined = _combined_sizes(base, name)
        for size, rank in sorted(wanted, key=lambda each: each[1]):
            if move := base.around.size_move(name, size, rank=rank, weight=WEIGHT * (size in combined)):
                yield move
        # The reference is likely to refuse these, which the run then says.
        unrepaired = (base.around.size_move(name, size, repaired=False, rank=3) for size in usual)
        yield from (move.replaced(factor="") for move in unrepaired if move)


def _near_constants(base: BaseRun) -> Iterator[tuple[int, int]]:
    """Yields each of the kernel's sizes and its neighbours, with their ranks."""
    for size in list(base.constants.thresholds)[:MOST_CONSTANTS]:
        yield from [(size + 1, 0), (size, 1), (size - 1, 2)][: 3 if base.thorough else 1]
    tiles = sorted(base.constants.tiles, key=lambda size: size in EDGES or size + 1 in EDGES)
    for size in tiles[:MOST_CONSTANTS] if base.thorough else ():
        yield from [(size + 1, 1), (size, 2), (size - 1, 3), (2 * size + 1, 3)]


def _at_ratios(base: BaseRun, name: str) -> Iterator[tuple[int, int]]:
    step = base.around.limits.get(name, DimLimits()).multiple_of
    if step != 1 and base.thorough:
        yield from ((int(base.point.number(step)) * ratio, rank) for ratio, rank in RATIOS.items())


def _combined_sizes(base: BaseRun, name: str) -> list[int]:
    """Returns the sizes that meet other moves: 1, two tails near the declared size, and a large one."""
    declared = size_of(base.point.dims[name])
    tails = [size for size in (3, 17, 33, 70, 129) if size <= max(2 * declared + 6, 17)]
    past = [size + 1 for size in (*base.constants.thresholds, *base.constants.tiles)]
    return [1, *tails[-2:], next((size for size in past if size > LARGEST_IN_PLACE), 257)]
