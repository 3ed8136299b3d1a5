"""`harness mutate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli.run import Device, DeviceChoice, Keyword, Paths, Seed, Timeout, case_paths
from harness.errors import UsageError


def mutate(
    paths: Paths = None,
    keyword: Keyword = "",
    probe: Annotated[bool, Option("--probe", help="Hold the mutants to the probes too.")] = False,
    json: Annotated[Path | None, Option(metavar="FILE", help="Also write every mutant's fate here.")] = None,
    min_score: Annotated[
        float, Option(metavar="N", help="Fail unless N% are killed. Up to 1, N is a fraction.")
    ] = 0,
    device: Device = DeviceChoice.auto,
    jobs: Annotated[
        int | None, Option("--jobs", "-j", min=1, metavar="N", help="Workers for each GPU, or for the CPU.")
    ] = None,
    timeout: Timeout = 300.0,
    seed: Seed = 0,
    strict: Annotated[bool, Option("--strict", help="A warning kills a mutant too.")] = False,
    builtin: Annotated[
        bool, Option("--builtin", help="Mutate the cases that ship with the harness.")
    ] = False,
) -> None:
    """Make small faults in a kernel's source, and list those that its case does not notice."""
    from rich.console import Console
    from rich.text import Text

    from harness.mutate.report import print_case, print_summary, write_json
    from harness.mutate.session import exit_status, mutate_cases
    from harness.report.text import one_line
    from harness.workers.options import Options

    if not 0 <= min_score <= 100:
        raise UsageError(f"--min-score {min_score:g}: expected a percentage from 0 to 100")
    if json and (json.is_dir() or not json.parent.is_dir()):
        raise UsageError(f"--json {json}: expected a file in a folder that exists")
    percent = round(100 * min_score, 9) if min_score <= 1 else min_score
    options = Options(
        keyword, device.value, probe=probe, jobs=jobs, timeout=timeout, seed=seed, strict=strict
    )
    console, cases = Console(soft_wrap=True), []
    with console.status("Running the kernel as it is") as status:

        def show(case: str, settled: int, total: int) -> None:
            status.update(Text(f"{one_line(case)}: {settled} of {total} mutants"))

        for case in mutate_cases(case_paths(paths, builtin), options, show):
            print_case(case, console)
            cases.append(case)
    print_summary(cases, percent, console)
    if json:
        write_json(cases, json)
    raise typer.Exit(exit_status(cases, strict, percent))
