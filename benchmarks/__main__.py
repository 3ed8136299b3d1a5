"""Measures each figure beside its baseline, and prints one table. Run it from the repository's root."""

import argparse
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from benchmarks import (
    commands,
    costly_points,
    fused_pass,
    growth,
    interpreter,
    large,
    latency,
    searches,
    suite,
)
from benchmarks.bench import Bench
from benchmarks.figures import Figure, table_of
from harness.errors import UsageError
from harness.workers.footprint import usable_cores

FORMAT_VERSION = 1
PIPED_WIDTH = 200

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "commands": commands.quick_commands,
    "points": growth.more_points,
    "elements": growth.more_elements,
    "memory": growth.parent_memory,
    "fuzz": searches.more_fuzzing,
    "mutate": searches.more_mutants,
    "judge": searches.more_candidates,
    "reports": commands.large_reports,
    "former-reports": commands.reports_against_former,
    "interpreter": interpreter.row_kernel,
    "recurrence": costly_points.recurrence,
    "failing-point": costly_points.failing_point,
    "statistics": fused_pass.statistics_pass,
    "small-point": latency.small_point,
    "crash": latency.crash,
    "large": large.past_int32,
    "suite": suite.shipped_suite,
    "cold-probes": suite.cold_probes,
}
GROUPS = {
    "no-gpu": [
        "commands",
        "points",
        "elements",
        "memory",
        "fuzz",
        "mutate",
        "judge",
        "reports",
        "former-reports",
        "interpreter",
        "recurrence",
        "failing-point",
    ],
    "gpu": ["statistics", "small-point", "crash", "large", "suite", "cold-probes"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    known = "; ".join(f"{group} ({', '.join(names)})" for group, names in GROUPS.items())
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {known}")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here, as they come")
    parser.add_argument(
        "-k", dest="keyword", default="", metavar="EXPR", help="suite, cold-probes: only these points"
    )
    parser.add_argument(
        "--sample", type=int, default=1, metavar="N", help="suite, cold-probes: only every Nth point"
    )
    parser.add_argument(
        "--patience", type=float, default=120, metavar="SECONDS", help="suite: when a baseline may be stopped"
    )
    arguments = parser.parse_args()
    chosen = [name for word in arguments.names or GROUPS for name in GROUPS.get(word, [word])]
    if unknown := [name for name in chosen if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {unknown[0]!r}; there are {known}")
    if arguments.sample < 1:
        parser.error(f"--sample {arguments.sample}: expected 1 or more")
    arguments.names = list(dict.fromkeys(chosen))
    return arguments


def main() -> int:
    """A missed target is a finding. The exit status is 1 only if something could not be measured."""
    arguments = parse_arguments()
    figures: list[Figure] = []
    broken = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as resources:
        bench = Bench(
            arguments.device,
            Path(scratch),
            resources,
            arguments.keyword,
            arguments.sample,
            arguments.patience,
        )
        machine = bench.server.machine
        setting = {"device": machine.device.name, "cores": usable_cores(), **machine.versions}
        for name in arguments.names:
            start = time.perf_counter()
            try:
                for figure in BENCHMARKS[name](bench):
                    figures.append(figure)
                    if arguments.json:
                        rows = [each.as_json() for each in figures]
                        stored = {"format": FORMAT_VERSION, "machine": setting, "figures": rows}
                        arguments.json.write_text(json.dumps(stored, indent=2) + "\n")
            except Exception:
                traceback.print_exc()
                broken.append(name)
            print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH)
    console.print(table_of(figures), ", ".join(f"{name} {value}" for name, value in setting.items()))
    if not bench.on_gpu and set(arguments.names) & set(GROUPS["gpu"]):
        console.print("No GPU: its benchmarks ran on the CPU at a small scale, without their time targets.")
    if broken:
        console.print(f"Not measured: {', '.join(broken)}")
    return int(bool(broken))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UsageError as error:
        sys.exit(f"error: {error}")
