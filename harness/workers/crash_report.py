"""Says what happened to a worker that gave no answer, and whose code it was running. No torch."""

import re
import signal
from dataclasses import dataclass, replace
from pathlib import Path

from harness.results.causes import Cause
from harness.results.records import Row, Stage
from harness.workers.clock import Clock

UNCAUGHT_EXIT_STATUS = 70
# What job schedulers, service managers and people send. No fault in a kernel raises one.
FROM_OUTSIDE = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR2)

_SUBJECTS: dict[Stage | None, str] = {
    "import": "importing the case's code",
    "inputs": "making the inputs, not the kernel,",
    "reference": "the reference, not the kernel,",
    "kernel": "the kernel",
    # A kernel that corrupts the heap can bring down the harness's code after it has returned.
    "comparison": "the worker, after the kernel ran,",
}
_PACKAGE = re.escape(str(Path(__file__).parents[1]))
# faulthandler's lines, which unlike a traceback's have no comma before `in`.
_NOISE = re.compile(rf'Extension modules:|  File "({_PACKAGE}/(?!ops/)|<)[^"]*", line \d+ in ')


@dataclass(frozen=True)
class CrashReport:
    stage: Stage | None  # None before the first and after the last
    exit_code: int  # negative for a signal
    output: str
    timeout: float | None = None  # the limit, if that is why it was killed
    was_building: bool = False  # and so the limit was that for compiling and autotuning

    def timed_out(self, clock: Clock) -> "CrashReport":
        was_building = clock.is_on_the_build_limit
        return replace(
            self, timeout=clock.build_limit if was_building else clock.limit, was_building=was_building
        )

    def row(self, is_probe: bool) -> Row:
        """Returns the running point's row. A probe is skipped if the kernel is not to blame."""
        cause, what = self._ending()
        subject = "the worker" if cause == Cause.TERMINATED else _SUBJECTS.get(self.stage, "the worker")
        subject = "compiling and autotuning, not the kernel's run," if self.was_building else subject
        is_excused = self.was_building or cause == Cause.MEMORY or self.stage in ("inputs", "reference")
        return Row(
            status="skip" if is_probe and is_excused and cause != Cause.TERMINATED else "error",
            cause=cause,
            stage=self.stage,
            exit_code=self.exit_code,
            reason=f"{subject} {what}",
            detail="\n".join(line for line in self.output.splitlines() if not _NOISE.match(line)).strip(),
        )

    def _ending(self) -> tuple[Cause, str]:
        if self.was_building:
            return Cause.TIMEOUT, f"took more than {self.timeout:g} s"
        if self.timeout is not None:
            return Cause.TIMEOUT, f"timed out: the point took more than {self.timeout:g} s (--timeout)"
        if -self.exit_code in FROM_OUTSIDE:
            name = signal.Signals(-self.exit_code).name
            return Cause.TERMINATED, f"was ended from outside with {name}; --resume runs this point again"
        if self.exit_code == -signal.SIGKILL:
            return Cause.MEMORY, "was killed with SIGKILL, most likely for lack of memory"
        if self.exit_code == UNCAUGHT_EXIT_STATUS and self.stage in (None, "comparison"):
            return Cause.INTERNAL, "failed: " + self.output.strip().rpartition("\n")[2]
        cause = Cause.REFERENCE if self.stage in ("inputs", "reference") else Cause.CRASH
        if self.exit_code >= 0:
            return cause, f"ended its process with exit status {self.exit_code}"
        number = -self.exit_code
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        return cause, f"crashed with {name} ({signal.strsignal(number)})"
