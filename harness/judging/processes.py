"""The referee's and the candidates' processes, as the command sees them. No torch."""

import os
import pickle
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Protocol

from harness.errors import HarnessFault
from harness.problems.candidates import Candidate
from harness.results.causes import Cause
from harness.results.records import Row, Stage
from harness.workers.clock import Clock
from harness.workers.crash_report import CrashReport
from harness.workers.local import START_SECONDS, ForkServer, scratch_file, tail_of

LARGEST_MESSAGE = (1 << 31) - 1  # bytes


class Launcher(Protocol):
    def start(self, entry: str, channel: int, log: int) -> Callable[[], int]:
        """Starts a process, and returns what kills it and gives its exit code."""


class Forking:
    def __init__(self, server: ForkServer) -> None:
        self._server = server

    def start(self, entry: str, channel: int, log: int) -> Callable[[], int]:
        pid = self._server.fork_into(entry, [channel, log])
        return lambda: self._server.reap(pid)


class Process:
    def __init__(self, launcher: Launcher, entry: str) -> None:
        self._log = scratch_file("a+b")
        self._socket, theirs = socket.socketpair()
        self.channel = Connection(os.dup(self._socket.fileno()))
        self._expired: Clock | None = None
        self._building = 0.0  # seconds in all, or a candidate could claim to build for ever
        with theirs:
            self._kill = launcher.start(entry, theirs.fileno(), self._log.fileno())

    def exchange(self, message: bytes, seconds: float) -> bytes:
        """Sends a message and returns the answer. Raises EOFError or OSError if none came in time."""
        clock = Clock(seconds, self._building)
        while left := clock.seconds_left:
            # A timer and no poll, as a message may also stop half way.
            timer = threading.Timer(left, self._give_up, [clock])
            timer.start()
            try:
                if message:
                    self.channel.send_bytes(message)
                message, answer = b"", self.channel.recv_bytes(LARGEST_MESSAGE)
            finally:
                timer.cancel()
            if not clock.takes(answer):
                self._building += clock.excused
                return answer
        self._give_up(clock)
        raise EOFError

    def stop(self, stage: Stage | None = None) -> CrashReport:
        exit_code, output = self._kill(), tail_of(self._log)
        for handle in (self.channel, self._socket, self._log):
            handle.close()
        report = CrashReport(stage, exit_code, output)
        return report.timed_out(self._expired) if self._expired else report

    def _give_up(self, clock: Clock) -> None:
        self._expired = clock
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class CandidateProcess:
    """Starts on the first request, and again after a crash."""

    def __init__(self, launcher: Launcher, candidate: Candidate, timeout: float) -> None:
        self._launcher, self._candidate, self._timeout = launcher, candidate, timeout
        self._process: Process | None = None

    def answer(self, request: bytes) -> bytes | Row:
        if self._process is None:
            self._process = Process(self._launcher, "harness.judging.candidate.runner:serve")
            try:
                self._process.exchange(pickle.dumps(self._candidate), max(START_SECONDS, self._timeout))
            except (EOFError, OSError):
                report, self._process = self._process.stop(), None
                raise HarnessFault(f"a candidate's process did not start.\n{report.output}".strip()) from None
        try:
            return self._process.exchange(request, self._timeout)
        except (EOFError, OSError):
            report, self._process = self._process.stop("kernel"), None
            row = report.row(is_probe=False)
            if row.cause == Cause.TIMEOUT and not report.was_building:
                return row.model_copy(
                    update={"reason": f"it hangs: a call took more than {self._timeout:g} s (--timeout)"}
                )
            return row

    def close(self) -> None:
        if self._process:
            self._process.stop()
