"""How soon the commands that run no kernel answer, and what a large run's reports cost."""

import multiprocessing
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import report_size
from benchmarks.bench import HARNESS, Bench, run_command, seconds_of
from benchmarks.figures import Figure, Target
from harness.casefile.load import builtin_folder
from harness.gate import accept
from harness.results.files import HTML

REPEATS = 5


def quick_commands(bench: Bench) -> Iterator[Figure]:
    run, baseline = bench.scratch / "gated", bench.scratch / "baseline.csv"
    report_size.store_and_report(run, 5000)
    accept(run, baseline)
    commands: dict[str, list[str | Path]] = {
        "harness --help": ["--help"],
        "harness list, the shipped cases": ["list", builtin_folder()],
        "harness gate, 5,000 made-up rows": ["gate", run, "--baseline", baseline],
    }
    python = seconds_of(lambda: run_command([sys.executable, "-c", ""]), REPEATS)
    for name, arguments in commands.items():
        seconds = seconds_of(partial(run_command, [*HARNESS, *arguments]), REPEATS)
        yield Figure(name, seconds, "s", python, "starting Python", Target("figure", 1))


def large_reports(bench: Bench) -> Iterator[Figure]:
    few, many = bench.scratch / "few", bench.scratch / "many"
    # A process for each, so that a peak is one size's alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        (few_seconds, few_mib), (seconds, mib) = pool.map(
            report_size.store_and_report, (few, many), (5000, 50000)
        )
    name = "50,000 made-up rows"
    yield Figure(f"{name}: writing the reports", seconds, "s", few_seconds, "5,000 rows", Target("ratio", 11))
    yield Figure(f"{name}: peak memory", mib, "MiB", few_mib, "5,000 rows")
    gating = report_size.gate_seconds(many), report_size.gate_seconds(few)
    yield Figure(f"{name}: harness gate", gating[0], "s", gating[1], "5,000 rows", Target("ratio", 11))
    sizes = [(run / HTML).stat().st_size / 1e6 for run in (many, few)]
    yield Figure(f"{name}: {HTML}", sizes[0], "MB", sizes[1], "5,000 rows", Target("figure", 20))
    if not (chromium := shutil.which("chromium")):
        print("the page was not timed: no chromium on PATH", file=sys.stderr)
        return
    small = report_size.page_seconds(few / HTML, chromium)
    for step, seconds in report_size.page_seconds(many / HTML, chromium).items():
        yield Figure(f"{name}: the page {step}", seconds, "s", small[step], "5,000 rows", Target("figure", 2))


def reports_against_former(bench: Bench) -> Iterator[Figure]:
    report_size.store_and_report(run := bench.scratch / "then and now", 50000)
    then, now = report_size.seconds_then_and_now(run, bench.scratch)
    name, former = "50,000 made-up rows: writing the reports", f"commit {report_size.FORMER_COMMIT}"
    yield Figure(name, now.wall, "s", then.wall, former, Target("ratio", 1 / 5))
    yield Figure(f"{name}, in CPU time", now.cpu, "s", then.cpu, former)
