"""`harness run`."""

import re
import shlex
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli.results import present
from harness.errors import Exit, UsageError

DeviceChoice = StrEnum("DeviceChoice", "auto cpu cuda")
OracleChoice = StrEnum("OracleChoice", "auto host device")
UnroundedChoice = StrEnum("UnroundedChoice", "auto off")

Paths = Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Case files, folders or globs.")]
Keyword = Annotated[str, Option("-k", metavar="EXPR", help="Only the points whose ids match, as in pytest.")]
Device = Annotated[DeviceChoice, Option(help="Where kernels run; auto takes a GPU if there is one.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The first seed.")]
Timeout = Annotated[
    float, Option(min=0.01, max=1e6, metavar="SECONDS", help="The time that one point may take.")
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, metavar="N", help="Workers for each GPU, or for the CPU.")
]
Out = Annotated[Path, Option(metavar="DIR", help="Where results and reports go.")]
Oracle = Annotated[OracleChoice, Option(help="Where float64 runs; auto takes the GPU for large points.")]
Unrounded = Annotated[UnroundedChoice, Option(help="Also run each kernel in float64, to judge its maths.")]
InProcess = Annotated[bool, Option("--in-process", help="No workers: for pdb and profilers.")]
Sanitize = Annotated[bool, Option("--sanitize", help="On a GPU, also run under compute-sanitizer.")]
Resume = Annotated[bool, Option("--resume", help="Keep the finished points in --out that are still valid.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Run the Ith of N shares, counted from 1.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Spread the points over a Ray cluster.")]
Baseline = Annotated[Path | None, Option(metavar="FILE", help="Also gate the run on this baseline.")]


def run(
    context: typer.Context,
    paths: Paths = None,
    out: Out = Path("reports/latest"),
    keyword: Keyword = "",
    device: Device = DeviceChoice.auto,
    oracle: Oracle = OracleChoice.auto,
    unrounded: Unrounded = UnroundedChoice.auto,
    probe: Annotated[bool, Option("--probe", help="Also try awkward layouts, sizes and values.")] = False,
    jobs: Jobs = None,
    timeout: Timeout = 300.0,
    seed: Seed = 0,
    strict: Annotated[bool, Option("--strict", help="Warnings fail the run.")] = False,
    sanitize: Sanitize = False,
    in_process: InProcess = False,
    resume: Resume = False,
    shard: Shard = None,
    ray: Ray = None,
    baseline: Baseline = None,
    builtin: Annotated[bool, Option("--builtin", help="Run the cases that ship with the harness.")] = False,
) -> None:
    """Check kernels against eager and float64, forward and backward."""
    from rich.console import Console

    from harness.gate import load_baseline
    from harness.report.progress import Progress
    from harness.session.run import run_cases
    from harness.workers.options import Options

    if in_process and ray:
        raise UsageError("--in-process and --ray exclude each other")
    parsed = {"device": device.value, "oracle": oracle.value, "unrounded": unrounded.value}
    options = Options.among(context.params | parsed | {"shard": _parse_shard(shard)})
    on_device = load_baseline(baseline).check_device if baseline else None
    # CI runners cancel a job with SIGTERM, which should leave a report just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A live bar would draw over pdb's prompt.
    with Progress(console=Console(stderr=True, force_interactive=False if in_process else None)) as progress:
        files, command = case_paths(paths, builtin), shlex.join(["harness", *sys.argv[1:]])
        info = run_cases(files, out, options, command, progress, on_device)
    status = present(out, baseline)
    if keyword and not shard and info.state == "complete" and not info.recorded:
        needs_probe = "@" in keyword and not probe
        advice = "a probe's id needs --probe" if needs_probe else "`harness list` prints the ids"
        typer.echo(f"no point matches -k {keyword!r}: {advice}", err=True)
    raise typer.Exit(Exit.INTERRUPTED if info.state == "interrupted" else status)


def case_paths(paths: list[str] | None, builtin: bool) -> list[str]:
    from harness.casefile.load import builtin_folder

    if not paths and not builtin:
        raise UsageError("name at least one case file or folder, or pass --builtin")
    return [*(paths or ()), *([str(builtin_folder())] if builtin else [])]


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard {text}: expected I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])
