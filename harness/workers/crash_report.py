"""Says what happened to a worker that gave no answer, and whose code it was running. No torch."""

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from harness.results.records import Row

UNCAUGHT_EXIT_STATUS = 70

_SUBJECTS = {
    "": "the worker",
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
    stage: str
    exit_code: int  # negative for a signal
    output: str
    timeout: float | None = None  # the limit, if that is why it was killed

    def row(self, is_probe: bool) -> Row | None:
        """None drops a derived point: its inputs are outside what the reference takes."""
        cause, what = self._ending()
        if is_probe and cause != "memory" and self.stage in ("inputs", "reference"):
            return None
        return Row(
            status="skip" if is_probe and cause == "memory" else "error",
            cause=cause,
            reason=f"{_SUBJECTS.get(self.stage, 'the worker')} {what}",
            detail="\n".join(line for line in self.output.splitlines() if not _NOISE.match(line)).strip(),
        )

    def _ending(self) -> tuple[str, str]:
        if self.timeout is not None:
            return "timeout", f"timed out: the point took more than {self.timeout:g} s (--timeout)"
        if self.exit_code == -signal.SIGKILL:
            return "memory", "was killed with SIGKILL, most likely for lack of memory"
        if self.exit_code == UNCAUGHT_EXIT_STATUS and self.stage in ("", "comparison"):
            return "internal", "failed: " + self.output.strip().rpartition("\n")[2]
        cause = "reference" if self.stage in ("inputs", "reference") else "crash"
        if self.exit_code >= 0:
            return cause, f"ended its process with exit status {self.exit_code}"
        number = -self.exit_code
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        return cause, f"crashed with {name} ({signal.strsignal(number)})"
