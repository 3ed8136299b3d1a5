"""Which memory a launch may touch.

A pointer carries the number of the argument that it came from in its top bits, which no address uses. The
tag survives offsets, reshapes and `tl.where`, so an access is held to the tensor that it was meant for.
A pointer made from an integer has no tag.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.backends.storage import legal_extent
from harness.backends.triton.interpreter.rewrite import current_line, current_place
from harness.errors import OutOfBounds

_TAG_SHIFT = 52
_ADDRESS_BITS = np.uint64(2**_TAG_SHIFT - 1)


def untagged(pointers: np.ndarray) -> np.ndarray:
    return pointers & _ADDRESS_BITS


@dataclass(frozen=True)
class _Argument:
    name: str
    tensor: torch.Tensor
    first: int  # tagged, as is `end`
    end: int


class AddressSpace:
    def __init__(self) -> None:
        self._arguments: dict[int, _Argument] = {}
        self._mapped = np.empty(0, np.uint64)

    def admit(self, name: str, tensor: torch.Tensor) -> int:
        """The tagged pointer for an argument."""
        tag = len(self._arguments) + 1
        first, end = (address + (tag << _TAG_SHIFT) for address in legal_extent(tensor))
        self._arguments[tag] = _Argument(name, tensor, first, end)
        return tensor.data_ptr() + (tag << _TAG_SHIFT)

    def check(self, access: str, pointers: np.ndarray, itemsize: int, program: tuple[int, ...]) -> None:
        if not pointers.size:
            return
        lowest, highest = int(pointers.min()), int(pointers.max())
        argument = self._arguments.get(lowest >> _TAG_SHIFT)
        if argument and argument.first <= lowest and highest + itemsize <= argument.end:
            return
        # To the nearest tag, since a large negative offset borrows from it.
        tags = (pointers + np.uint64(2 ** (_TAG_SHIFT - 1))) >> np.uint64(_TAG_SHIFT)
        for tag in np.unique(tags).tolist():
            lanes = pointers[tags == tag]
            if tag in self._arguments:
                fault = _outside(self._arguments[tag], lanes, itemsize)
            else:
                fault = self._stray(lanes, itemsize)
            if fault:
                message = f"out-of-bounds {access} {fault}, in program {program}, at {current_place()}"
                raise OutOfBounds(message, current_line())

    def owners(self, pointers: np.ndarray) -> list[tuple[torch.Tensor | None, Any]]:
        """Returns each tensor that checked pointers came from, with an index of its lanes."""
        tags = pointers >> np.uint64(_TAG_SHIFT)
        is_one = tags.size and tags.min() == tags.max()
        found = [(int(tags[0]), ...)] if is_one else [(tag, tags == tag) for tag in np.unique(tags).tolist()]
        return [
            (self._arguments[tag].tensor if tag in self._arguments else None, lanes) for tag, lanes in found
        ]

    def _stray(self, addresses: np.ndarray, itemsize: int) -> str | None:
        """Describes an untagged address that is surely wrong. One from a table may be in any tensor."""
        for tag, argument in self._arguments.items():
            storage = argument.tensor.untyped_storage()
            inside = (addresses >= storage.data_ptr()) & (addresses < storage.data_ptr() + storage.nbytes())
            if fault := _outside(argument, addresses[inside] + np.uint64(tag << _TAG_SHIFT), itemsize):
                return fault
        if self._unmapped(addresses, itemsize).size:
            self._mapped = _writable_ranges()
        unmapped = self._unmapped(addresses, itemsize)
        return f"at address {int(unmapped[0]):#x}, which is in no tensor" if unmapped.size else None

    def _unmapped(self, addresses: np.ndarray, itemsize: int) -> np.ndarray:
        ends = np.concatenate([addresses, addresses + np.uint64(itemsize - 1)])
        return ends[np.searchsorted(self._mapped, ends, side="right") % 2 == 0]


def _outside(argument: _Argument, pointers: np.ndarray, itemsize: int) -> str | None:
    count = np.count_nonzero((pointers < argument.first) | (pointers > argument.end - itemsize))
    if not count:
        return None
    before, past = argument.first - int(pointers.min()), int(pointers.max()) + itemsize - argument.end
    elements = -(-max(before, past) // itemsize)
    return (
        f"up to {elements:,} element{'s' * (elements != 1)} "
        f"{'before the start' if before > past else 'past the end'} of `{argument.name}` "
        f"(shape {list(argument.tensor.shape)}; {count} of {pointers.size} lanes)"
    )


def _writable_ranges() -> np.ndarray:
    """The start and the end of each of the process's writable mappings, in order."""
    rows = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
    ranges = (span.split("-") for span, permissions, *_ in rows if permissions.startswith("rw"))
    return np.array([int(bound, 16) for bounds in ranges for bound in bounds], np.uint64)
