"""`harness fuzz`."""

import math
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli import run
from harness.cli.results import present
from harness.cli.shrink import announce, parse_budget, print_shrunk
from harness.errors import Exit

_BUDGET = Option(metavar="N|Ns", help="How long to search (60s, 5m), or how many points to try.")


def fuzz(
    context: typer.Context,
    paths: run.Paths = None,
    budget: Annotated[list[str] | None, _BUDGET] = None,
    seed: run.Seed = 0,
    out: Annotated[Path, Option(metavar="DIR", help="Where results and failures go.")] = Path("reports/fuzz"),
    keyword: Annotated[str, Option("-k", metavar="EXPR", help="Start only from the points that match.")] = "",
    device: run.Device = run.DeviceChoice.auto,
    oracle: run.Oracle = run.OracleChoice.auto,
    unrounded: run.Unrounded = run.UnroundedChoice.auto,
    jobs: run.Jobs = None,
    timeout: run.Timeout = 300.0,
    builtin: Annotated[bool, Option("--builtin", help="Fuzz the cases that ship with the harness.")] = False,
) -> None:
    """Search sizes, params, layouts and values for a failure, and shrink it."""
    from harness.fuzz.session import fuzz_cases
    from harness.report.progress import Progress
    from harness.shrink.search import Budget
    from harness.workers.options import Options

    limits = parse_budget(budget or ["60s"], Budget(runs=sys.maxsize, seconds=math.inf))
    choices = {"device": device.value, "oracle": oracle.value, "unrounded": unrounded.value}
    options, command = Options.among(context.params | choices), shlex.join(["harness", *sys.argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as `harness run` does
    with Progress() as progress:
        failures, was_interrupted = fuzz_cases(
            run.case_paths(paths, builtin), out, options, limits, command, progress, announce
        )
    status = present(out, None)
    for shrunk in failures:
        typer.echo()
        print_shrunk(shrunk)
    raise typer.Exit(Exit.INTERRUPTED if was_interrupted else status)
