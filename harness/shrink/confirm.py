"""Runs a script as its reader will, to see whether it shows the failure. No torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness.report.text import one_line
from harness.results.causes import Cause
from harness.results.records import Device, Row
from harness.shrink.records import WRONG

WITHOUT_HARNESS = (
    "import runpy, sys; sys.modules['harness'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


def why_unconfirmed(script: Path, row: Row, device: Device, timeout: float) -> str:
    """Returns why the script does not fail as the point did; empty if it does."""
    try:
        run = subprocess.run(
            [sys.executable, "-P", "-c", WITHOUT_HARNESS, str(script)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env=os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device.kind == "cpu" else {}),
        )
    except subprocess.TimeoutExpired:
        return "" if row.cause == Cause.TIMEOUT else f"it did not finish in {timeout:g} s"
    if run.returncode == 0:
        return "it passes, since the failure shows only under the harness's own checks" + (
            "; try it on a GPU under compute-sanitizer, with PYTORCH_NO_CUDA_MEMORY_CACHING=1"
            if row.cause == Cause.OUT_OF_BOUNDS
            else ""
        )
    if _shows(row, run):
        return ""
    last = one_line(run.stderr.strip().rpartition("\n")[2])[:200] or f"exit status {run.returncode}"
    if re.search(r"ModuleNotFoundError.*\bharness\b", last):
        return "the kernel's own code imports the harness, so the script needs it installed"
    return f"it stops for another reason: {last}"


def _shows(row: Row, run: subprocess.CompletedProcess[str]) -> bool:
    if row.cause == Cause.CRASH:
        return run.returncode < 0 or run.returncode == row.exit_code
    return (row.exception if row.cause == Cause.EXCEPTION else WRONG) in run.stderr
