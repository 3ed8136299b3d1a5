"""Worker processes on this machine, as the parent sees them. No torch."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, Self

from harness.case.schema import Case
from harness.errors import HarnessFault, UsageError
from harness.results.records import Device
from harness.trial.result import stopped_result
from harness.workers.clock import Clock
from harness.workers.crash_report import CrashReport
from harness.workers.footprint import usable_cores
from harness.workers.tasks import Machine, Task, TaskReply, pack, unpack
from harness.workers.worker_loop import STAGE_BYTES
from harness.workers.workspace import Workspace, search_path_without

LOG_TAIL_BYTES = 8000
START_SECONDS = 120.0  # for the GPU's driver; a point's own limit starts after it
STACK_DUMP_SECONDS = 0.3
GPU_BYTES_PER_WORKER = 4 << 30
HOST_BYTES_PER_WORKER = 2 << 30
MOST_DEFAULT_JOBS = 16

_DEFAULT_VARIABLES = {
    # Threads that spin while they wait make a large point many times slower on cores that others share.
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_NUM_THREADS": "1",
    # malloc maps each large tensor afresh, and faulting it in by small pages took 40% of a large point.
    "THP_MEM_ALLOC_ENABLE": "1",
}

# The path goes in the program's text: in PYTHONPATH it would reach every program that a kernel starts.
_SERVER = "import sys; sys.path[:] = {!r}; from harness.workers.fork_server import main; main({}, {!r}, {!r})"


class ForkServer:
    """Starts at once, so that it imports torch while the parent reads the cases.

    `launcher` is a command that it and its workers run under, and `variables` add to their environment.
    It imports the `preloaded` modules once for all of them.
    """

    def __init__(
        self,
        wanted_device: str,
        workspace: Workspace | None = None,
        launcher: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        preloaded: Sequence[str] = (),
    ) -> None:
        self._workspace = workspace or Workspace()
        self._machine: Machine | None = None
        self._lock = threading.Lock()
        self._log = scratch_file("a+b")
        self._control, theirs = socket.socketpair()
        self._requests = Connection(os.dup(self._control.fileno()))
        program = _SERVER.format(
            search_path_without(Path.cwd()), theirs.fileno(), wanted_device, [*preloaded]
        )
        environment = {**_DEFAULT_VARIABLES, **os.environ, **(variables or {})}
        if wanted_device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        with theirs:
            self._process = subprocess.Popen(
                [*launcher, sys.executable, "-u", "-P", "-c", program],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Closes the socket, on which the server ends its workers. A `kill -9` of the parent does so too."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if self._machine is None:
            self._process.kill()
        self._process.wait()
        with self._lock:
            for handle in (self._requests, self._control, self._log):
                handle.close()

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            answer = self._ask()
            if isinstance(answer, UsageError):
                raise answer
            self._machine = answer
        return self._machine

    def workers(self, jobs: int | None, timeout: float) -> list["LocalWorker"]:
        """Returns `jobs` workers for each visible GPU, or for the CPU."""
        device = self.machine.device
        gpus = visible_gpus(device.count) if device.kind == "cuda" else [None]
        return [LocalWorker(self, gpu, timeout) for _ in range(jobs or default_jobs(device)) for gpu in gpus]

    def fork(self, environment: dict[str, str], descriptors: list[int]) -> int:
        return self.fork_into("harness.workers.worker_loop:work", descriptors, environment, self._workspace)

    def fork_into(self, entry: str, descriptors: list[int], *arguments: object) -> int:
        """Starts a process that calls `entry` with the device's kind, `arguments` and `descriptors`."""
        return self._ask(("fork", (entry, self.machine.device.kind, *arguments)), descriptors)

    def reap(self, pid: int) -> int:
        """Kills the worker if it still runs, and returns its exit code: negative for a signal."""
        return self._ask(("reap", pid))

    def _ask(self, request: object = None, descriptors: list[int] | None = None) -> Any:
        with self._lock:
            try:
                if request:
                    self._requests.send(request)
                if descriptors:
                    socket.send_fds(self._control, [b"."], descriptors)
                return self._requests.recv()
            except (EOFError, OSError):
                output = "" if self._log.closed else tail_of(self._log)
                raise HarnessFault(f"the process that starts workers ended.\n{output}".strip()) from None


def visible_gpus(count: int) -> list[str]:
    """What CUDA_VISIBLE_DEVICES must be for a process to see each of this one's GPUs alone."""
    listed = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return listed[:count] if listed[0] else [str(index) for index in range(count)]


