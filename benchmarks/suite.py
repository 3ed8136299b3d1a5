"""The shipped cases through `harness run`, beside a plain pytest file that makes the same comparisons."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import HARNESS, Bench, run_command, seconds_of
from benchmarks.figures import Figure, Target
from harness.results.store import read_results, read_run

SPEED_UP = 3
COLD_OVERHEAD = 2
UNROUNDED_OVERHEAD = 1.3


def shipped_suite(bench: Bench) -> Iterator[Figure]:
    out = bench.scratch / "suite"
    command = _shipped(bench, out)
    first, warm = (seconds_of(lambda: run_command(command, (0, 1))) for _ in range(2))
    device, name = read_run(out).device.kind, f"The shipped suite{_described(bench, out)}, caches warm"
    yield Figure(name, warm, "s", first, "the run before it, which filled the caches")
    without = seconds_of(lambda: run_command([*command, "--unrounded", "off"], (0, 1)))
    overhead = Target("ratio", UNROUNDED_OVERHEAD) if device == "cuda" else None
    yield Figure(name, warm, "s", without, "--unrounded off", overhead)

    # The plain file makes no unrounded comparison, so neither does the run that is held to it.
    alike = f"{name}, --unrounded off"
    seconds, outcome = _plain_pytest(bench, device, max(bench.patience, 1.1 * SPEED_UP * without))
    target = Target("ratio", 1 / SPEED_UP) if device == "cuda" else None
    yield Figure(alike, without, "s", seconds, f"plain pytest with the device's float64 ({outcome})", target)
    nothing = seconds_of(lambda: run_command([*command, "--shard", "1/1000"], (0, 1, 5)))
    yield Figure("One point in a thousand of it: starting up and writing the reports", nothing, "s")


def cold_probes(bench: Bench) -> Iterator[Figure]:
    out, caches = bench.scratch / "probes", bench.scratch / "empty-caches"
    folders = {
        name: str(caches / name) for name in ("HARNESS_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
    }
    command = [*_shipped(bench, out), "--probe"]
    cold, warm = (
        seconds_of(lambda: run_command(command, (0, 1), env=os.environ | folders)) for _ in range(2)
    )
    yield Figure(
        f"The shipped cases' probes{_described(bench, out)}, caches empty",
        cold,
        "s",
        warm,
        "the same again, caches warm",
        Target("ratio", COLD_OVERHEAD) if bench.on_gpu else None,
    )


def _shipped(bench: Bench, out: Path) -> list[str]:
    selection = ["-k", bench.keyword, "--shard", f"1/{bench.sample}"]
    return [*HARNESS, "run", "--builtin", "--device", bench.wanted_device, "--out", str(out), *selection]


def _described(bench: Bench, out: Path) -> str:
    """Returns the selection, and the statuses of the run in `out`."""
    statuses = Counter(result.status for result in read_results(out) if result.status != "skip")
    chosen = f", -k {bench.keyword!r}" * bool(bench.keyword) + f", 1 point in {bench.sample}" * (
        bench.sample > 1
    )
    return f"{chosen} ({', '.join(f'{count:,} {status}' for status, count in statuses.items())})"


def _plain_pytest(bench: Bench, device: str, patience: float) -> tuple[float, str]:
    settings = {"device": device, "keyword": bench.keyword, "sample": bench.sample}
    file = Path(__file__).with_name("plain_suite.py")
    start = time.perf_counter()
    try:
        output = run_command(
            [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", file],
            (0, 1),
            # Whatever plugins are installed here are no part of the baseline's cost.
            env=os.environ | {"PLAIN_SUITE": json.dumps(settings), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            timeout=patience,
        )
    except subprocess.TimeoutExpired:
        return patience, "stopped unfinished, so a lower bound"
    seconds = time.perf_counter() - start
    for line in re.findall(r"^(?:FAILED|ERROR) .*", output, re.M):
        print(line, file=sys.stderr)
    return seconds, ", ".join(re.findall(r"\d+ (?:passed|failed|error)", output.splitlines()[-1]))
