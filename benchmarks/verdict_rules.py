"""Scores the unrounded run and the bound beside five common rules, on the same results of the same kernels.

The kernels are this project's own fault library. Only faults whose symptom is a wrong value count,
since no tolerance can see an overwritten input.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from harness_kernels.faults.catalogue import FAULTS, SOUND

from harness.case.expand import expand
from harness.case.point import Point
from harness.casefile.load import builtin_folder, load_cases
from harness.probes.neighbourhood import Probing
from harness.results.records import PointResult
from harness.trial.probing import derived_points
from harness.trial.trial import Trial
from harness.verdict.comparison import TensorComparison
from harness.verdict.tiers import fraction_holds
from harness.workers.footprint import usable_cores
from harness.workers.machine import describe_machine, prepare_device

OURS = "the unrounded run and the bound"
SAME_MATHS = "no different in exact arithmetic"
EXACT = 1e-12  # relative RMS
VALUE_PROBES = ("size", "values", "indices", "upstream")
NOT_VALUES = ("overwrites", "out of bounds", "missing gradient", "no launch", "state kept", "unwritten")


def _assert_close(item: TensorComparison) -> bool:
    got, eager = (_comparable(tensor) for tensor in (item.got, item.eager))
    try:
        torch.testing.assert_close(got, eager, equal_nan=True)
    except AssertionError:
        return False
    return True


def _comparable(tensor: torch.Tensor | None) -> torch.Tensor:
    assert tensor is not None
    return tensor.bfloat16() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


def _within(item: TensorComparison, atol: float, rtol: float, fraction: float = 0.0) -> bool:
    close = torch.isclose(item.got.double(), _comparable(item.eager).double(), rtol, atol, equal_nan=True)
    return fraction_holds(int((~close).sum()), close.numel(), fraction)


def _bitsandbytes(item: TensorComparison) -> bool:
    if item.name.startswith("grad."):
        return _within(item, 0.015, 0.1)
    return _within(item, 0.01, 0.1, 0.0175) and _within(item, 0.035, 0.2, 0.001)


def _times_eagers(factor: float, figure: str) -> Callable[[TensorComparison], bool]:
    def holds(item: TensorComparison) -> bool:
        kernel, eager = item.measurement.float64, item.measurement.eager_own
        assert eager is not None
        as_finite = kernel.unexpected_nonfinite <= eager.unexpected_nonfinite
        return as_finite and getattr(kernel.stats, figure) <= factor * getattr(eager.stats, figure)

    return holds


RULES: dict[str, Callable[[TensorComparison], bool]] = {
    "`assert_close` defaults": _assert_close,
    "`allclose` at 1e-2": lambda item: _within(item, 1e-2, 1e-2),
    "bitsandbytes' tiers": _bitsandbytes,
    "twice eager's largest error": _times_eagers(2, "max_abs"),
    "three times eager's RMS error": _times_eagers(3, "rel_rms"),
}


def _rejecting(trial: Trial, result: PointResult) -> set[str]:
    rules = {name for name, holds in RULES.items() if not all(map(holds, trial.comparisons))}
    return rules | ({OURS} if any(row.against and row.status == "fail" for row in result.rows) else set())


def _has_the_same_maths(result: PointResult) -> bool:
    rows = [row for row in result.rows if row.against == "unrounded"]
    return bool(rows) and all(row.stats and row.stats.rel_rms < EXACT for row in rows)


def rejections(point: Point, device_kind: str) -> tuple[set[str], set[str]]:
    """The rules that reject the kernel at its declared point, and there or on any awkward input."""
    torch.set_num_threads(1)
    device = prepare_device(device_kind)
    trial = Trial(point, device)
    result = trial.result()
    declared = _rejecting(trial, result)
    anywhere = set(declared)
    # Every rule meets the same inputs, so a failure here must not keep the others from being derived.
    for derived in derived_points(trial, result.model_copy(update={"rows": []}), Probing(thorough=False)):
        if derived.probe and derived.probe.name.startswith(VALUE_PROBES) and len(anywhere) <= len(RULES):
            probed = Trial(derived, device)
            anywhere |= _rejecting(probed, probed.result())
    if OURS not in declared and _has_the_same_maths(result):
        declared.add(SAME_MATHS)
    return declared, anywhere


def _points() -> Iterator[tuple[bool, Point]]:
    faulty = {
        (fault.op, fault.name)
        for fault in FAULTS
        if fault.probe in (None, *VALUE_PROBES)
        and not fault.needs_gpu
        and not fault.fault_class.startswith(NOT_VALUES)
    }
    folder = builtin_folder() / "faults"
    for loaded in load_cases([folder, folder / "sound"]):
        for point in expand(loaded):
            op, variant = point.origin.path.stem, point.params["variant"]
            if (op, variant) in faulty or variant in SOUND[op]:
                yield variant in SOUND[op], point


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    device = describe_machine("auto").device
    is_sound, points = zip(*_points(), strict=True)
    with ProcessPoolExecutor(parser.parse_args().jobs, get_context("spawn")) as pool:
        outcomes = list(pool.map(rejections, points, [device.kind] * len(points)))
    sound = sum(is_sound)
    print(f"{device.name}: {sound} sound and {len(points) - sound} faulty kernels, counting each dtype\n")
    print(
        "| Rule | False alarms, declared | Faults caught, declared | False alarms, awkward | Faults "
        "caught, awkward |"
    )
    print("|---|---|---|---|---|")
    for rule in (OURS, *RULES):
        counts = [
            sum(
                rule in outcome[inputs]
                for outcome, kind in zip(outcomes, is_sound, strict=True)
                if kind == wanted
            )
            for inputs in (0, 1)
            for wanted in (True, False)
        ]
        print(f"| {rule} | {' | '.join(map(str, counts))} |")
    labelled = list(zip(points, is_sound, outcomes, strict=True))
    passing = [(point, first) for point, right, (first, _) in labelled if not right and OURS not in first]
    same = sum(SAME_MATHS in first for _, first in passing)
    print(f"\nOf the {len(passing)} faults that pass as declared, {same} are {SAME_MATHS} there.")
    for point, right, (first, anywhere) in labelled:
        if right == (OURS in anywhere):
            print(f"{'False alarm' if right else 'Never rejected'}: {point.id}")
        elif not right and not {OURS, SAME_MATHS} & first:
            print(f"Passes as declared, and may differ there: {point.id}")


if __name__ == "__main__":
    main()
