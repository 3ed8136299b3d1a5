"""comparison.py's figures, with their targets."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Target


def statistics_pass(bench: Bench) -> Iterator[Figure]:
    # In a process that ends, and so gives the GPU's memory back to the other benchmarks.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = pool.submit(_measure, bench.server.machine.device.kind).result()
    for row in rows:
        target = _target_of(row) if bench.on_gpu and row["name"].startswith("All statistics") else None
        yield Figure(row["name"], row["figure"], row["unit"], row["baseline"], row["baseline_name"], target)


def _measure(device: str) -> list[dict[str, Any]]:
    from benchmarks.comparison import measure_comparison

    return measure_comparison(device)


def _target_of(row: dict[str, Any]) -> Target:
    if row["unit"] == "MiB":
        return Target("figure", 64)
    return Target("ratio", 1 / 30 if row["baseline_name"] == "torch ops" else 1.3)
