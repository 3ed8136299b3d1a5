"""Keeps a kernel that ends its process from passing for a success, where no worker stands between."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn

from harness.errors import Exit

_end_process = os._exit
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@contextmanager
def exits_caught() -> Iterator[None]:
    """Makes `os._exit` raise as `sys.exit` does. C's `exit` cannot be stopped, so it gets the status 1."""
    pid, is_running = os.getpid(), True

    def exit_by_raising(status: int) -> NoReturn:
        if os.getpid() != pid:  # a child of the kernel's own
            _end_process(status)
        raise SystemExit(f"os._exit({status})")

    @_Handler
    def on_exit(_: object) -> None:
        if is_running and os.getpid() == pid:
            os.write(2, b"error: the case's code ended the process with exit(), so there is no verdict\n")
            _end_process(Exit.FAILED)

    libc = _libc()
    if libc:
        libc["__cxa_atexit"](on_exit, None, on_exit)  # the last is any address, to remove it by
    usual, os._exit = os._exit, exit_by_raising
    try:
        yield
    finally:
        os._exit = usual
        is_running = False
        if libc:
            libc["__cxa_finalize"](on_exit)


@cache
def _libc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" else None
