"""`harness shrink`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.run import (
    DeviceChoice,
    DeviceOption,
    Keyword,
    OracleChoice,
    Paths,
    Seed,
    Timeout,
    case_paths,
)
from harness.errors import UsageError

if TYPE_CHECKING:
    from harness.shrink.search import Budget
    from harness.shrink.session import Shrunk


def shrink(
    paths: Paths = None,
    keyword: Keyword = "",
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the three files go.")] = Path(
        "reports/shrunk"
    ),
    device: DeviceOption = DeviceChoice.auto,
    oracle: Annotated[OracleChoice, typer.Option(help="Where float64 runs.")] = OracleChoice.auto,
    probe: Annotated[
        bool, typer.Option("--probe", help="Also look among derived points; an id with @ implies it.")
    ] = False,
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="N|Ns", help="The most reruns (300), or seconds (180s); may be given twice."),
    ] = None,
    timeout: Timeout = 300.0,
    seed: Seed = 0,
    builtin: Annotated[
        bool, typer.Option("--builtin", help="Look among the cases that ship with the harness.")
    ] = False,
) -> None:
    """Reduce a failure to its smallest point and a standalone script."""
    from harness.report.text import one_line
    from harness.shrink.session import shrink_point
    from harness.workers.options import Options

    options = Options(
        keyword, device.value, oracle.value, probe or "@" in keyword, timeout=timeout, seed=seed
    )
    shrunk = shrink_point(
        case_paths(paths, builtin),
        out,
        options,
        _parse_budget(budget or []),
        on_found=lambda result, row: typer.echo(
            f"Shrinking {result.id} on {result.backend}\n  {one_line(row.reason)}"
        ),
    )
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
        f"  Not confirmed: {shrunk.case_caveat}."
        if shrunk.case_caveat
        else "  Confirmed: it fails in the same way.",
    ]
    if not shrunk.has_script:
        return [*lines, f"No script: {shrunk.script_caveat}."]
    return [
        *lines,
        f"Script:  python {shlex.quote(str(files.script))}",
        f"  Not confirmed: {shrunk.script_caveat}."
        if shrunk.script_caveat
        else "  Confirmed: it shows the failure without the harness.",
    ]


def _parse_budget(texts: list[str]) -> "Budget":
    from harness.shrink.search import Budget

    limits = {}
    for text in texts:
        if not (found := re.fullmatch(r"(\d{1,9})(s?)", text)):
            raise UsageError(
                f"--budget {text}: expected a number of runs, such as 100, or seconds, such as 60s"
            )
        limits["seconds" if found[2] else "runs"] = int(found[1])
    return Budget(**limits)
