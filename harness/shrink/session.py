"""A whole shrink: from case files and an id to a case, its tensors and a script. No torch."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import TextWrapper

from harness.case.point import Point
from harness.casefile.load import load_cases
from harness.errors import HarnessFault, UsageError
from harness.report.text import one_line
from harness.results.files import locked
from harness.results.records import Device, PointResult, Row
from harness.session.driving import replies_to
from harness.session.recorder import rerun_flags
from harness.shrink.case_file import case_text, rerun_seed, unstated_probe
from harness.shrink.confirm import same_failure, why_unconfirmed
from harness.shrink.files import FIRST_LINE, Export, Files, write
from harness.shrink.search import Budget, Search
from harness.shrink.simplifications import output_names
from harness.shrink.target import find_failure, run_until
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Machine, Task, TaskReply, Worker
from harness.workers.workspace import Workspace

SCRIPT_START_SECONDS = 60  # for importing torch


@dataclass(frozen=True)
class Shrunk:
    search: Search
    files: Files
    rerun: str  # the command that runs the case
    case_caveat: str  # empty: the written case was run, and failed in the same way
    has_script: bool
    script_caveat: str  # empty: the script was run without the harness, and showed the failure


def shrink_point(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    budget: Budget,
    on_found: Callable[[PointResult, Row], None] = lambda result, row: None,
) -> Shrunk:
    with Workspace().importable(), ForkServer(options.device) as server:
        cases = load_cases(paths)
        machine, worker = server.machine, server.workers(1, options.timeout)[0]
        found, result = find_failure(cases, options, machine.device, worker)
        return shrink_found(found, result, machine, worker, out, options, budget, on_found)


def shrink_found(
    found: Point,
    result: PointResult,
    machine: Machine,
    worker: Worker,
    out: Path,
    options: Options,
    budget: Budget,
    on_found: Callable[[PointResult, Row], None],
) -> Shrunk:
    attempt = Job("harness.shrink.jobs:attempt", (options.oracle, options.unrounded != "off"))
    with locked(out):
        files = Files.claim(out, found)
        search = Search(found, result, lambda point: _reply(attempt, point, worker).result, budget)
        on_found(result, search.row)
        search.shrink()
        point = search.point
        export = _export(search, _heading(found, search, machine), files, worker)
        write(files.tensors, export.tensors)
        write(files.case, case_text(point, files.tensors, export.drawn, output_names(search.result)))
        rerun = replace(options, keyword="", seed=rerun_seed(point), probe=bool(unstated_probe(point)))
        case_caveat = _check_case(files.case, rerun, search, machine.device, worker)
        worker.release()
        caveat = _write_script(export, files.script, search.row, machine.device, options.timeout)
    return Shrunk(search, files, _command(files.case, rerun), case_caveat, bool(export.script), caveat)


def _reply(job: Job, point: Point, worker: Worker) -> TaskReply:
    return replies_to([Task(point, 0, job=job)], [worker])[0][1]


def _export(search: Search, heading: str, files: Files, worker: Worker) -> Export:
    for may_run in (True, False):
        job = Job("harness.shrink.jobs:export", (search.row, heading, files.tensors.name, may_run))
        reply = _reply(job, search.point, worker)
        if reply.payload:
            return reply.payload
    detail = reply.result.rows[0].detail if reply.result else ""
    raise HarnessFault(f"cannot write out the shrunk point, {search.point.shape}:\n{detail}")


def _heading(found: Point, search: Search, machine: Machine) -> str:
    packages = (name for name in ("torch", "triton") if name in machine.versions)
    versions = ", ".join(f"{name} {machine.versions[name]}" for name in packages)
    where = machine.device.name if machine.device.kind == "cuda" else f"a CPU ({search.result.backend})"
    return _comments(f"Shrunk from {found.id}", f"Seen on {where}, with {versions}: {search.row.reason}")


def _check_case(path: Path, options: Options, search: Search, device: Device, worker: Worker) -> str:
    try:
        cases = load_cases([path])
    except UsageError as error:
        return f"it does not load: {one_line(str(error))}"
    if run_until(lambda _, result: same_failure(search.first, result), cases, options, device, worker):
        return ""
    return "it did not fail in the same way when it was run once more"


def _write_script(export: Export, path: Path, row: Row, device: Device, timeout: float) -> str:
    if not export.script:
        path.unlink(missing_ok=True)
        return export.caveat
    write(path, FIRST_LINE + export.script)
    caveat = export.caveat or why_unconfirmed(path, row, device, timeout + SCRIPT_START_SECONDS)
    if caveat:
        write(path, FIRST_LINE + _comments(f"Not confirmed where it was written: {caveat}.") + export.script)
    return caveat


def _command(case: Path, options: Options) -> str:
    words = ["harness", "run", str(case), *(["--seed", str(options.seed)] if options.seed else [])]
    return shlex.join([*words, *rerun_flags(options), *(["--probe"] if options.probe else [])])


def _comments(*paragraphs: str) -> str:
    wrapper = TextWrapper(100, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for paragraph in paragraphs for line in wrapper.wrap(one_line(paragraph)))
