"""A worker's own side: it sets its process up, then carries out tasks until it is killed."""

import faulthandler
import os
import resource
import signal
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from harness.workers.clock import telling_the_clock
from harness.workers.footprint import host_memory
from harness.workers.tasks import pack, unpack
from harness.workers.workspace import Workspace

STAGE_BYTES = 16


def work(
    kind: str, environment: Mapping[str, str], workspace: Workspace, channel: int, log: int, stage_file: int
) -> None:
    """Runs a worker. The last three are descriptors; the parent reads the last two after a crash."""
    from harness.workers.execution import carry_out
    from harness.workers.machine import prepare_device

    def note_stage(stage: str) -> None:
        os.pwrite(stage_file, stage.ljust(STAGE_BYTES).encode(), 0)

    os.environ.update(environment)
    os.chdir(workspace.folder)
    parent = settle_in(kind, channel, log)
    device = prepare_device(kind)
    with workspace.importable(), telling_the_clock(parent), suppress(EOFError):
        parent.send("ready")
        case = None
        while True:
            new_case, packed = parent.recv()
            case = new_case or case
            assert case is not None
            parent.send_bytes(pack(carry_out(unpack(packed, case), device, note_stage), case))


def settle_in(kind: str, channel: int, log: int) -> Connection:
    """Sets a new process up so that its parent can explain a crash, and returns its end of the channel."""
    for stream in (1, 2):
        os.dup2(log, stream)
    # A GPU's backward pass runs on a thread of its own.
    faulthandler.enable(2, all_threads=kind == "cuda")
    faulthandler.register(signal.SIGUSR1, 2, all_threads=kind == "cuda")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or it would read as the kernel's exception
    _limit_memory(kind)
    # The parent learns of a crash when this closes, so no process that a kernel starts may hold it open.
    parent = Connection(channel)
    os.set_inheritable(channel, False)
    os.register_at_fork(after_in_child=parent.close)
    return parent


def _limit_memory(kind: str) -> None:
    """Caps memory, as a failed allocation can be reported and the out-of-memory killer explains nothing."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if it must choose, a worker is replaceable
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if kind == "cpu" and soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (int(0.9 * host_memory()), hard))
