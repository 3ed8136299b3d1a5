"""Worker processes on this machine, as the parent sees them. No torch."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from harness.errors import HarnessFault, UsageError
from harness.results.records import Device, Row
from harness.runner.footprint import usable_cores
from harness.runner.outcomes import point_result
from harness.runner.tasks import Machine, Outcome, Task

LOG_TAIL = 8000  # bytes
GPU_BYTES_PER_WORKER = 4 << 30
HOST_BYTES_PER_WORKER = 2 << 30


class ForkServer:
    """Starts at once, so that it imports torch while the parent reads the cases."""

    def __init__(self, wanted_device: str) -> None:
        self._control, theirs = socket.socketpair()
        self._requests = Connection(os.dup(self._control.fileno()))
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the server)
        environment = os.environ | {
            # The parent's own path, so that a worker finds what `harness.run`'s caller can import.
            "PYTHONPATH": os.pathsep.join(dict.fromkeys([*filter(None, sys.path), os.getcwd()])),  # noqa: PTH109
            # Importing may ask whether there is a GPU, and the usual way of asking forbids a fork.
            "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
        }
        if wanted_device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-m", "harness.runner.fork_server", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self._requests.send(("describe", wanted_device))
        self._machine: Machine | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """The server ends its workers when this socket closes, which a `kill -9` of the parent does too."""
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
            answer = self._receive()
            if isinstance(answer, UsageError):
                raise answer
            self._machine = answer
        return self._machine

    def workers(self, jobs: int | None, timeout: float) -> list["LocalWorker"]:
        """`jobs` for each visible GPU, or for the CPU."""
        device = self.machine.device
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        gpus = [visible[index] if visible[0] else str(index) for index in range(device.count)]
        return [
            LocalWorker(self, gpu if device.kind == "cuda" else None, timeout)
            for _ in range(jobs or default_jobs(device))
            for gpu in gpus
        ]

    def fork(self, environment: dict[str, str], descriptors: list[int]) -> int:
        with self._lock:
            self._requests.send(("fork", (self.machine.device.kind, environment)))
            self._receive()
            socket.send_fds(self._control, [b"."], descriptors)
            return self._receive()

    def reap(self, pid: int) -> int:
        """Kills the worker if it still runs, and returns its exit code: negative for a signal."""
        with self._lock:
            self._requests.send(("reap", pid))
            return self._receive()

    def _receive(self) -> Any:
        try:
            return self._requests.recv()
        except (EOFError, OSError):
            raise HarnessFault(f"the process that starts workers ended:\n{_tail(self._log)}") from None


def default_jobs(device: Device) -> int:
    # Several share a GPU well, as most of a point's time goes on compiling and on Python.
    per_worker = GPU_BYTES_PER_WORKER if device.kind == "cuda" else HOST_BYTES_PER_WORKER
    return max(1, min(usable_cores() // device.count, device.memory_bytes // per_worker, 8))


class LocalWorker:
    """Starts on its first task, and again after a crash."""

    def __init__(self, server: ForkServer, gpu: str | None, timeout: float) -> None:
        self.place = gpu or "cpu"
        self.memory_bytes = server.machine.device.memory_bytes
        self._server, self._timeout = server, timeout
        self._environment = {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        self._pid: int | None = None

    def execute(self, task: Task) -> Outcome:
        if self._pid is None or self._channel.poll():  # an idle worker has nothing to say, unless it died
            self.release()
            self._start()
        started = time.perf_counter()
        self._log.truncate(0)
        os.pwrite(self._stage.fileno(), b" " * 16, 0)
        timed_out = False
        with suppress(EOFError, OSError):
            self._channel.send(task)
            if self._channel.poll(self._timeout):
                outcome: Outcome = self._channel.recv()
                if outcome.spent:
                    self.release()
                return outcome
            timed_out = True
            self._dump_stack()
        return self._death(task, timed_out, time.perf_counter() - started)

    def release(self) -> int:
        if self._pid is None:
            return 0
        pid, self._pid = self._pid, None
        for handle in (self._channel, self._log, self._stage):
            handle.close()
        return self._server.reap(pid)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (closed on release)
        self._stage = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._channel = Connection(ours.detach())
        with theirs:
            self._pid = self._server.fork(
                self._environment, [theirs.fileno(), self._log.fileno(), self._stage.fileno()]
            )

    def _dump_stack(self) -> None:
        assert self._pid
        os.kill(self._pid, signal.SIGUSR1)
        time.sleep(0.2)

    def _death(self, task: Task, timed_out: bool, seconds: float) -> Outcome:
        stage, output = os.pread(self._stage.fileno(), 16, 0).decode().strip(), _tail(self._log)
        code = self.release()
        who = {
            "kernel": "the kernel",
            "reference": "the reference",
            "inputs": "making the inputs",
            "import": "importing the case's code",
        }.get(stage)
        if task.point.probe and stage in ("inputs", "reference"):
            return Outcome(None)
        cause, what = "crash", f"ended its process with exit status {code}"
        if timed_out:
            cause, what = "timeout", f"timed out: the point took more than {self._timeout:g} s (--timeout)"
        elif code == -signal.SIGKILL:
            cause, what = "memory", "was killed with SIGKILL, most likely for lack of memory"
        elif code < 0:
            what = f"crashed with {signal.Signals(-code).name} ({signal.strsignal(-code)})"
        elif code == 70 and who is None:
            cause, what = "internal", "failed"
        # A kernel that corrupts the heap can bring down the harness's code after it has returned.
        subject = who or ("the worker, after the kernel ran," if stage else "the worker")
        row = Row(status="error", cause=cause, reason=f"{subject} {what}", detail=_without_own_frames(output))
        return Outcome(point_result(task.point, [row], self._server.machine.device.kind, seconds=seconds))


def _tail(log: Any) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), LOG_TAIL, max(0, size - LOG_TAIL)).decode(errors="replace")


def _without_own_frames(output: str) -> str:
    """Of what faulthandler printed, which lists frames as `File "...", line 3 in name`."""
    package = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
    lines = [
        line
        for line in output.splitlines()
        if not line.startswith("Extension modules:")
        and not (line.startswith((f'  File "{package}/', '  File "<frozen')) and ", in " not in line)
    ]
    return "\n".join(lines).strip()


class InProcessWorker:
    """For pdb and compute-sanitizer: no isolation and no timeout."""

    place = "this process"

    def __init__(self, wanted_device: str) -> None:
        from harness.runner.machine import describe_machine, prepare_device

        self.machine = describe_machine(wanted_device)
        self.memory_bytes = self.machine.device.memory_bytes
        self._device = prepare_device(self.machine.device.kind)
        if os.getcwd() not in sys.path:  # noqa: PTH109
            sys.path.append(os.getcwd())  # noqa: PTH109

    def execute(self, task: Task) -> Outcome:
        from harness.runner.execution import execute

        return execute(task, self._device)

    def release(self) -> None:
        pass
