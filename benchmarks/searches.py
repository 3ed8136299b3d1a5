"""How the time and memory of `fuzz`, `mutate` and `judge` grow with their work, on a CPU."""

import math
import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Target
from benchmarks.growth import FLAT
from harness.fuzz.session import fuzz_cases
from harness.judging.records import Settings
from harness.judging.session import judge_files
from harness.mutate.session import mutate_cases
from harness.report import write_reports
from harness.report.progress import Progress
from harness.results.records import PointResult
from harness.shrink.search import Budget
from harness.workers.options import Options

STEADY = Target("ratio", 1.1)
SAMPLE_SECONDS = 0.1
OPTIONS = Options(device="cpu", jobs=1)

# Is given an empty folder, a scale, and what to call after each point, mutant or candidate.
Workload = Callable[[Path, int, Callable[[], None]], None]

_IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n"
_KERNEL = """
@triton.jit
def double_{number}(x, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places, places < count) * 2, places < count)
"""
_LAUNCH = """
def launch(x, number=0):
    x, out = x.contiguous(), torch.empty(x.shape, dtype=x.dtype, device=x.device)
    globals()[f"double_{number}"][(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), 256)
    return out

def reference(x):
    return 2 * x
"""
_PROBLEM = """
class Model(torch.nn.Module):
    def forward(self, x):
        return 2 * x

rows, columns = 4, 100

def get_inputs():
    return [torch.randn(rows, columns)]

def get_init_inputs():
    return []
"""
_CANDIDATE = """
class ModelNew(torch.nn.Module):
    def forward(self, x):
        return launch(x, {number})
"""


class Usage(NamedTuple):
    steps: int
    seconds: float  # of CPU in all its processes, from the end of the first step, which pays for starting
    mib: float  # the most that they held together, with each shared page counted once


def more_fuzzing(bench: Bench) -> Iterator[Figure]:
    return _growth(bench, "fuzz", "points", _fuzz)


def more_mutants(bench: Bench) -> Iterator[Figure]:
    return _growth(bench, "mutate", "mutants", _mutate)


def more_candidates(bench: Bench) -> Iterator[Figure]:
    return _growth(bench, "judge", "candidates", _judge)


def _growth(bench: Bench, command: str, noun: str, workload: Workload) -> Iterator[Figure]:
    few, many = (_usage_of(workload, bench.scratch / f"{command}{scale}", scale) for scale in (1, 10))
    name, baseline = f"harness {command}, {many.steps:,} {noun}", f"{few.steps:,} {noun}"
    each = [1e3 * usage.seconds / (usage.steps - 1) for usage in (many, few)]
    yield Figure(f"{name}: CPU time for each after the first", each[0], "ms", each[1], baseline, STEADY)
    yield Figure(f"{name}: peak memory of all processes", many.mib, "MiB", few.mib, baseline, FLAT)


def _usage_of(workload: Workload, folder: Path, scale: int) -> Usage:
    context = multiprocessing.get_context("spawn")
    steps = context.Value("i", 0)
    (process := context.Process(target=_work, args=(workload, folder, scale, steps))).start()
    root, starting, peak = psutil.Process(process.pid), 0.0, 0
    seconds: dict[int, float] = {}  # as each process was last seen
    while process.is_alive():
        held = 0
        for member in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):  # it has just ended
                seconds[member.pid] = sum(member.cpu_times()[:2])
                held += member.memory_full_info().pss
        peak = max(peak, held)
        if steps.value and not starting:
            starting = sum(seconds.values())
        process.join(SAMPLE_SECONDS)
    if process.exitcode:
        raise RuntimeError(f"{workload.__name__} exited with {process.exitcode}")
    return Usage(steps.value, sum(seconds.values()) - starting, peak / 2**20)


def _work(workload: Workload, folder: Path, scale: int, steps: Any) -> None:
    def count() -> None:
        steps.value += 1

    folder.mkdir()
    # So that the larger run does not find the smaller one's kernels compiled.
    os.environ.update(TRITON_CACHE_DIR=str(folder / "triton"), HARNESS_CACHE_DIR=str(folder / "cache"))
    workload(folder, scale, count)


def _case(folder: Path, kernels: int) -> Path:
    """Writes a case with a point for each of its kernels, which are alike."""
    sources = "".join(_KERNEL.format(number=number) for number in range(kernels))
    (folder / "doubling.py").write_text(_IMPORTS + sources + _LAUNCH)
    case = {
        "op": "double",
        "kernel": "doubling.py:launch",
        "reference": "doubling.py:reference",
        "backward": False,
        "inputs": {"x": {"shape": ["rows", "columns"]}},
        "params": {"number": list(range(kernels))},
        "domains": {"number": list(range(kernels))},
        "shapes": [{"rows": 4, "columns": 100}],
        "dims": {"rows": {"max": 16}, "columns": {"max": 1000}},  # so that later points are no larger
    }
    (path := folder / "double.yaml").write_text(yaml.safe_dump(case))
    return path


def _fuzz(folder: Path, scale: int, on_step: Callable[[], None]) -> None:
    class Counting(Progress):
        def advance(self, result: PointResult) -> None:
            on_step()

    out, budget = folder / "out", Budget(runs=300 * scale - 1, seconds=math.inf)  # beside the declared point
    if fuzz_cases([_case(folder, 1)], out, OPTIONS, budget, "", Counting(), print).failures:
        raise RuntimeError("a failure ended the search")
    write_reports(out)


def _mutate(folder: Path, scale: int, on_step: Callable[[], None]) -> None:
    (case,) = mutate_cases([_case(folder, 2 * scale)], OPTIONS, lambda *_: on_step())
    if not case.outcomes:
        raise RuntimeError(f"no mutant was tried: {case.failure}")


def _judge(folder: Path, scale: int, on_step: Callable[[], None]) -> None:
    (problem := folder / "problem.py").write_text(_IMPORTS + _PROBLEM)
    candidates = [folder / f"candidate_{number}.py" for number in range(3 * scale)]
    for number, path in enumerate(candidates):
        path.write_text(_IMPORTS + _KERNEL.format(number=number) + _LAUNCH + _CANDIDATE.format(number=number))
    judged = judge_files(
        problem,
        candidates,
        Settings("cpu"),
        on_progress=lambda so_far: on_step() if so_far.candidates else None,
    )
    if others := [each for each in judged.candidates if each.verdict != "right"]:
        raise RuntimeError(f"expected every candidate to be right: {others[0]}")
