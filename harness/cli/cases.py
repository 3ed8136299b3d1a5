"""The commands that only read or write case files. Only `list --probe` runs a user's code."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from harness.cli.run import Device, DeviceChoice, case_paths
from harness.errors import Exit, UsageError


def list_points(
    paths: Annotated[list[str] | None, typer.Argument(help="Case files, folders or globs.")] = None,
    keyword: Annotated[str, Option("-k", metavar="EXPR", help="Only the points whose ids match.")] = "",
    seed: Annotated[int, Option(min=0, help="The first seed.")] = 0,
    builtin: Annotated[bool, Option("--builtin", help="List the shipped cases.")] = False,
    probe: Annotated[
        bool, Option("--probe", help="Also the probes. Runs the points they start from.")
    ] = False,
    device: Device = DeviceChoice.auto,
) -> None:
    """Validate case files and print their points. Without --probe it runs none of their code."""
    from harness.case.expand import expand
    from harness.case.select import keyword_filter
    from harness.casefile.load import load_cases

    if not paths and not builtin:
        raise UsageError("give a case file or a folder, or --builtin for the shipped cases")
    selected = keyword_filter(keyword)
    count, files = 0, case_paths(paths, builtin)
    for loaded in load_cases(files):
        for point in expand(loaded, seed):
            if selected(point_id := point.id):
                count += 1
                notes = [f"seed {point.seed}"] if seed or point.case.seeds > 1 else []
                if needs := point.requires.as_written():
                    notes.append(f"requires {', '.join(needs)}")
                print("  ".join([point_id, *notes]))
    if probe:
        count += _list_probes(files, keyword, seed, device.value)
    if not count:
        typer.echo(f"no point matches -k {keyword!r}" if keyword else "every point is excluded", err=True)
        raise typer.Exit(Exit.NOTHING_COMPARED)
    sys.stdout.flush()
    typer.echo(f"{count:,} point{'s' * (count > 1)}", err=True)


def _list_probes(files: list[str], keyword: str, seed: int, device: str) -> int:
    """Prints the probes in the order that they would run, and returns their number."""
    from harness.report.text import counted, one_line
    from harness.session.listing import planned_probes
    from harness.workers.options import Options

    count = 0
    for start, probes in planned_probes(files, Options(keyword, device, probe=True, seed=seed)):
        count += len(probes)
        print(*probes, sep="\n", end="\n" * bool(probes), flush=True)
        if start.left_out is None:
            reason = next((row.reason for row in start.rows if row.status == start.status), "")
            typer.echo(
                one_line(f"{start.id} has no probes, as it ends in `{start.status}`: {reason}"), err=True
            )
        elif dropped := start.left_out.dropped:
            names = ", ".join(dropped)
            typer.echo(
                one_line(f"{start.id}: {counted(len(dropped), 'probe')} dropped as too costly: {names}"),
                err=True,
            )
    return count


def ops() -> None:
    """Print the catalogue: each op's inputs, params and outputs."""
    from harness.casefile.outline import outline_of_file
    from harness.ops.catalogue import op_names, op_path

    for name in op_names():
        outline = outline_of_file(op_path(name))
        print(name + outline.signature())
        if outline.description:
            print(f"    {outline.description}")


def schema() -> None:
    """Print the JSON Schema of case files, for editors."""
    from harness.casefile.editor import json_schema

    print(json.dumps(json_schema(), indent=2))


def new(
    kernel: Annotated[str, typer.Argument(help="FILE.py:name, FILE.cu:name or package.module:name.")],
    op: Annotated[str | None, Option(help="A name from `harness ops`, or an op file.")] = None,
    reference: Annotated[str | None, Option(help="FILE.py:name, for an op of your own.")] = None,
    out: Annotated[Path | None, Option(help="The file to write. Default: NAME.yaml.")] = None,
) -> None:
    """Write a starter case from a kernel's signature. Runs none of its code."""
    from harness.casefile.load import load_cases
    from harness.casefile.starter.write import target_name, write_starter

    path = out or Path()
    if path.is_dir():
        path /= f"{target_name(kernel)}.yaml"
    starter = write_starter(kernel, op, reference, path.parent.resolve())
    if path.exists():
        raise UsageError(f"{path} exists already: choose another file with --out")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(starter.text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    print(f"Wrote {path}")
    for guessed in starter.to_check:
        print(f"Check {guessed}.")
    load_cases([path])
    print(f"Next: harness run {shlex.quote(str(path))}")
