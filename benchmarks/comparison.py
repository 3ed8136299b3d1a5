"""The statistics pass beside its baselines: `python -m benchmarks.comparison`."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from harness.measure import measure
from harness.measure.fused import launch
from harness.measure.measurement import Comparison, Threshold

THRESHOLDS = (Threshold(0.01, 0.1), Threshold(0.001, 0.002))
LARGE_SHAPES = {"cuda": (1 << 14, 1 << 14), "cpu": (1 << 11, 1 << 11)}
MIB = 1 << 20


def measure_comparison(device: str) -> list[dict[str, Any]]:
    """Rows of name, figure, unit, baseline and baseline_name. Times are medians of wall time."""
    large = make_comparison(LARGE_SHAPES[device], device)
    small = [make_comparison(shape, device) for shape in ((7, 33), (7, 33), (330,))]
    if measure([large])[0].float64.mismatches != tuple(in_torch_ops(large)[: len(THRESHOLDS)]):
        raise AssertionError("the pass and its baseline count different mismatches")

    work = f"All statistics of 2^{large.got.numel().bit_length() - 1} bfloat16 elements, two references"
    elapsed = milliseconds(lambda: measure([large]), device)
    reading, torch_ops = reading_time(large, device), milliseconds(lambda: in_torch_ops(large), device)
    rows = [
        (work, elapsed, "ms", reading, "reading them at copy bandwidth"),
        (work, elapsed, "ms", torch_ops, "torch ops"),
    ]
    if device == "cuda":
        # Queued back to back, the kernels hide the Python around them.
        kernels = (
            milliseconds(lambda: [launch.queue_fast(large, launch.Tuning()) for _ in range(10)], device) / 10
        )
        rows.append((f"{work}: the kernels alone", kernels, "ms", reading, "reading them at copy bandwidth"))
        ours, theirs = extra_mib(lambda: measure([large])), extra_mib(lambda: in_torch_ops(large))
        rows.append((f"{work}: extra memory", ours, "MiB", theirs, "torch ops"))
        # Errors beyond every threshold leave the pass no count to skip.
        wrong = replace(large, got=large.got * 1.5)
        elapsed = milliseconds(lambda: measure([wrong]), device)
        rows.append(
            ("The same with every element wrong", elapsed, "ms", reading, "reading them at copy bandwidth")
        )
    ours = milliseconds(lambda: measure(small), device, repeats=200)
    theirs = milliseconds(lambda: [in_torch_ops(each) for each in small], device, repeats=200)
    rows.append(("Three comparisons of a few hundred elements", ours, "ms", theirs, "torch ops"))
    return [
        dict(zip(("name", "figure", "unit", "baseline", "baseline_name"), row, strict=True)) for row in rows
    ]


def make_comparison(shape: tuple[int, ...], device: str) -> Comparison:
    generator = torch.Generator(device).manual_seed(0)
    float64 = torch.randn(shape, dtype=torch.float64, device=device, generator=generator)
    return Comparison(float64.bfloat16(), float64, (float64 * 1.002).bfloat16(), THRESHOLDS)


def in_torch_ops(comparison: Comparison) -> list[float]:
    """Only the mismatch counts, the largest error and the relative RMS, against each reference."""
    assert comparison.eager is not None
    got, figures = comparison.got.double(), []
    for reference in (comparison.float64, comparison.eager.double()):
        error, magnitude = (got - reference).abs(), reference.abs()
        figures += [(error > each.atol + each.rtol * magnitude).sum().double() for each in THRESHOLDS]
        figures += [error.max(), (error.square().sum() / reference.square().sum()).sqrt()]
    return torch.stack(figures).tolist()


def reading_time(comparison: Comparison, device: str) -> float:
    """The time to read the three tensors, at the rate at which a copy reads and writes."""
    float64, copy = comparison.float64, torch.empty_like(comparison.float64)
    copying = milliseconds(lambda: copy.copy_(float64), device)
    return copying * (float64.nbytes + 2 * comparison.got.nbytes) / (2 * float64.nbytes)


def milliseconds(work: Callable[[], object], device: str, repeats: int = 15) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def extra_mib(work: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - before) / MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=LARGE_SHAPES, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    device = parser.parse_args().device
    print(torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads")
    for row in measure_comparison(device):
        print("{name}: {figure:.2f} {unit} ({baseline_name}: {baseline:.2f} {unit})".format(**row))


if __name__ == "__main__":
    main()
