"""What a large run costs to store, report and gate, on made-up results.

python -m benchmarks.report_size [--rows 5000 50000] [--out DIR]
"""

import argparse
import multiprocessing
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.dtypes import FLOATS
from harness.gate import accept
from harness.report import write_reports
from harness.results.files import HTML, RESULTS, RUN
from harness.results.records import Device, Element, ErrorMap, PointResult, Row, RunInfo, Stats, TierResult
from harness.results.store import ResultWriter

DTYPES = ("float32", "float16", "bfloat16")
COMPARISONS = tuple(product(("out", "grad.x"), ("eager", "host")))
CASES = 40
FAILING_SHARE = 0.05
MAP_SIDE = 16
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
FORMER_COMMIT = "13c5e6f"  # which read the results four times over, into pydantic's models

_TIME_THE_REPORTS = """
import os, sys
from harness.report import write_reports
before = os.times()
write_reports(sys.argv[1])
after = os.times()
print(after.elapsed - before.elapsed, sum(after[:4]) - sum(before[:4]))
"""


def made_up_row(rng: np.random.Generator, dtype: str, tensor: str, against: str, failing: bool) -> Row:
    """Every figure is random, so nothing compresses better than real results would."""
    error = FLOATS[dtype].eps * rng.uniform(0.2, 0.3) * (100 if failing else 1)
    on_host = against == "host"
    cells = (error * rng.uniform(0, 4, (MAP_SIDE, MAP_SIDE))).tolist()
    stats = Stats(
        elements=65536,
        max_abs=error * rng.uniform(3, 5),
        max_rel=error * rng.uniform(2, 200),
        max_ulp=rng.uniform(0.5, 4),
        rel_rms=error,
        worst=[
            Element(index=rng.integers(256, size=2).tolist(), got=value + error, expected=value)
            for value in rng.normal(size=5 if on_host else 1)
        ],
        ulp_histogram=rng.integers(10000, size=8).tolist() if on_host else None,
        error_map=ErrorMap(rows=256, columns=256, cells=cells, cell_rows=16, cell_columns=16)
        if on_host
        else None,
    )
    fraction = rng.uniform(0.02, 0.5) if failing else rng.uniform(0, 0.01)
    return Row(
        status="fail" if failing else "pass",
        tensor=tensor,
        against="host" if on_host else "eager",
        reason=f"{fraction:.2%} of the elements mismatch, the worst by {stats.max_abs:.3g}" * failing,
        cause="tolerance" * failing,
        tensor_dtype=dtype,
        stats=stats,
        eager_stats=stats.model_copy(update={"worst": [], "error_map": None}) if on_host else None,
        tiers=[TierResult(kind="mismatch", measured=fraction, limit=0.0175, holds=not failing, atol=0.01)],
    )


def made_up_results(points: int) -> Iterator[PointResult]:
    rng = np.random.default_rng(0)
    for order in range(points):
        case, dtype = f"kernel_{order * CASES // points}", DTYPES[order % len(DTYPES)]
        dims = {"rows": int(rng.integers(1, 4096)), "hidden": order + 1}
        shape = "-".join(f"{name}={size}" for name, size in dims.items())
        failing = rng.random() < FAILING_SHARE
        yield PointResult(
            order=order,
            id=f"{case}[{dtype}-{shape}]",
            case=case,
            op=case,
            dtype=dtype,
            shape=shape,
            dims=dict(dims),
            backend="cpu",
            rerun=f"harness run cases/{case}.yaml -k '{case}[{dtype}-{shape}]'",
            rows=[made_up_row(rng, dtype, tensor, against, failing) for tensor, against in COMPARISONS],
        )


def store_and_report(directory: Path, rows: int) -> tuple[float, float]:
    """Seconds for the four reports, and the process's peak memory in MiB."""
    points = rows // len(COMPARISONS)
    with ResultWriter(directory, RunInfo(device=Device(kind="cpu", name="made up"))) as writer:
        for result in made_up_results(points):
            writer.append(result)
        writer.finish("complete", 0.0, points)
    start = time.perf_counter()
    write_reports(directory)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class Seconds(NamedTuple):
    wall: float
    cpu: float


def seconds_then_and_now(directory: Path, scratch: Path) -> tuple[Seconds, Seconds]:
    """Times the reports of one run by FORMER_COMMIT's code and by today's: the better of two turns each."""
    checkout, former = Path(__file__).parents[1], scratch / FORMER_COMMIT
    archive = subprocess.check_output(["git", "archive", FORMER_COMMIT, "harness"], cwd=checkout)
    (run := former / "run").mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive, cwd=former, check=True)
    for name in (RUN, RESULTS):  # it refuses a later format, though it would pass over the later keys
        with (directory / name).open("rb") as source, (run / name).open("wb") as copy:
            copy.writelines(re.sub(rb'^(\s*\{?"format": ?)\d+', rb"\g<1>1", line) for line in source)

    def seconds(code: Path, results: Path) -> Seconds:
        command: list[str | Path] = [sys.executable, "-c", _TIME_THE_REPORTS, results]
        return Seconds(*map(float, subprocess.check_output(command, cwd=code).split()))

    then, now = zip(*((seconds(former, run), seconds(checkout, directory)) for _ in range(2)), strict=True)
    return min(then), min(now)


def gate_seconds(directory: Path) -> float:
    baseline = directory / "baseline.csv"
    accept(directory, baseline)
    harness = Path(sys.executable).with_name("harness")
    start = time.perf_counter()
    subprocess.run([harness, "gate", directory, "--baseline", baseline], check=True, capture_output=True)
    return time.perf_counter() - start


def page_seconds(page_path: Path, chromium: str) -> dict[str, float]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS).new_page()
        steps = {
            "opens": (lambda: page.goto(page_path.resolve().as_uri()), "#lines tbody tr"),
            "searches": (lambda: page.fill("[name=q]", "kernel_7["), "#chart svg"),
            "shows a tensor": (lambda: page.dispatch_event("#lines tbody tr", "click"), "dialog canvas"),
        }
        seconds = {}
        for name, (act, outcome) in steps.items():
            start = time.perf_counter()
            act()
            page.wait_for_selector(outcome)
            seconds[name] = time.perf_counter() - start
        return seconds


def measure(directory: Path, rows: int) -> None:
    # A process of its own, so that the peak memory is this size's alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak = pool.submit(store_and_report, directory, rows).result()
    print(f"{rows:,} rows")
    print(f"  reports written in {seconds:.1f} s, with a peak of {peak:.0f} MiB")
    print(f"  harness gate takes {gate_seconds(directory):.2f} s")
    print(f"  {HTML} is {(directory / HTML).stat().st_size / 1e6:.1f} MB")
    if chromium := shutil.which("chromium"):
        for name, seconds in page_seconds(directory / HTML, chromium).items():
            print(f"  the page {name} in {seconds:.2f} s")
    else:
        print("  the page was not timed: no chromium on PATH")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for rows in arguments.rows:
            measure((arguments.out or Path(scratch)) / str(rows), rows)


if __name__ == "__main__":
    main()
