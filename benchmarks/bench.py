"""What the benchmarks share: their options, a scratch folder and one fork server."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from harness.case.expand import expand
from harness.case.point import Point
from harness.casefile.load import load_cases
from harness.workers.local import ForkServer, LocalWorker
from harness.workers.tasks import Task, TaskReply

HARNESS = (sys.executable, "-m", "harness")
WORKLOADS = Path(__file__).with_name("workloads.py")
TIMEOUT_SECONDS = 300.0


@dataclass
class Bench:
    wanted_device: str
    scratch: Path
    resources: ExitStack
    keyword: str = ""  # these three are for the suite
    sample: int = 1
    patience: float = 120.0

    @cached_property
    def server(self) -> ForkServer:
        return self.resources.enter_context(ForkServer(self.wanted_device))

    @property
    def on_gpu(self) -> bool:
        return self.server.machine.device.kind == "cuda"

    def worker(self) -> LocalWorker:
        return self.server.workers(1, TIMEOUT_SECONDS)[0]

    def case_file(self, name: str, kernel: str = "negate", target: str = "", **keys: Any) -> Path:
        """A case for an elementwise kernel of workloads.py, unless `target` and `keys` say otherwise."""
        case = {
            "op": "negate",
            "kernel": target or f"{WORKLOADS}:{kernel}",
            "reference": f"{WORKLOADS}:negate",
            "inputs": {"x": {"shape": ["rows", "columns"]}},
            "shapes": [{"rows": 1, "columns": 8}],
        }
        path = self.scratch / f"{name}.yaml"
        path.write_text(yaml.safe_dump(case | keys, sort_keys=False))
        return path


def points_of(path: Path) -> list[Point]:
    return [point for loaded in load_cases([path]) for point in expand(loaded)]


def passing(worker: LocalWorker, task: Task) -> TaskReply:
    """The time of a point that went wrong would mean nothing."""
    outcome = worker.execute(task)
    if outcome.result and outcome.result.status != "pass":
        raise RuntimeError(f"{task.point.id}: {[(row.reason, row.detail) for row in outcome.result.rows]}")
    return outcome


def seconds_of(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_command(command: Sequence[str | Path], statuses: Sequence[int] = (0,), **options: Any) -> str:
    finished = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if finished.returncode not in statuses:
        raise RuntimeError(f"{command} exited with {finished.returncode}:\n{finished.stdout[-2000:]}")
    return finished.stdout
