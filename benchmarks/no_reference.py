"""The fault library with its references taken away: what a kernel that is held to itself gives away.

python -m benchmarks.no_reference [--dtype bfloat16] [--op rms_norm] [--probe-sound]
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from harness_kernels.faults.catalogue import FAULTS, SOUND, Fault

from harness.case.expand import expand
from harness.case.point import Point
from harness.casefile.load import builtin_folder, load_cases
from harness.casefile.uses import unused_names
from harness.results.records import FAILING, Row
from harness.trial.probing import derived_points
from harness.trial.trial import Trial
from harness.workers.machine import prepare_device

CASES = builtin_folder() / "faults"


def points_without_reference(path: Path) -> Iterator[Point]:
    (loaded,) = load_cases([path])
    case = loaded.case.replaced(reference=None)
    case = case.replaced(params={name: case.params[name] for name in case.params.keys() - unused_names(case)})
    return expand(replace(loaded, case=case))


def findings(point: Point, device: torch.device, probes: str | None) -> Iterator[tuple[str, Row]]:
    """Yields the failures and warnings at a point, and then at its probes that start with `probes`."""
    result = (trial := Trial(point, device)).result()
    derived = [] if probes is None else derived_points(trial, result)
    chosen = (each for each in derived if each.probe and each.probe.name.startswith(probes or ""))
    for each in itertools.chain([result], (Trial(each, device).result() for each in chosen)):
        yield from ((each.probe, row) for row in each.rows if row.status in (*FAILING, "warn"))


def first_finding(fault: Fault, dtype: str, device: torch.device) -> tuple[str, Row] | None:
    dtype = dtype if dtype in fault.dtypes else fault.dtypes[0]
    points = points_without_reference(CASES / f"{fault.op}.yaml")
    point = next(each for each in points if (each.params["variant"], each.dtype) == (fault.name, dtype))
    found = findings(point, device, fault.probe)
    return next((each for each in found if each[1].status in (*FAILING, fault.status)), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--op", action="append", choices=list(SOUND))
    parser.add_argument("--probe-sound", action="store_true", help="Also probe the sound variants.")
    options = parser.parse_args()
    device, ops = prepare_device("cuda" if torch.cuda.is_available() else "cpu"), options.op or SOUND
    faults = [each for each in FAULTS if each.op in ops and (device.type == "cuda" or not each.needs_gpu)]
    caught = alarms = sound = 0
    for fault in faults:
        found = first_finding(fault, options.dtype, device)
        caught += bool(found)
        told = f"{found[1].cause} {found[0]}" if found else "MISSED"
        print(f"{fault.op}:{fault.name} ({fault.fault_class}): {told}", flush=True)
    for point in (each for op in ops for each in points_without_reference(CASES / "sound" / f"{op}.yaml")):
        if point.dtype == options.dtype or not options.probe_sound:
            raised = list(findings(point, device, "" if options.probe_sound else None))
            sound, alarms = sound + 1, alarms + any(row.status in FAILING for _, row in raised)
            print(f"{point.id}: {len(raised)} findings", flush=True)
            for probe, row in raised:
                print(f"{row.status.upper()} {point.id} {probe}: {row.reason}", flush=True)
    print(f"Caught {caught} of {len(faults)} faults. Failed {alarms} of {sound} sound points.")
    return bool(alarms)


if __name__ == "__main__":
    sys.exit(main())
