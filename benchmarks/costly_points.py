"""Points that need more than the statistics: one with a reference of many steps, and those that fail."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from benchmarks.bench import WORKLOADS, Bench, passing, points_of, seconds_of
from benchmarks.figures import Figure, Target
from harness.workers.tasks import Job, Task

LINEAR_ATTENTION = Path(__file__).with_name("linear_attention.py")
SEQUENCE = ["heads", "seq", "dim"]
SLOW_DECAYS = {"shape": SEQUENCE, "init": "log_sigmoid", "mean": 3.5}
REPEATS = 5
# The op, its shape and dtype, and a variant of the fault library with the cause that it fails for.
FAULTS = (
    ("rms_norm", {"rows": 16, "hidden": 1024}, "bfloat16", "scale_held_constant", "maths"),
    ("rms_norm", {"rows": 16, "hidden": 1024}, "float32", "eps_outside_root", "maths"),
    ("matmul", {"m": 32, "n": 32, "k": 2048}, "bfloat16", "narrow_accumulator", "precision"),
)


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
    worker = bench.worker()
    for op, shape, dtype, variant, cause in FAULTS:
        path = bench.scratch / f"{variant}.yaml"
        case = {"op": op, "kernel": f"harness_kernels.faults.{op}:{op}", "shapes": [shape], "dtypes": dtype}
        path.write_text(yaml.safe_dump(case | {"params": {"variant": ["plain", variant]}}))
        sound, faulty = (Task(point, 0) for point in points_of(path))
        passing(worker, sound)
        result = worker.execute(faulty).result
        causes = {row.cause for row in result.rows if row.status == "fail"} if result else set()
        if cause not in causes:
            raise RuntimeError(f"expected {variant} to fail for its {cause}, and it failed for {causes}")
        yield Figure(
            f"A point that fails for its {cause} ({op}, {variant}, {dtype})",
            1e3 * seconds_of(partial(worker.execute, faulty), REPEATS),
            "ms",
            1e3 * seconds_of(partial(passing, worker, sound), REPEATS),
            "that point with a sound kernel",
            Target("ratio", 3),
        )
    worker.release()
