"""Loads and stores of many programs at once, which can be taken back."""

import ctypes
import math
from typing import Any

import numpy as np
from triton.runtime.interpreter import TensorHandle

from harness.backends.observers import tell_steps
from harness.backends.triton.interpreter.addresses import untagged
from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.formats import numpy_type
from harness.backends.triton.interpreter.lockstep.claims import SEVERAL, Claims
from harness.backends.triton.interpreter.lockstep.elements import Elements, elements_at
from harness.backends.triton.interpreter.lockstep.signals import OneAtATime

_MOST_STEPS = 10_000  # of a pass, in which a program may be waiting for another
_LANES_IN_A_STEP = 1 << 15  # that take about as long as the Python around one access


class _Lanes:
    """The lanes of an access that its mask leaves on."""

    def __init__(self, mask: np.ndarray, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self.count = int(np.count_nonzero(mask)) * (self.size // mask.size)
        # Most masks leave a box, and a slice of that costs nothing.
        self.index: Any = (slice(None), *(_span(mask, axis) for axis in range(1, mask.ndim)))
        self.is_box = mask[self.index].all()
        if not self.is_box:
            self.index = np.broadcast_to(mask, shape)

    def of(self, values: np.ndarray) -> np.ndarray:
        return (values if values.shape == self.shape else np.broadcast_to(values, self.shape))[self.index]


def _span(mask: np.ndarray, axis: int) -> slice:
    on = np.flatnonzero(mask.any(tuple(other for other in range(mask.ndim) if other != axis)))
    return slice(on[0], on[-1] + 1) if on.size else slice(0)


class LockstepMemory(Builder):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._claims: dict[tuple[int, int, int], Claims] = {}  # by first address, end and item size
        self.overwritten: list[tuple[np.ndarray, Elements, np.ndarray]] = []  # memory, elements and values

    def start(self, programs: np.ndarray) -> None:
        """Begins a pass over the programs at these places in the grid, where x varies fastest."""
        self.programs, self.steps = programs, 0
        self._numbers = programs.astype(np.int32) + 1

    def take_back(self, kept: int = 0) -> None:
        """Undoes the launch's stores, but for the first `kept`."""
        while len(self.overwritten) > kept:
            memory, elements, values = self.overwritten.pop()
            elements.write(memory, values)

    def create_addptr(self, pointers: TensorHandle, offsets: TensorHandle) -> TensorHandle:
        itemsize = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        moved = np.multiply(offsets.data, itemsize, dtype=np.uint64, casting="unsafe")
        in_place = len(moved) >= len(pointers.data)
        return TensorHandle(np.add(pointers.data, moved, out=moved if in_place else None), pointers.dtype)

    def create_masked_load(
        self, pointers: TensorHandle, mask: Any, other: Any, *hints: Any, is_volatile: bool = False, **_: Any
    ) -> Any:
        if hints[-1] if hints else is_volatile:
            raise OneAtATime
        dtype, lanes = pointers.get_element_ty(), self._lanes(pointers, mask, other)
        if lanes.count:
            memory, elements = self._claimed("load", pointers, lanes)
            if lanes.count == lanes.size:
                return TensorHandle(elements.read(memory), dtype)
        result = np.empty(lanes.shape, self.numpy_type(dtype))
        result[...] = 0 if other is None else other.data
        if lanes.count:
            result[lanes.index] = elements.read(memory)
        return TensorHandle(result, dtype)

    def create_masked_store(self, pointers: TensorHandle, values: TensorHandle, mask: Any, *_: Any) -> None:
        if (lanes := self._lanes(pointers, mask, values)).count:
            memory, elements = self._claimed("store", pointers, lanes)
            self.overwritten.append((memory, elements.compact(), elements.read(memory)))
            elements.write(memory, lanes.of(values.data))

    def _lanes(self, pointers: TensorHandle, mask: TensorHandle, operand: TensorHandle | None) -> _Lanes:
        count = max(len(handle.data) for handle in (pointers, mask, operand) if handle is not None)
        lanes = _Lanes(mask.data, (count, *pointers.data.shape[1:]))
        self.masked_lanes += lanes.size - lanes.count
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise OneAtATime
        tell_steps(0, effort=1 + lanes.size / _LANES_IN_A_STEP)
        return lanes

    def _claimed(self, kind: str, pointers: TensorHandle, lanes: _Lanes) -> tuple[np.ndarray, Elements]:
        """Checks an access, and returns the legal part of its tensor, and the elements that it touches."""
        dtype, tagged = pointers.get_element_ty(), lanes.of(pointers.data)
        itemsize = numpy_type(dtype).itemsize
        if not (argument := self._addresses.argument_at(tagged.item(0))):
            raise OneAtATime
        size, elements = (argument.end - argument.first) // itemsize, elements_at(tagged, argument, itemsize)

        first = untagged(np.array([argument.first], np.uint64))
        claims = self._claims_on(kind, int(first[0]), size, itemsize)
        is_shared = lanes.shape[0] < len(self._numbers)
        numbers = with_rank(np.array([SEVERAL], np.int32) if is_shared else self._numbers, len(lanes.shape))
        (claims.load if kind == "load" else claims.store)(
            elements, numbers if lanes.is_box else lanes.of(numbers)
        )

        start = int(self._backing(kind, argument.tensor, dtype, first, lanes.shape[1:])[0])
        held = self.numpy_type(dtype)
        memory = memoryview((ctypes.c_char * (size * held.itemsize)).from_address(start))
        return np.frombuffer(memory, held), elements

    def _claims_on(self, kind: str, first: int, size: int, itemsize: int) -> Claims:
        key = first, end, _ = first, first + size * itemsize, itemsize
        for other, claims in self._claims.items():  # the same memory may have come in as another type
            if other != key and other[0] < end and first < other[1] and (kind == "store" or claims.is_stored):
                raise OneAtATime
        return self._claims.setdefault(key, Claims(size))


def with_rank(values: np.ndarray, rank: int) -> np.ndarray:
    return values.reshape(values.shape + (1,) * (rank - values.ndim))
