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

SPEED_UP = 5
UNROUNDED_OVERHEAD = 1.3


def shipped_suite(bench: Bench) -> Iterator[Figure]:
    out = bench.scratch / "suite"
    selection = ["-k", bench.keyword, "--shard", f"1/{bench.sample}"]
    command = [*HARNESS, "run", "--builtin", "--device", bench.wanted_device, "--out", str(out), *selection]
    first, warm = (seconds_of(lambda: run_command(command, (0, 1))) for _ in range(2))
    device = read_run(out).device.kind
    statuses = Counter(result.status for result in read_results(out))
    del statuses["skip"]
    chosen = [f"-k {bench.keyword!r}"] * bool(bench.keyword) + [f"1 point in {bench.sample}"] * (
        bench.sample > 1
    )
    tally = ", ".join(f"{count} {status}" for status, count in statuses.items())
    name = f"The shipped suite{''.join(f', {part}' for part in chosen)} ({tally}), caches warm"
    yield Figure(name, warm, "s", first, "the run before it, which filled the caches")
    without = seconds_of(lambda: run_command([*command, "--unrounded", "off"], (0, 1)))
    overhead = Target("ratio", UNROUNDED_OVERHEAD) if device == "cuda" else None
    yield Figure(name, warm, "s", without, "--unrounded off", overhead)

    # Long enough that a baseline which is cut short has already settled the target.
    patience = max(bench.patience, 1.1 * SPEED_UP * warm)
    if device == "cuda":
        seconds, outcome = _plain_pytest(bench, device, "cuda", patience)
        yield Figure(name, warm, "s", seconds, f"plain pytest, the GPU's float64 ({outcome})")
    seconds, outcome = _plain_pytest(bench, device, "cpu", patience)
    target = Target("ratio", 1 / SPEED_UP) if device == "cuda" else None
    yield Figure(name, warm, "s", seconds, f"plain pytest, host float64 ({outcome})", target)


def _plain_pytest(bench: Bench, device: str, float64: str, patience: float) -> tuple[float, str]:
    settings = {"device": device, "float64": float64, "keyword": bench.keyword, "sample": bench.sample}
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
