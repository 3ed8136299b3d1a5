"""The Triton interpreter against Triton's own, on a grid of rows."""

import os
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.bench import Bench
from benchmarks.figures import Figure, Target

ROWS = 1000
WIDTHS = (128, 1000)


def row_kernel(bench: Bench) -> Iterator[Figure]:
    for width in WIDTHS:
        # A process for each, since the harness takes over the launches of Triton's interpreter too.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            ours, theirs = pool.map(_seconds, (width, width), (True, False))
        name = f"Softmax of {ROWS:,} rows of {width:,} with no GPU, a program for each"
        yield Figure(name, ours * 1e3, "ms", theirs * 1e3, "Triton's interpreter", Target("ratio", 1 / 80))


def _seconds(width: int, is_ours: bool) -> float:
    if not is_ours:
        os.environ["TRITON_INTERPRET"] = "1"
    import torch

    from benchmarks.row_softmax import softmax

    if is_ours:
        from harness.backends.triton import prepare

        prepare("cpu")
    x = torch.randn(ROWS, width)
    torch.testing.assert_close(softmax(x), x.softmax(-1))
    calls = 10 if is_ours else 1
    return min(timeit.repeat(lambda: softmax(x), timer=time.process_time, number=calls, repeat=2)) / calls
