"""Times a request to another process, whose compiling and autotuning have a limit of their own. No torch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from harness.backends.cuda.cache import build_listeners
from harness.backends.observers import Observer, observing

BUILD_SECONDS = 1800.0  # for all of a request's compiling and autotuning
# Sent ahead of a reply: around a build, and before each config that the autotuner tries.
_BUILD_BEGINS, _BUILD_ENDS, _TUNING = b"build begins", b"build ends", b"tuning"


class Clock:
    """It stops for a build, and starts afresh for each config. `spent` is taken off the time for those."""

    def __init__(self, limit: float, spent: float = 0.0) -> None:
        self.limit, self.build_limit = limit, BUILD_SECONDS
        self._heard = self._started = time.monotonic()
        self._end = self._started + limit + self.build_limit - spent
        self._left, self._builds, self._is_tuning = limit, 0, False

    @property
    def seconds_left(self) -> float:
        deadline = self._end if self.is_on_the_build_limit else self._heard + self._left
        return max(deadline - time.monotonic(), 0.0)

    @property
    def is_on_the_build_limit(self) -> bool:
        return self._builds > 0 or self._end < self._heard + self._left

    @property
    def excused(self) -> float:
        """The seconds that have gone on compiling and autotuning."""
        return self._heard - self._started - (self.limit - self._left)

    @property
    def waits_for(self) -> str:
        """In a word for the progress line, while it is something other than the kernel."""
        return "autotuning" if self._is_tuning else "compiling" * (self._builds > 0)

    def takes(self, message: bytes) -> bool:
        """Returns whether the message was for the clock, and so the reply is yet to come."""
        now = time.monotonic()
        self._left -= 0 if self._builds > 0 else now - self._heard
        self._heard = now
        if message == _TUNING:
            self._left, self._is_tuning = self.limit, True
        self._builds += (message == _BUILD_BEGINS) - (message == _BUILD_ENDS)
        return message in (_BUILD_BEGINS, _BUILD_ENDS, _TUNING)


class _Telling(Observer):
    def __init__(self, parent: Connection) -> None:
        self._parent = parent

    def on_build(self, begins: bool) -> None:
        self._send(_BUILD_BEGINS if begins else _BUILD_ENDS)

    def on_tuning(self, kernel: str) -> None:
        self._send(_TUNING)

    def _send(self, message: bytes) -> None:
        if not self._parent.closed:  # as it is in a process that a kernel has forked
            self._parent.send_bytes(message)


@contextmanager
def telling_the_clock(parent: Connection) -> Iterator[None]:
    """Tells the parent's clock of the builds and the autotuning in the block."""
    build_listeners.append((telling := _Telling(parent)).on_build)
    try:
        with observing(telling):
            yield
    finally:
        build_listeners.remove(telling.on_build)