def default_jobs(device: Device) -> int:
    # Several share a GPU well, as most of a point's time goes on compiling and on Python.
    per_worker = GPU_BYTES_PER_WORKER if device.kind == "cuda" else HOST_BYTES_PER_WORKER
    return max(1, min(usable_cores() // device.count, device.memory_bytes // per_worker, MOST_DEFAULT_JOBS))


class LocalWorker:
    """Starts on its first task, and again after a crash."""

    waits_for = ""  # in a word for the progress line, while it is something other than the kernel

    def __init__(self, server: ForkServer, gpu: str | None, timeout: float) -> None:
        self.place = gpu or "cpu"
        self.memory_bytes = server.machine.device.memory_bytes
        self._server, self._timeout = server, timeout
        self._environment = {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        self._pid: int | None = None
        self._case: Case | None = None  # the one that the process holds
        self._packages: set[str] = set()  # that its cases have required
        self._kept_for: str | None = None  # the case that has changed the process

    def execute(self, task: Task) -> TaskReply:
        started, timed_out = time.perf_counter(), False
        packages = set(task.point.requires.packages)
        try:
            # A package may patch torch on import, which must not reach a case that never asked for it.
            is_fit = self._packages <= packages and self._kept_for in (None, task.point.case.name)
            # An idle worker has nothing to say, unless it died.
            if self._pid is None or self._channel.poll() or not is_fit:
                self.release()
                self._start()
            self._packages = packages
            return self._run(task)
        except TimeoutError:
            timed_out = True
        except (EOFError, ConnectionError):
            pass
        row = self._autopsy(timed_out).row(task.point.probe is not None)
        backend, seconds = self._server.machine.device.kind, time.perf_counter() - started
        return TaskReply(stopped_result(task.point, row, backend, seconds))

    def release(self) -> None:
        if self._pid is not None:
            self._stop()

    def _stop(self) -> int:
        assert self._pid
        pid, self._pid, self._case, self._kept_for = self._pid, None, None, None
        try:
            return self._server.reap(pid)
        except HarnessFault:
            with suppress(OSError):  # the worker died with its server, but what it started did not
                os.killpg(pid, signal.SIGKILL)
            raise
        finally:
            for handle in (self._channel, self._log, self._stage):
                handle.close()

    def _start(self) -> None:
        self._log, self._stage = scratch_file("a+b"), scratch_file("w+b", b" " * STAGE_BYTES)
        ours, theirs = socket.socketpair()
        self._channel = Connection(ours.detach())
        with theirs:
            descriptors = [theirs.fileno(), self._log.fileno(), self._stage.fileno()]
            self._pid = self._server.fork(self._environment, descriptors)
        self._receive(max(START_SECONDS, self._timeout))

    def _run(self, task: Task) -> TaskReply:
        case = task.point.case
        self._log.truncate(0)
        os.pwrite(self._stage.fileno(), b" " * STAGE_BYTES, 0)
        self._channel.send((None if case is self._case else case, pack(task, case)))
        self._case = case
        reply: TaskReply = unpack(self._receive(self._timeout), case)
        if reply.gpu_context_lost:
            # A device-side assert explains itself only in what the process prints.
            rows = reply.result.rows if reply.result else []
            for index, row in enumerate(rows):
                if row.status == "error":
                    rows[index] = row.model_copy(update={"detail": row.detail + tail_of(self._log)})
        if reply.gpu_context_lost or reply.fit_for == "nothing":
            self.release()
        elif reply.fit_for == "this case":
            self._kept_for = case.name
        return reply

    def _receive(self, limit: float) -> bytes:
        """Returns the worker's next reply."""
        self._clock = clock = Clock(limit)
        try:
            while self._channel.poll(clock.seconds_left):
                if not clock.takes(message := self._channel.recv_bytes()):
                    return message
                self.waits_for = clock.waits_for
            raise TimeoutError
        finally:
            self.waits_for = ""

    def _autopsy(self, timed_out: bool) -> CrashReport:
        assert self._pid
        stage: Any = os.pread(self._stage.fileno(), STAGE_BYTES, 0).decode().strip() or None
        if timed_out:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGUSR1)  # asks for its stack
            time.sleep(STACK_DUMP_SECONDS)
        output = tail_of(self._log)
        report = CrashReport(stage, self._stop(), output)
        return report.timed_out(self._clock) if timed_out else report


def scratch_file(mode: str, content: bytes = b"") -> IO[bytes]:
    try:
        file = tempfile.TemporaryFile(mode, buffering=0)  # noqa: SIM115 (its owner closes it)
        file.write(content)
    except OSError as error:
        advice = "Make room, or set TMPDIR"
        raise UsageError(f"cannot write a temporary file: {error.strerror}. {advice}") from None
    return file


def tail_of(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), LOG_TAIL_BYTES, max(0, size - LOG_TAIL_BYTES)).decode(errors="replace")
