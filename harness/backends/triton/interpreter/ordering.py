"""Which accesses of a launch's programs must come before which, given their locks, flags and counters."""

from dataclasses import dataclass

import numpy as np

from harness.errors import SourceLine

Program = tuple[int, ...]


@dataclass(slots=True)
class Event:
    """One access by a program. Events are numbered from 1, and a set of them is the bits of an integer."""

    program: Program
    line: SourceLine | None
    first: int  # its program's first event
    known: int  # other programs' events that must have come before it


class Ordering:
    """The happens-before relation. Programs run one at a time, so each one's events are a range."""

    def __init__(self) -> None:
        self.events = [Event((), None, 0, 0)]
        self._program: Program = ()
        self._first, self._known = 1, 0
        self._released: dict[int, int] = {}  # through each address
        # An atomic on many addresses is taken to be on all, which spares a set for each.
        self._released_everywhere = self._released_anywhere = 0

    def start(self, program: Program) -> None:
        self._program, self._first, self._known = program, len(self.events), 0

    def add(self, line: SourceLine | None) -> int:
        self.events.append(Event(self._program, line, self._first, self._known))
        return len(self.events) - 1

    def unordered(self, events: np.ndarray) -> np.ndarray | None:
        """Marks those that nothing puts before the running program's next event; None if there is none."""
        if not events.any():
            return None
        marked = self._foreign(events)
        if self._known:
            ordered = [event for event in np.unique(events[marked]).tolist() if self._known >> event & 1]
            marked &= ~np.isin(events, ordered)
        return marked if marked.any() else None

    def acquire(self, addresses: np.ndarray) -> None:
        """Puts the running program after all that released these addresses."""
        if addresses.size > 1:
            self._known |= self._released_anywhere
        else:
            self._known |= self._released_everywhere | self._released.get(addresses.item(), 0)

    def follow(self, stores: np.ndarray) -> None:
        """Puts the running program after the plain stores whose values it has polled for."""
        for store in np.unique(stores[self._foreign(stores)]).tolist():
            self._known |= self._up_to(store)

    def release(self, addresses: np.ndarray) -> None:
        past = self._up_to(self.add(None))
        self._released_anywhere |= past
        if addresses.size > 1:
            self._released_everywhere |= past
        else:
            self._released[addresses.item()] = past

    def _foreign(self, events: np.ndarray) -> np.ndarray:
        return (events > 0) & (events < self._first)

    def _up_to(self, last: int) -> int:
        event = self.events[last]
        return event.known | ((2 << last) - (1 << event.first))
