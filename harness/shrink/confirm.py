"""Whether another run, or a script run as its reader will, fails in the same way. No torch."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.report.text import one_line, without_numbers
from harness.results.causes import OUT_OF_TOLERANCE, RAISED, STOPPED, Cause
from harness.results.records import FAILING, Device, PointResult, Row
from harness.shrink.files import WRONG

PLAIN_ERROR = 0.01  # a relative RMS error that no rounding could be mistaken for
WITHOUT_HARNESS = (
    "import runpy, sys; sys.modules['harness'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
)


def first_failure(result: PointResult) -> Row:
    return _failing(result)[0]


def same_failure(first: Row, result: PointResult | None) -> Row | None:
    """Returns the row of `result` that fails as `first` did, if it has one."""
    return next((row for row in _failing(result) if _matches(first, row)), None) if result else None


def _matches(first: Row, row: Row) -> bool:
    if row.tensor != first.tensor or _kind(row) != _kind(first):
        return False
    if not (row.stats and first.stats):
        return True
    if row.stats.reference_nonfinite and not first.stats.reference_nonfinite:
        return False  # the inputs have left the op's domain
    if first.cause not in OUT_OF_TOLERANCE:
        return True
    if math.isinf(row.stats.rel_rms) and math.isfinite(first.stats.rel_rms):
        return False  # a true result of zeros makes any rounding an error
    # Declared tiers suit the declared sizes. Elsewhere a sound kernel may just miss them, or the bound.
    is_automatic = all(tier.kind == "auto" for tier in (*first.tiers, *row.tiers))
    error = min(first.stats.rel_rms, 1)
    return row.stats.rel_rms >= (min(error / 4, PLAIN_ERROR) if is_automatic else error / 2)


def _failing(result: PointResult) -> list[Row]:
    """Returns the failing rows, those against float64 first, since that is what a script can state."""
    failing = (row for row in result.rows if row.status in FAILING)
    return sorted(failing, key=lambda row: (row.against == "unrounded", row.against == "eager"))


def _kind(row: Row) -> str:
    if row.cause in STOPPED:
        return without_numbers(row.reason)
    if row.cause == Cause.OUT_OF_BOUNDS and row.source:
        return row.source
    if row.against == "unrounded":
        return row.against
    return "wrong values" if row.cause in OUT_OF_TOLERANCE else row.cause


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
        advice = "; try it on a GPU under compute-sanitizer, with PYTORCH_NO_CUDA_MEMORY_CACHING=1"
        passes = "it passes, since the failure shows only under the harness's own checks"
        return passes + advice if row.cause == Cause.OUT_OF_BOUNDS else passes
    if _shows(row, run):
        return ""
    last = one_line(run.stderr.strip().rpartition("\n")[2])[:200] or f"exit status {run.returncode}"
    if re.search(r"ModuleNotFoundError.*\bharness\b", last):
        return "the kernel's own code imports the harness, so the script needs it installed"
    return f"it stops for another reason: {last}"


def _shows(row: Row, run: subprocess.CompletedProcess[str]) -> bool:
    if row.cause == Cause.CRASH:
        return run.returncode < 0 or run.returncode == row.exit_code
    return (row.exception if row.cause in RAISED else WRONG) in run.stderr
