"""Reads which way a launch's conditions and loops went, as native/coverage.h counted them."""

import ctypes
import os

from harness.backends.cuda.emulator.sites import is_users
from harness.backends.observers import tell_coverage
from harness.results.coverage import Event, Site


class _Turns(ctypes.Structure):
    """turns.cpp's Turns, field for field."""

    _fields_ = (("file", ctypes.c_char_p), ("line", ctypes.c_int), ("counts", ctypes.c_uint64 * 4))


def tell_turns(library: ctypes.CDLL) -> None:
    reached, possible, turns = set[Site](), set[Site](), _Turns()
    while library.emulator_take_turns(ctypes.byref(turns)):
        if is_users(file := os.path.normpath(os.fsdecode(turns.file))):
            asked, held, _, repeated = turns.counts
            condition: dict[Event, int] = {"line": 1, "true": held, "false": asked - held}
            loop: dict[Event, int] = {"line": 1, "repeated": repeated}
            for event, count in (condition if asked else loop).items():
                (reached if count else possible).add(Site(file, event, turns.line))
    tell_coverage(reached, possible)
