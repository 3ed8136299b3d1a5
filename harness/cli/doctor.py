"""`harness doctor`."""

import subprocess
import sys

import typer

from harness.errors import Exit


def doctor() -> None:
    """Say what works on this machine."""
    # In a process of its own, so that a broken driver or torch install is reported and not suffered.
    checkup = subprocess.run([sys.executable, "-u", "-P", "-m", "harness.workers.checkup"], check=False)
    if checkup.returncode:
        typer.echo(f"error: the check ended with status {checkup.returncode}", err=True)
        raise typer.Exit(Exit.INTERNAL)
