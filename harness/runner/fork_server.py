"""The process that workers are forked from. It imports torch once, and never touches the GPU.

So a worker that replaces a crashed one is running in a fraction of a second. It is a program of its own,
because `multiprocessing` would import the caller's `__main__` again.
"""

import faulthandler
import gc
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.runner.footprint import host_memory


def serve(control: socket.socket) -> None:
    """Answers `describe`, `fork` and `reap` until the parent closes its end or dies."""
    requests = Connection(os.dup(control.fileno()))
    workers: set[int] = set()
    try:
        while True:
            request, argument = requests.recv()
            if request == "describe":
                requests.send(_describe(argument))
            elif request == "fork":
                requests.send("ready")
                descriptors = socket.recv_fds(control, 1, 3)[1]
                pid = _fork(_work, [requests, control], *argument, *descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)
                workers.add(pid)
                requests.send(pid)
            else:
                workers.remove(argument)
                requests.send(_reap(argument))
    except (EOFError, OSError):
        pass
    finally:
        for pid in workers:
            _reap(pid)


def _describe(wanted: str) -> Any:
    from harness.runner.machine import describe_machine

    def answer(pipe: int) -> None:
        try:
            machine: Any = describe_machine(wanted)
        except UsageError as error:
            machine = error
        Connection(pipe).send(machine)

    reading, writing = os.pipe()
    pid = _fork(answer, [], writing)
    os.close(writing)
    # While the child starts the driver.
    _preload()
    machine = Connection(reading).recv()
    _reap(pid)
    if not isinstance(machine, UsageError):
        from harness.backends import triton

        triton.prepare(machine.device.kind)
    gc.freeze()
    return machine


def _preload() -> None:
    import torch

    torch.set_num_threads(1)
    # torch imports these on the first dispatch mode and the first backward pass, which takes seconds.
    import torch._dynamo
    import torch.fx.experimental.symbolic_shapes

    import harness.runner.execution  # noqa: F401


def _fork(work: Callable[..., None], inherited: list[Any], *arguments: Any) -> int:
    if pid := os.fork():
        with suppress(OSError):
            os.setpgid(pid, pid)
        return pid
    try:
        # A group of its own, so that a compiler which it started dies with it.
        os.setpgid(0, 0)
        for handle in inherited:
            handle.close()
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(70)
    os._exit(0)


def _reap(pid: int) -> int:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _work(kind: str, environment: dict[str, str], channel: int, log: int, stage_file: int) -> None:
    from harness.runner.execution import execute
    from harness.runner.machine import prepare_device

    os.environ.update(environment)
    os.set_inheritable(channel, False)
    for stream in (1, 2):
        os.dup2(log, stream)
    faulthandler.enable(2, all_threads=kind == "cuda")
    faulthandler.register(signal.SIGUSR1, 2)
    _limit_memory(kind)

    def note_stage(stage: str) -> None:
        os.pwrite(stage_file, stage.ljust(16).encode(), 0)

    tasks = Connection(channel)
    device = prepare_device(kind)
    with suppress(EOFError):
        while True:
            tasks.send(execute(tasks.recv(), device, note_stage))


def _limit_memory(kind: str) -> None:
    """An allocation that fails can be reported. The system's out-of-memory killer explains nothing."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if kind == "cpu" and soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (int(0.9 * host_memory()), hard))


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # tearing torch down takes most of a second
