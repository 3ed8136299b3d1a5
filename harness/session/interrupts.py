"""Keeps an impatient second Ctrl-C from cutting short the report that the first one asked for."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 10.0


@contextmanager
def repeats_ignored(lasting: bool = True) -> Iterator[None]:
    """A `lasting` handler stays once it has fired, for the reports. Of nested blocks the outer one counts."""
    fired = -math.inf

    def interrupt(number: int, frame: object) -> None:
        nonlocal fired
        if time.monotonic() - fired > GRACE_SECONDS:
            fired = time.monotonic()
            raise KeyboardInterrupt

    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in () if lasting and fired > -math.inf else numbers:
            signal.signal(number, signal.default_int_handler)
