"""Finds races between a launch's programs, and tells the observers both lines.

Nothing is spoilt here. Whether a race matters shows when the launch is run again on another `Schedule`.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from harness.backends.observers import Schedule, current_schedule, tell_race
from harness.backends.triton.interpreter.addresses import AddressSpace, untagged
from harness.backends.triton.interpreter.lockstep.claims import MOST_ELEMENTS
from harness.backends.triton.interpreter.ordering import Ordering, Program
from harness.backends.triton.interpreter.rewrite import current_line
from harness.errors import SourceLine, Unsupported

_MOST_POLLS = 1000  # of one address by one program


class _History:
    """For each element of a storage, the events that last stored it and that first loaded it since."""

    def __init__(self, storage: torch.UntypedStorage, itemsize: int) -> None:
        self._start, self._shift = storage.data_ptr(), itemsize.bit_length() - 1
        elements = storage.nbytes() // itemsize
        self.stores, self.loads = np.zeros(elements, np.int32), np.zeros(elements, np.int32)
        self.replaced = np.empty(elements, f"u{itemsize}")  # the bits that the store wrote over
        self.was_stored = False

    def elements_at(self, pointers: np.ndarray) -> np.ndarray:
        return (untagged(pointers).view(np.int64) - self._start) >> self._shift


class RaceFinder:
    """Hears of each access after its check. `pointers` are the active lanes', with their tags."""

    def __init__(self, addresses: AddressSpace) -> None:
        self._addresses, self._schedule = addresses, current_schedule()
        self._ordering = Ordering()
        self._histories: dict[tuple[int, int], _History] = {}
        self._polls: Counter[int] = Counter()
        self._told: set[frozenset[SourceLine | None]] = set()

    def start(self, program: Program) -> None:
        self._ordering.start(program)
        self._polls.clear()

    def load(self, pointers: np.ndarray, values: np.ndarray, is_integer: bool) -> None:
        """Under `Schedule.AT_ONCE`, it puts back in `values` what a racing store wrote over."""
        if is_integer:
            self._count_poll(pointers)
        event = self._ordering.add(current_line())
        for history, elements, lanes in self._places(pointers, values.itemsize):
            first = history.loads[elements]
            history.loads[elements] = np.where(first, first, event)
            if not history.was_stored:
                continue
            stores = history.stores[elements]
            if (racing := self._ordering.unordered(stores)) is not None:
                bits, replaced = _bits(values), history.replaced[elements]
                self._tell(event, "loads what {} stores", stores[racing & (bits[lanes] != replaced)])
                if self._schedule is Schedule.AT_ONCE:
                    bits[lanes] = np.where(racing, replaced, bits[lanes])

    def store(self, pointers: np.ndarray, found: np.ndarray, values: np.ndarray) -> None:
        event = self._ordering.add(current_line())
        for history, elements, lanes in self._places(pointers, values.itemsize):
            replaced, stores, loads = _bits(found)[lanes], history.stores[elements], history.loads[elements]
            differs = replaced != _bits(values)[lanes]
            if (racing := self._ordering.unordered(stores)) is not None:
                self._tell(event, "stores another value where {} stores", stores[racing & differs])
                # A third program may come before both of two equal stores.
                replaced = np.where(racing & ~differs, history.replaced[elements], replaced)
            if (racing := self._ordering.unordered(loads)) is not None:
                self._tell(event, "overwrites what {} loads", loads[racing & differs])
            history.stores[elements], history.replaced[elements] = event, replaced
            history.loads[elements] = np.where(differs, 0, loads)
            history.was_stored = True

    def accumulate(self, pointers: np.ndarray, itemsize: int) -> None:
        """Hears of an atomic that combines its operand with what is there, as an addition does."""
        for history, elements, _ in self._places(pointers, itemsize):
            stores = history.stores[elements]
            if (racing := self._ordering.unordered(stores)) is not None:
                event = self._ordering.add(current_line())
                self._tell(event, "updates atomically what {} plainly stores", stores[racing])

    def signal(self, pointers: np.ndarray, itemsize: int, releases: bool) -> None:
        """Hears of a volatile load or an integer atomic, by which programs wait for each other."""
        if not pointers.size:
            return
        self._count_poll(pointers)
        self._ordering.acquire(untagged(pointers))
        for history, elements, _ in self._places(pointers, itemsize):
            self._ordering.follow(history.stores[elements])
        if releases:
            self._ordering.release(untagged(pointers))

    def _places(self, pointers: np.ndarray, itemsize: int) -> Iterator[tuple[_History, np.ndarray, Any]]:
        """Yields each storage's history, with the elements that are touched and the lanes that do so."""
        for tensor, lanes in self._addresses.owners(pointers):
            if tensor is None or (storage := tensor.untyped_storage()).nbytes() > MOST_ELEMENTS * itemsize:
                continue
            key = storage.data_ptr(), itemsize
            if key not in self._histories:
                self._histories[key] = _History(storage, itemsize)
            yield self._histories[key], self._histories[key].elements_at(pointers[lanes]), lanes

    def _count_poll(self, pointers: np.ndarray) -> None:
        if self._schedule is Schedule.FORWARDS or not pointers.size:
            return
        address = pointers.item(0)
        self._polls[address] += 1
        if self._polls[address] > _MOST_POLLS:
            raise Unsupported("a program seems to wait for another, and the interpreter runs one at a time")

    def _tell(self, event: int, deed: str, others: np.ndarray) -> None:
        if not others.size:
            return
        ours, theirs = self._ordering.events[event], self._ordering.events[others[0]]
        if (pair := frozenset((ours.line, theirs.line))) in self._told:
            return
        self._told.add(pair)
        lines = " and at ".join(dict.fromkeys(each.line.quoted for each in (ours, theirs) if each.line))
        what = deed.format(f"program {theirs.program}")
        tell_race(f"a race: program {ours.program} {what}, with nothing to order them, at {lines}", ours.line)


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")
