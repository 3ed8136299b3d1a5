"""Points that need more than the statistics: one with a reference of many steps, and those that fail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.bench import WORKLOADS, Bench, passing, points_of, seconds_of
from benchmarks.figures import Figure, Target
from harness.casefile.load import builtin_folder
from harness.results.causes import Cause
from harness.workers.tasks import Job, Task

LINEAR_ATTENTION = Path(__file__).with_name("linear_attention.py")
SEQUENCE = ["heads", "seq", "dim"]
SLOW_DECAYS = {"shape": SEQUENCE, "init": "log_sigmoid", "mean": 3.5}
REPEATS = 5
NARROW_ACCUMULATOR = """
op: matmul
kernel: harness_kernels.faults.matmul:matmul
params: {variant: narrow_accumulator}
shapes: {m: 32, n: 32, k: 2048}
dtypes: bfloat16
"""


def recurrence(bench: Bench) -> Iterator[Figure]:
    path = bench.case_file(
        "recurrence",
        op="gla",
        reference=f"{LINEAR_ATTENTION}:stepwise",
        inputs=dict.fromkeys("qkv", SEQUENCE) | {"g": SLOW_DECAYS},
        shapes=[{"heads": 2, "seq": 144, "dim": 32}],
        dtypes=["bfloat16", "float32"],
        target=f"{LINEAR_ATTENTION}:Chunked",
    )
    worker = bench.worker()
    for point in points_of(path):
        passing(worker, task := Task(point, 0))
        timing = Job(f"{WORKLOADS}:time_the_user_s_code", (REPEATS,))
        yield Figure(
            f"A point whose reference is a recurrence of 144 steps, in {point.dtype}",
            seconds_of(partial(passing, worker, task), REPEATS),
            "s",
            passing(worker, replace(task, job=timing)).payload,
            "the kernel and both references alone, forward and backward",
            None if bench.on_gpu else Target("ratio", 3),
        )
    worker.release()


def failing_point(bench: Bench) -> Iterator[Figure]:
    """Times each point of the fault library that fails as declared, beside the same with a sound kernel."""
    worker, long_sum = bench.worker(), bench.scratch / "long_sum.yaml"
    long_sum.write_text(NARROW_ACCUMULATOR)
    timed: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for path in (*sorted((builtin_folder() / "faults").glob("*.yaml")), long_sum):
        for point in points_of(path):
            faulty = Task(point, 0)
            result = worker.execute(faulty).result if point.dtype != "float16" else None
            if result and result.status == "fail":
                sound = Task(replace(point, params={**point.params, "variant": "plain"}), 0)
                passing(worker, sound)
                failing_s, sound_s = (
                    seconds_of(partial(worker.execute, task), 3) for task in (faulty, sound)
                )
                timed[any(row.cause == Cause.PRECISION for row in result.rows)].append((failing_s, sound_s))
    worker.release()
    for names_a_line, pairs in timed.items():
        kind = "fail for their precision, with a line to blame" if names_a_line else "fail otherwise"
        pairs.sort(key=lambda pair: pair[0] / pair[1])
        for which, (failing_s, sound_s) in (("median", pairs[len(pairs) // 2]), ("worst", pairs[-1])):
            yield Figure(
                f"The {which} of {len(pairs)} points that {kind}",
                1e3 * failing_s,
                "ms",
                1e3 * sound_s,
                "that point with a sound kernel",
                Target("ratio", 3),
            )
