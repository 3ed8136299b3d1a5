"""Runs points in workers under compute-sanitizer's tools. No torch.

A tool writes its report only as it exits, and takes seconds to start. So one process runs many points, each
followed by a canary: a kernel with a known fault. Its record ends the point's, and shows that the tool works.
"""

import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.errors import UsageError
from harness.results.records import Row
from harness.workers.local import ForkServer
from harness.workers.sanitizer.reports import TOOLS, Record, read_report
from harness.workers.tasks import Job, Task, Worker

MOST_RECORDS = 2000  # then the tool falls silent. Each thread's fault is one, and takes time to write.
_JOBS = "harness.workers.sanitizer.jobs"
_OPTIONS = (
    *("--xml", "--print-limit", str(MOST_RECORDS), "--strip-paths", "no", "--demangle", "simple"),
    *("--show-backtrace", "device", "--report-api-errors", "no", "--check-api-memory-access", "no"),
    *("--destroy-on-device-error", "kernel", "--launch-timeout", "0", "--max-connections", "256"),
)


@dataclass(frozen=True)
class Check:
    """One tool on one point."""

    records: list[Record]
    stopped: Row | None = None  # what kept the kernel from finishing


def find_sanitizer() -> str:
    """Returns the path of compute-sanitizer, from the PATH or a CUDA toolkit."""
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [*os.get_exec_path(), *(str(Path(root, "bin")) for root in toolkits if root)]
    if found := shutil.which("compute-sanitizer", path=os.pathsep.join(folders)):
        return found
    raise UsageError(
        "--sanitize needs compute-sanitizer, which comes with the CUDA toolkit: put it on the PATH, or set "
        "CUDA_HOME"
    )


def run_tools(program: str, tasks: Sequence[Task], timeout: float) -> list[dict[str, Check]]:
    """Returns each task's checks, by tool. The tools run side by side."""
    done: dict[str, list[Check]] = {tool: [] for tool in TOOLS}
    while unfinished := [tool for tool in TOOLS if len(done[tool]) < len(tasks)]:
        with TemporaryDirectory() as folder, ThreadPoolExecutor(len(TOOLS)) as threads:
            reports = {tool: Path(folder, f"{tool}.xml") for tool in unfinished}
            with ExitStack() as stack:  # on Ctrl-C too it ends the servers, and so the threads
                runs = {}
                for tool, report in reports.items():
                    server = stack.enter_context(_server(program, tool, report))
                    runs[tool] = threads.submit(_run, server, tool, tasks[len(done[tool]) :], timeout)
                stops = {tool: run.result() for tool, run in runs.items()}
            for tool, report in reports.items():
                done[tool] += checks_from(tool, read_report(report), stops[tool])
    return [dict(zip(TOOLS, checks, strict=True)) for checks in zip(*done.values(), strict=True)]


def checks_from(tool: str, parts: list[list[Record]], stops: list[Row | None]) -> list[Check]:
    """Returns the checks of the points that the report covers, which are all unless the tool fell silent."""
    *whole, rest = parts
    if len(whole) != len(stops) and len(whole) + sum(map(len, parts)) < MOST_RECORDS:
        said = dict.fromkeys(record.text for part in parts for record in part if not record.places)
        found = f"{tool} reported {len(whole)} of {len(stops)} planted faults, so it cannot be trusted here"
        raise UsageError(". ".join([f"--sanitize: {found}", *said]))
    # The point that filled the report has shown enough. One that was cut short early runs again.
    covered = parts if len(rest) > MOST_RECORDS // 2 else whole
    return [Check(records, stopped) for records, stopped in zip(covered, stops, strict=False)]


def _server(program: str, tool: str, report: Path) -> ForkServer:
    variables = {
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",  # or tensors lie side by side, in used memory
        "TRITON_DISABLE_LINE_INFO": "0",
    }
    launcher = [program, "--tool", tool, "--save", str(report).replace("%", "%%"), *_OPTIONS]
    return ForkServer("cuda", launcher=launcher, variables=variables)


def _run(server: ForkServer, tool: str, tasks: Sequence[Task], timeout: float) -> list[Row | None]:
    """Returns what stopped each task's kernel."""
    worker, stops = server.workers(1, timeout)[0], []
    for task in tasks:
        stops.append(_execute(worker, task, Job(f"{_JOBS}:run_bare")))
        if obstacle := _execute(worker, task, Job(f"{_JOBS}:launch_canary", (tool,))):
            raise UsageError(f"--sanitize cannot run a kernel of its own under {tool}: {obstacle.reason}")
    worker.release()
    return stops


def _execute(worker: Worker, task: Task, job: Job) -> Row | None:
    reply = worker.execute(replace(task, job=job))
    return reply.result.rows[0] if reply.result else reply.payload  # a result tells of a crash
