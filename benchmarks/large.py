"""An elementwise op past 2^31 elements: are the counts exact, and how much memory does it take?"""

from collections.abc import Iterator

from benchmarks.bench import WORKLOADS, Bench, points_of
from benchmarks.figures import Figure, Target
from harness.workers.tasks import Job, Task

COLUMNS = 1 << 14
PLANTED = 1001
# x, the kernel's result and eager's in bfloat16; x and the result in float64.
BYTES_PER_ELEMENT = 3 * 2 + 2 * 8
GIB = 1 << 30


def past_int32(bench: Bench) -> Iterator[Figure]:
    rows = (1 << 17) + 1024 if bench.on_gpu else 257
    path = bench.case_file(
        "large",
        "negate_with_mismatches",
        shapes=[{"rows": rows, "columns": COLUMNS}],
        dtypes=["bfloat16"],
        params={"planted": PLANTED},
        backward=False,
        tolerances=[{"atol": 0.01, "rtol": 0, "max_mismatch": "0.1%"}],
    )
    worker = bench.worker()
    outcome = worker.execute(Task(points_of(path)[0], 0, job=Job(f"{WORKLOADS}:trial_with_peak")))
    worker.release()
    found = outcome.result.rows if outcome.result else []
    counts = {row.against: row.tiers[0].mismatches or 0 for row in found if row.tiers}
    if len(counts) != 2:
        raise RuntimeError(f"it was not compared with both references: {[row.reason for row in found]}")
    name = f"Negating {rows * COLUMNS:,} bfloat16 elements"
    for against, count in counts.items():
        yield Figure(f"{name}: against {against}", count, "mismatches", PLANTED, "planted", Target("exact"))
    if outcome.payload:
        tensors = rows * COLUMNS * BYTES_PER_ELEMENT / GIB
        held = "its input and three results, with the input's float64 form"
        yield Figure(
            f"{name}: peak memory", outcome.payload / GIB, "GiB", tensors, held, Target("ratio", 1.1)
        )
