"""`harness run`."""

import re
import shlex
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.results import present
from harness.errors import Exit, UsageError


class DeviceChoice(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


class OracleChoice(StrEnum):
    auto = "auto"
    host = "host"
    device = "device"


Paths = Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Case files, folders or globs.")]
Keyword = Annotated[
    str, typer.Option("-k", metavar="EXPR", help="Only the points whose ids match, as in pytest.")
]
DeviceOption = Annotated[
    DeviceChoice, typer.Option(help="Where kernels run; auto takes a GPU if there is one.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The first seed.")]
Timeout = Annotated[
    float, typer.Option(min=0.01, max=1e6, metavar="SECONDS", help="The time that one point may take.")
]


def run(
    paths: Paths = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results and reports go.")] = Path(
        "reports/latest"
    ),
    keyword: Keyword = "",
    device: DeviceOption = DeviceChoice.auto,
    oracle: Annotated[
        OracleChoice, typer.Option(help="Where float64 runs; auto takes the GPU for large points.")
    ] = OracleChoice.auto,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also try awkward layouts, sizes and values.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, metavar="N", help="Workers for each GPU, or for the CPU."),
    ] = None,
    timeout: Timeout = 300.0,
    seed: Seed = 0,
    strict: Annotated[bool, typer.Option("--strict", help="Warnings fail the run.")] = False,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="No workers: for pdb and compute-sanitizer.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the finished points in --out that are still valid.")
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run the Ith of N shares, counted from 1.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the points over a Ray cluster.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also gate the run on this baseline.")
    ] = None,
    builtin: Annotated[
        bool, typer.Option("--builtin", help="Run the cases that ship with the harness.")
    ] = False,
) -> None:
    """Check kernels against eager and float64, forward and backward."""
    from rich.console import Console

    from harness.gate import check_device, load_baseline
    from harness.report.progress import Progress
    from harness.session.run import run_cases
    from harness.workers.options import Options

    if in_process and ray:
        raise UsageError("--in-process and --ray exclude each other")
    options = Options(
        keyword,
        device.value,
        oracle.value,
        probe,
        jobs,
        timeout,
        seed,
        strict,
        in_process,
        resume,
        _parse_shard(shard),
        ray,
    )
    expected = load_baseline(baseline) if baseline else None
    # CI runners cancel a job with SIGTERM, which should leave a report just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A live bar would draw over pdb's prompt.
    with Progress(console=Console(stderr=True, force_interactive=False if in_process else None)) as progress:
        info = run_cases(
            case_paths(paths, builtin),
            out,
            options,
            shlex.join(["harness", *sys.argv[1:]]),
            progress,
            on_device=lambda found: check_device(expected, found) if expected else None,
        )
    status = present(out, baseline)
    if keyword and not shard and info.state == "complete" and not info.recorded:
        advice = (
            "a probe's id needs --probe" if "@" in keyword and not probe else "`harness list` prints the ids"
        )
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
