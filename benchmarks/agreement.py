"""Runs each shipped kernel on its CPU stand-in and on the GPU, with the same inputs, and compares the two."""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context

import torch

from harness.case.expand import expand
from harness.case.point import Point
from harness.casefile.load import builtin_folder, load_cases
from harness.inputs.copies import copy_tensors
from harness.measure import ulp
from harness.trial.kernel_run import KernelRun
from harness.trial.trial import Trial
from harness.workers.footprint import usable_cores
from harness.workers.machine import prepare_device


@dataclass(frozen=True)
class Agreement:
    elements: int
    differing: int
    ulps: float  # the largest difference, in ulps of the larger of the value and its tensor's RMS


def compare(point: Point) -> list[tuple[str, str, Agreement]]:
    """For each tensor: the stand-in, the dtype, and how closely the two agree."""
    torch.set_num_threads(1)
    trial = Trial(point, prepare_device("cpu"))
    result = trial.result()
    assert result and trial.run, f"{point.id}: {result}"
    gpu = prepare_device("cuda")
    names, upstream = (
        copy_tensors(tensors, lambda _, flat: flat.to(gpu))
        for tensors in (trial.prepared.inputs.names, trial.prepared.upstream)
    )
    real = KernelRun(
        replace(trial.prepared.inputs, device=gpu, names=names | {"device": gpu}), point.case
    ).complete(upstream)
    return [
        (result.backend, str(tensor.dtype).removeprefix("torch."), _agreement(tensor, other.cpu()))
        for name, tensor in trial.run.tensors.items()
        if tensor is not None and tensor.numel() and (other := real.tensors[name]) is not None
    ]


def _agreement(stand_in: torch.Tensor, real: torch.Tensor) -> Agreement:
    first, second = stand_in.double(), real.double()
    differs = (first != second) & ~(first.isnan() & second.isnan())
    size = second.abs().clamp(min=second.nan_to_num(0, 0, 0).square().mean().sqrt())
    steps = ((first - second).abs() / ulp(size, real.dtype)).nan_to_num(torch.inf)[differs]
    return Agreement(real.numel(), int(differs.sum()), steps.max().item() if len(steps) else 0.0)


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("error: this compares a CPU with a GPU, and there is no GPU here")
    cases = load_cases([builtin_folder()])
    points = [point for loaded in cases for point in expand(loaded) if not point.requires.cuda]
    groups: dict[tuple[str, str], list[tuple[Agreement, str]]] = defaultdict(list)
    with ProcessPoolExecutor(min(usable_cores(), 8), get_context("spawn")) as pool:
        for point, tensors in zip(points, pool.map(compare, points, chunksize=4), strict=True):
            for backend, dtype, agreement in tensors:
                groups[backend, dtype].append((agreement, point.case.name))
    covered = {point.case.name for point in points}
    print(f"{torch.cuda.get_device_name()}: {len(points)} points of {len(covered)} cases")
    print(
        "Cases with no point for a CPU: "
        f"{', '.join(sorted({c.case.name for c in cases} - covered)) or 'none'}\n"
    )
    print("| Stand-in | dtype | Elements | Identical | Largest difference |\n|---|---|---|---|---|")
    for (backend, dtype), found in sorted(groups.items()):
        elements, differing = (
            sum(getattr(item, figure) for item, _ in found) for figure in ("elements", "differing")
        )
        worst, case = max(found, key=lambda pair: pair[0].ulps)
        largest = f"{worst.ulps:.3g} ulp (`{case}`)" if differing else "none"
        print(f"| {backend} | {dtype} | {elements:,} | {100 * (1 - differing / elements):.2f}% | {largest} |")


if __name__ == "__main__":
    main()
