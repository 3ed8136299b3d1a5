"""`harness judge` and `harness import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli.run import Device, DeviceChoice, Seed

Problem = Annotated[
    Path, Argument(metavar="PROBLEM", help="A KernelBench file, a definition, or its folder.")
]
Workloads = Annotated[
    Path | None, Option(metavar="FILE", help="A definition's workloads, if they do not lie beside it.")
]


def judge(
    problem: Problem,
    candidates: Annotated[list[Path], Argument(metavar="CANDIDATE...", help="Python files, or solutions.")],
    workloads: Workloads = None,
    json: Annotated[bool, Option("--json", help="Print the verdicts as JSON.")] = False,
    aligned: Annotated[bool, Option("--aligned", help="Try no ragged sizes.")] = False,
    allow_torch: Annotated[bool, Option("--allow-torch", help="Torch may do all the work.")] = False,
    untrusted: Annotated[bool, Option("--untrusted", help="Run each candidate in a sandbox.")] = False,
    memory: Annotated[
        float, Option(min=1, max=1e6, metavar="GIB", help="The memory that an untrusted candidate may take.")
    ] = 8.0,
    timeout: Annotated[
        float, Option(min=0.01, max=1e6, metavar="SECONDS", help="The time that one call may take.")
    ] = 120.0,
    device: Device = DeviceChoice.auto,
    seed: Seed = 0,
) -> None:
    """Say whether generated kernels are right, wrong or cheat, for a published benchmark's problem."""
    from harness.judging.records import Judged, Settings
    from harness.judging.session import judge_files
    from harness.judging.text import judgement_lines, problem_lines

    def show(judged: Judged) -> None:
        if not json:
            lines = judgement_lines(judged.candidates[-1]) if judged.candidates else problem_lines(judged)
            typer.echo("\n".join(lines))

    settings = Settings(device.value, seed, timeout, aligned, allow_torch, untrusted, memory)
    judged = judge_files(problem, candidates, settings, workloads, show)
    if json:
        typer.echo(judged.model_dump_json(indent=2))
    raise typer.Exit(judged.exit_status)


def import_case(
    problem: Problem,
    candidate: Annotated[
        Path | None, Argument(metavar="[CANDIDATE]", help="The case's kernel. Default: the reference itself.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Default: the problem's name, .yaml.")
    ] = None,
    workloads: Workloads = None,
) -> None:
    """Write a published benchmark's problem as a case file, for fuzz, mutate and the gate."""
    from harness.judging.session import import_problem

    typer.echo(f"Wrote {', '.join(map(str, import_problem(problem, candidate, out, workloads)))}")
