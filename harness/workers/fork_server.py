"""The process that workers are forked from. It imports torch once, and never touches the GPU.

So a worker that replaces a crashed one is running in a fraction of a second. It is a program of its own,
because `multiprocessing` would import the caller's `__main__` again.
"""

import ctypes
import gc
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, NoReturn
from unittest.mock import patch

from harness.errors import UsageError
from harness.workers.crash_report import UNCAUGHT_EXIT_STATUS
from harness.workers.tasks import Machine

PR_SET_PDEATHSIG = 1


def main(descriptor: int, wanted_device: str, preloaded: list[str]) -> NoReturn:
    """Describes the machine, then answers `fork` and `reap` until the parent closes its end or dies."""
    control = socket.socket(fileno=descriptor)
    requests = Connection(os.dup(descriptor))
    workers: set[int] = set()
    machine = _warm_up(wanted_device, preloaded)
    with suppress(EOFError, ConnectionError):
        requests.send(machine)
        while True:
            request, argument = requests.recv()
            if request == "fork":
                descriptors = socket.recv_fds(control, 1, 3)[1]
                pid = _fork(_enter, [requests, control], *argument, *descriptors)
                for received in descriptors:
                    os.close(received)
                workers.add(pid)
                requests.send(pid)
            else:
                workers.remove(argument)
                requests.send(_reap(argument))
    for pid in workers:
        _kill(pid)
    for pid in workers:
        _reap(pid)
    os._exit(0)  # tearing torch down takes most of a second


def _enter(entry: str, *arguments: Any) -> None:
    resolve_name(entry)(*arguments)


def _warm_up(wanted: str, preloaded: list[str]) -> Machine | UsageError:
    gc.disable()  # its passes over what is imported take a quarter of the time, and free little
    import torch

    from harness.backends import triton
    from harness.workers.machine import describe_machine

    def describe(pipe: int) -> None:
        parent = Connection(pipe)
        try:
            parent.send(describe_machine(wanted))
        except UsageError as error:
            parent.send(error)

    # A child starts the driver while this process goes on importing.
    reading, writing = os.pipe()
    pid = _fork(describe, [], writing)
    os.close(writing)
    answer = cache(Connection(reading).recv)

    def gpus() -> int:
        found = answer()
        return found.device.count if isinstance(found, Machine) and found.device.kind == "cuda" else 0

    torch.set_num_threads(1)
    # torch must not ask the driver, which that would leave unusable after a fork. A CPU build never does.
    counter = "_cuda_getDeviceCount"
    with patch.object(torch._C, counter, gpus) if hasattr(torch._C, counter) else nullcontext():
        # torch imports the first two on the first dispatch mode and backward pass, which takes seconds.
        for module in ("torch._dynamo", "torch.fx.experimental.symbolic_shapes", "harness.workers.execution"):
            import_module(module)
        for module in ("harness.workers.worker_loop", *preloaded):
            import_module(module)
        triton.prepare("cuda" if gpus() else "cpu")
        if gpus() and find_spec("triton"):
            _preload_triton_compiler()
    machine = answer()
    _reap(pid)
    gc.freeze()
    gc.enable()
    return machine


def _preload_triton_compiler() -> None:
    import_module("harness.measure.fused.launch")
    with suppress(ImportError):
        from triton.runtime.cache import triton_key

        triton_key()  # hashes the whole compiler, which each worker's first launch would wait for


def _fork(run: Callable[..., None], inherited: list[Any], *arguments: Any) -> int:
    if pid := os.fork():
        with suppress(OSError):
            os.setpgid(pid, pid)
        return pid
    try:
        # A group of its own, so that a compiler which it started dies with it.
        os.setpgid(0, 0)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        for handle in inherited:
            handle.close()
        run(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(UNCAUGHT_EXIT_STATUS)


def _kill(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # a kernel may have left its group
        with suppress(OSError):
            kill(pid, signal.SIGKILL)


def _reap(pid: int) -> int:
    _kill(pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
