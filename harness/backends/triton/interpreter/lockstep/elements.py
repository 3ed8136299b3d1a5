"""The elements of a tensor that an access touches, one for each lane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from harness.backends.triton.interpreter.addresses import Argument
from harness.backends.triton.interpreter.lockstep.signals import OneAtATime

_FEWEST_LANES, _FEWEST_IN_A_TILE = 1 << 12, 32  # for which looking for tiles pays
_LONGEST_REACH = 1 << 48  # in bytes, so that no tile wraps around the address space


@dataclass(frozen=True)
class Scattered:
    """Any elements, by their indices."""

    indices: np.ndarray

    @property
    def size(self) -> int:
        return self.indices.size

    def read(self, memory: np.ndarray) -> np.ndarray:
        return memory.take(self.indices)

    def write(self, memory: np.ndarray, values: np.ndarray) -> None:
        # Flat, so that the last of a program's lanes at one address wins.
        memory[self.indices.ravel()] = np.broadcast_to(values, self.indices.shape).ravel()

    def compact(self) -> "Scattered":
        return Scattered(self.indices.astype(np.int32))


@dataclass(frozen=True)
class Tiles:
    """A tile for each program, all with the same strides. They are copied whole, and not lane by lane."""

    starts: np.ndarray
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; no two lanes of a tile meet

    @property
    def size(self) -> int:
        return len(self.starts) * math.prod(self.shape)

    @property
    def indices(self) -> np.ndarray:
        return np.add.outer(self.starts, _offsets(self.shape, self.strides))

    @property
    def reach(self) -> int:
        """From a tile's first element to its last."""
        return sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def read(self, memory: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._from_every_start(memory)[self.starts])

    def write(self, memory: np.ndarray, values: np.ndarray) -> None:
        self._from_every_start(memory)[self.starts] = values

    def compact(self) -> "Tiles":
        return self

    def _from_every_start(self, memory: np.ndarray) -> np.ndarray:
        strides = [stride * memory.itemsize for stride in (1, *self.strides)]
        return np.ndarray((len(memory) - self.reach, *self.shape), memory.dtype, memory, 0, strides)


Elements = Scattered | Tiles


def elements_at(pointers: np.ndarray, argument: Argument, itemsize: int) -> Elements:
    """Returns elements of an argument's legal part, which must hold every pointer, aligned."""
    if not (strides := _tile_strides(pointers, itemsize)):
        return Scattered(_indices(pointers, argument, itemsize))
    # With strides that are whole and positive, a tile's other lanes lie between its first and its last.
    firsts, _ = _indices(np.stack([_corner(pointers, 0), _corner(pointers, -1)]), argument, itemsize)
    return Tiles(firsts, pointers.shape[1:], strides)


def _indices(pointers: np.ndarray, argument: Argument, itemsize: int) -> np.ndarray:
    offsets = pointers - np.uint64(argument.first)  # one before the start wraps around to a huge one
    is_outside = int(offsets.max()) + itemsize > argument.end - argument.first
    if is_outside or (int(np.bitwise_or.reduce(offsets, None)) | argument.first) % itemsize:
        raise OneAtATime
    return np.right_shift(offsets, np.uint64(itemsize.bit_length() - 1), out=offsets).view(np.int64)


def _tile_strides(pointers: np.ndarray, itemsize: int) -> tuple[int, ...] | None:
    """Returns the strides that lead from each program's first pointer to all its others, if any do."""
    first, shape = pointers[0], pointers.shape[1:]
    if pointers.size < _FEWEST_LANES or first.size < _FEWEST_IN_A_TILE:
        return None
    steps = [
        first.item(math.prod(shape[axis + 1 :])) - first.item(0) if size > 1 else 0
        for axis, size in enumerate(shape)
    ]
    reach = 0
    for step, size in sorted(zip(steps, shape, strict=True)):
        if size > 1 and (step <= reach or step % itemsize):
            return None
        reach += (size - 1) * step
    if first.item(-1) - first.item(0) != reach or reach >= _LONGEST_REACH:
        return None
    expected = np.add.outer(_corner(pointers, 0), _offsets(shape, steps).view(np.uint64))
    return tuple(step // itemsize for step in steps) if (pointers == expected).all() else None


def _corner(pointers: np.ndarray, index: int) -> np.ndarray:
    return pointers[(slice(None),) + (index,) * (pointers.ndim - 1)]


def _offsets(shape: Sequence[int], strides: Sequence[int]) -> np.ndarray:
    return reduce(
        np.add.outer, [np.arange(size) * stride for size, stride in zip(shape, strides, strict=True)]
    )
