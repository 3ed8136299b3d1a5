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
    reached, possible, turns = set(), set(), _Turns()
    while library.emulator_take_turns(ctypes.byref(turns)):
        if is_users(file := os.path.normpath(os.fsdecode(turns.file))):
            asked, held, _, repeated = turns.counts
            counts: dict[Event, int] = (
                {"true": held, "false": asked - held} if asked else {"repeated": repeated}
            )
            reached |= {
                Site(file, event, turns.line) for event, count in (counts | {"line": 1}).items() if count
            }
            possible |= {Site(file, event, turns.line) for event in counts}
    tell_coverage(reached, possible)
