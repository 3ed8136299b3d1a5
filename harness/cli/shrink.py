"""`harness shrink`."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from harness.cli.run import (
    Device,
    DeviceChoice,
    Keyword,
    OracleChoice,
    Paths,
    Seed,
    Timeout,
    Unrounded,
    UnroundedChoice,
    case_paths,
)
from harness.errors import UsageError

if TYPE_CHECKING:
    from harness.results.records import PointResult, Row
    from harness.shrink.search import Budget
    from harness.shrink.session import Shrunk

Out = Annotated[Path, Option(metavar="DIR", help="Where the three files go.")]
Probe = Annotated[bool, Option("--probe", help="Also look among derived points; an id with @ implies it.")]
Builtin = Annotated[bool, Option("--builtin", help="Look among the cases that ship with the harness.")]
_BUDGET = Option(metavar="N|Ns", help="The most reruns (300), or seconds (180s); may be given twice.")


def shrink(
    context: typer.Context,
    paths: Paths = None,
    keyword: Keyword = "",
    out: Out = Path("reports/shrunk"),
    device: Device = DeviceChoice.auto,
    oracle: Annotated[OracleChoice, Option(help="Where float64 runs.")] = OracleChoice.auto,
    unrounded: Unrounded = UnroundedChoice.auto,
    probe: Probe = False,
    budget: Annotated[list[str] | None, _BUDGET] = None,
    timeout: Timeout = 300.0,
    seed: Seed = 0,
    builtin: Builtin = False,
    # A rerun command may carry these two. They decide a run's exit status, and change no failure.
    strict: Annotated[bool, Option("--strict", hidden=True)] = False,
    baseline: Annotated[Path | None, Option(hidden=True)] = None,
) -> None:
    """Reduce a failure to its smallest point and a standalone script."""
    from harness.shrink.search import Budget
    from harness.shrink.session import shrink_point
    from harness.workers.options import Options

    choices = {"device": device.value, "oracle": oracle.value, "unrounded": unrounded.value}
    parsed = choices | {"probe": probe or "@" in keyword, "strict": False}
    options = Options.among(context.params | parsed)
    limits = parse_budget(budget or [], Budget())
    print_shrunk(shrink_point(case_paths(paths, builtin), out, options, limits, announce))


def announce(result: "PointResult", row: "Row") -> None:
    from harness.report.text import one_line

    typer.echo(f"Shrinking {one_line(result.id)} on {result.backend}\n  {one_line(row.reason)}")


def print_shrunk(shrunk: "Shrunk") -> None:
    from harness.report.text import one_line

    typer.echo("\n".join(map(one_line, _summary(shrunk))))


def _summary(shrunk: "Shrunk") -> list[str]:
    from harness.report.text import counted
    from harness.workers.footprint import input_elements

    search, files = shrunk.search, shrunk.files
    point = search.point
    lines = [
        f"Smallest: {'-'.join(filter(None, (point.dtype, point.shape)))}, with "
        f"{counted(input_elements(point), 'input element')}, after {counted(search.runs, 'run')}"
        + ("; the budget ran out, and a larger --budget may get further" if search.cut_short else ""),
        f"  {search.row.reason}",
        f"Tensors: {files.tensors}",
        f"Case:    {shrunk.rerun}",
        _confirmation(shrunk.case_caveat, "it fails in the same way"),
    ]
    if not shrunk.has_script:
        return [*lines, f"No script: {shrunk.script_caveat}."]
    script = f"Script:  python {shlex.quote(str(files.script))}"
    return [*lines, script, _confirmation(shrunk.script_caveat, "it shows the failure without the harness")]


def _confirmation(caveat: str, claim: str) -> str:
    return f"  Not confirmed: {caveat}." if caveat else f"  Confirmed: {claim}."


def parse_budget(texts: list[str], default: "Budget") -> "Budget":
    limits = {}
    for text in texts:
        if not (found := re.fullmatch(r"(\d{1,9})([smh]?)", text)):
            expected = "a number of runs, such as 100, or a time, such as 60s or 5m"
            raise UsageError(f"--budget {text}: expected {expected}")
        limits["seconds" if found[2] else "runs"] = int(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)
    return replace(default, **limits)
