"""`harness capture`."""

import os
import resource
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from harness.capturing.journal import DEFAULT_CALLS, DEFAULT_VALUES_MIB, Settings, written_cases

_POSE_ADVICE = "If the program needs a GPU and this machine has none, add --pose."


def capture(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="Such as: python train.py")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the cases go.")] = Path("captured"),
    values: Annotated[
        float, Option(min=0, max=1e6, metavar="MIB", help="The real input values that each case may keep.")
    ] = DEFAULT_VALUES_MIB,
    calls: Annotated[
        int, Option(min=1, metavar="N", help="Cases for a kernel's calls that differ in sizes or numbers.")
    ] = DEFAULT_CALLS,
    pose: Annotated[bool, Option("--pose", help="The CPU poses as a GPU for the whole program.")] = False,
) -> None:
    """Run a program, and write a case for each custom kernel that it calls."""
    from harness.capturing.command import prepared_folder, run_captured, suggest_references, summary

    with TemporaryDirectory(prefix="harness-capture-") as scratch:
        limits = {"values_bytes": int(values * 2**20), "calls": calls}
        settings = Settings(out=prepared_folder(out), scratch=Path(scratch), poses=pose, **limits)
        status = run_captured(command, settings)
        suggest_references(settings)
        lines = summary(settings, out)
        lines += [_POSE_ADVICE] * (not pose and not written_cases(settings))
    print("\nharness capture: " + "\n".join(lines), file=sys.stderr, flush=True)
    if status < 0:
        _die_of(-status)
    raise typer.Exit(status)


def _die_of(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
