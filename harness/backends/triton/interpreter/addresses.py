"""Which memory a launch may touch.

A pointer carries the number of the argument that it came from in its top bits, which no address uses. The
tag survives offsets, reshapes and `tl.where`, so an access is held to the tensor that it was meant for.
A pointer made from an integer, as in a pointer table, takes the tag of the tensor that it lies in.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.backends.storage import legal_extent
from harness.backends.triton.interpreter.live_tensors import live_tensors
from harness.backends.triton.interpreter.rewrite import current_line, current_place
from harness.errors import KernelFault, OutOfBounds, Unsupported

_TAG_SHIFT = 52
_MOST_TAGS = 4000
_ADDRESS_BITS = np.uint64(2**_TAG_SHIFT - 1)


def untagged(pointers: np.ndarray) -> np.ndarray:
    return pointers & _ADDRESS_BITS


@dataclass(frozen=True)
class Argument:
    described: str
    tensor: torch.Tensor
    first: int  # tagged, as is `end`
    end: int


class AddressSpace:
    def __init__(self) -> None:
        self._arguments: dict[int, Argument] = {}
        self._tags: dict[int, int] = {}  # by the tensor's identity
        self._known: list[tuple[int, int, torch.Tensor]] = []
        self._unsearched = live_tensors()

    def admit(self, name: str, tensor: torch.Tensor) -> int:
        """The tagged pointer for an argument."""
        self._known.append(_with_bounds(tensor))
        return tensor.data_ptr() + (self._tag(f"`{name}`", tensor) << _TAG_SHIFT)

    def tagged(self, addresses: np.ndarray) -> np.ndarray:
        """Returns pointers that are held to the tensors that they lie in. One in none gets no tag."""
        pointers, lowest, highest = addresses.copy(), int(addresses.min()), int(addresses.max())
        # A null pointer is in no tensor, and must not keep the search going.
        for first, end, tensor in self._holders() if highest else ():
            if first <= highest and lowest < end and (lanes := (pointers >= first) & (pointers < end)).any():
                tag = self._tags.get(id(tensor)) or self._tag(
                    "the tensor that its pointer was made for", tensor
                )
                pointers[lanes] += np.uint64(tag << _TAG_SHIFT)
                if ((pointers != addresses) | (addresses == 0)).all():
                    break
        return pointers

    def check(self, access: str, pointers: np.ndarray, itemsize: int, program: tuple[int, ...]) -> None:
        if not pointers.size:
            return
        if fault := self._stray(pointers, itemsize):
            message = f"out-of-bounds {access} {fault}, in program {program}, at {current_place()}"
            raise OutOfBounds(message, current_line())
        if int(np.bitwise_or.reduce(pointers)) % itemsize:
            what = f"misaligned {access} of {itemsize} bytes, at an address that is no multiple of {itemsize}"
            raise KernelFault(f"{what}, in program {program}, at {current_place()}", current_line())

    def argument_at(self, pointer: int) -> Argument | None:
        return self._arguments.get(pointer >> _TAG_SHIFT)

    def owners(self, pointers: np.ndarray) -> list[tuple[torch.Tensor | None, Any]]:
        """Returns each tensor that checked pointers came from, with an index of its lanes."""
        tags = pointers >> np.uint64(_TAG_SHIFT)
        is_one = tags.size and tags.min() == tags.max()
        found = [(int(tags[0]), ...)] if is_one else [(tag, tags == tag) for tag in np.unique(tags).tolist()]
        return [
            (self._arguments[tag].tensor if tag in self._arguments else None, lanes) for tag, lanes in found
        ]

    def _stray(self, pointers: np.ndarray, itemsize: int) -> str | None:
        """Describes where pointers lead, if any is outside its tensor."""
        lowest, highest = int(pointers.min()), int(pointers.max())
        argument = self.argument_at(lowest)
        if argument and argument.first <= lowest and highest + itemsize <= argument.end:
            return None
        # To the nearest tag, since a large negative offset borrows from it.
        tags = (pointers + np.uint64(2 ** (_TAG_SHIFT - 1))) >> np.uint64(_TAG_SHIFT)
        faults = (self._stray_under(tag, pointers[tags == tag], itemsize) for tag in np.unique(tags).tolist())
        return next(filter(None, faults), None)

    def _stray_under(self, tag: int, pointers: np.ndarray, itemsize: int) -> str | None:
        if tag in self._arguments:
            return _outside(self._arguments[tag], pointers, itemsize)
        found = self.tagged(pointers)
        lost = pointers[found == pointers]
        return (
            f"at address {int(lost[0]):#x}, which is in no tensor"
            if lost.size
            else self._stray(found, itemsize)
        )

    def _holders(self) -> Iterator[tuple[int, int, torch.Tensor]]:
        """Yields each storage's bounds with a tensor of it, and searches no further than it is asked to."""
        yield from self._known
        for tensor in self._unsearched:
            self._known.append(holder := _with_bounds(tensor))
            yield holder

    def _tag(self, described: str, tensor: torch.Tensor) -> int:
        if (tag := len(self._arguments) + 1) > _MOST_TAGS:
            raise Unsupported(f"the interpreter cannot follow pointers into over {_MOST_TAGS:,} tensors")
        first, end = (address + (tag << _TAG_SHIFT) for address in legal_extent(tensor))
        self._arguments[tag] = Argument(described, tensor, first, end)
        self._tags.setdefault(id(tensor), tag)
        return tag


def _with_bounds(tensor: torch.Tensor) -> tuple[int, int, torch.Tensor]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes(), tensor


def _outside(argument: Argument, pointers: np.ndarray, itemsize: int) -> str | None:
    count = np.count_nonzero((pointers < argument.first) | (pointers > argument.end - itemsize))
    if not count:
        return None
    before, past = argument.first - int(pointers.min()), int(pointers.max()) + itemsize - argument.end
    elements = -(-max(before, past) // itemsize)
    return (
        f"up to {elements:,} element{'s' * (elements != 1)} "
        f"{'before the start' if before > past else 'past the end'} of {argument.described} "
        f"(shape {list(argument.tensor.shape)}; {count} of {pointers.size} lanes)"
    )
