"""The kernels and jobs that the benchmarks hand to workers."""

import ctypes
import statistics
import time
from collections.abc import Callable

import torch

from benchmarks.plain import PlainPoint
from harness.case.point import Point
from harness.results.records import PointResult
from harness.trial.trial import Trial


def negate(x: torch.Tensor) -> torch.Tensor:
    return -x


def segfault(x: torch.Tensor) -> None:
    ctypes.string_at(0)


def negate_with_mismatches(x: torch.Tensor, planted: int) -> torch.Tensor:
    """Spread evenly, from the first element to the last."""
    out = -x
    places = torch.arange(planted, device=x.device) * (x.numel() - 1) // (planted - 1)
    out.view(-1)[places] += 8
    return out


def time_the_user_s_code(
    point: Point, device: torch.device, on_stage: object, repeats: int
) -> tuple[None, float]:
    """Median seconds for the kernel, eager and float64, forward and backward, with nothing compared."""
    plain, times = PlainPoint(point, device), []
    for _ in range(repeats):
        start = time.perf_counter()
        for side in (plain.eager, plain.kernel, lambda: plain.float64(torch.device("cpu"))):
            side()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return None, statistics.median(times)


def trial_with_peak(
    point: Point, device: torch.device, on_stage: Callable[[str], None]
) -> tuple[PointResult | None, int | None]:
    """With the most bytes that a fresh worker's GPU held at once."""
    result = Trial(point, device, on_stage=on_stage).result()
    return result, torch.cuda.max_memory_allocated() if device.type == "cuda" else None
