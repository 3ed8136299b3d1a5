"""Commands that work on finished results. None of them runs a case's code."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.errors import Exit, UsageError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `harness run --out` wrote.")]
BaselineFile = Annotated[Path, Option(metavar="FILE", help="The baseline for this device.")]
ShownBaseline = Annotated[
    Path | None, Option(metavar="FILE", help="Also show what changed against this baseline.")
]


def report(directory: Folder, baseline: ShownBaseline = None) -> None:
    """Rebuild the reports from results.jsonl, and print the table."""
    present(directory, baseline)


def present(directory: Path, baseline: Path | None) -> Exit:
    """Writes and prints the reports. Returns what the run, and the gate if there is one, amount to."""
    from rich.console import Console

    from harness.gate import compare
    from harness.report import write_reports
    from harness.report.github import publish
    from harness.report.terminal import print_changes, print_report
    from harness.results.files import HTML, locked
    from harness.results.outcome import with_gate
    from harness.results.store import read_run

    read_run(directory)  # refuses a folder that holds no run, before it is locked
    console = Console()
    try:
        with locked(directory):
            changes = compare(directory, baseline) if baseline else None
            summary = write_reports(directory, changes)
    except KeyboardInterrupt:
        flags = [f"--baseline={baseline}"] if baseline else []
        again = shlex.join(["harness", "report", str(directory), *flags])
        typer.echo(f"Interrupted while writing the reports. The results are stored: run `{again}`", err=True)
        raise
    print_report(summary, console)
    if changes:
        print_changes(changes, console)
    publish(summary, changes)
    typer.echo(f"Report: {directory / HTML}")
    return with_gate(summary.exit, changes)


def merge(
    directories: Annotated[list[Path], typer.Argument(metavar="DIR", help="Every shard of one run.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the joined run goes.")],
) -> None:
    """Join the shards of one run, and write its reports."""
    from harness.results.merge import merge_shards

    merge_shards(directories, out)
    report(out)


def accept(directory: Folder, baseline: BaselineFile) -> None:
    """Write a baseline from a run, or merge the run's points into it."""
    from rich.console import Console

    from harness.gate import review
    from harness.report.terminal import print_accepted

    print_accepted(review.accept(directory, baseline), Console())


def gate(directory: Folder, baseline: BaselineFile) -> None:
    """Compare a run with a baseline, put the verdict in its reports, and exit 1 on a regression."""
    from rich.console import Console

    from harness.gate import compare
    from harness.report import write_reports
    from harness.report.github import publish_changes
    from harness.report.terminal import print_changes
    from harness.results.files import locked

    changes = compare(directory, baseline)
    print_changes(changes, Console())
    publish_changes(changes)
    try:
        with locked(directory):
            write_reports(directory, changes)
    except UsageError as error:  # a folder that is read-only or in use can still be gated
        typer.echo(f"warning: the reports do not show this verdict: {error}", err=True)
    if changes.tripped:
        raise typer.Exit(Exit.FAILED)
    if not changes.compared:
        raise typer.Exit(Exit.NOTHING_COMPARED)
