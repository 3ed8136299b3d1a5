"""Whether this machine can run a point at all. No torch."""

from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from harness.case.point import Point
from harness.results.causes import Cause
from harness.results.records import Device, PointResult, Row
from harness.trial.result import stopped_result
from harness.workers.footprint import least_bytes


def settled_without_running(point: Point, device: Device) -> PointResult | None:
    if reason := unmet_requirement(point, device):
        row = Row(status="skip", cause=Cause.REQUIRES, reason=reason)
    elif (needed := least_bytes(point)) > device.memory_bytes:
        reason = (
            "too large for memory: its inputs, with their copies and float64 forms, need "
            f"{needed / 2**30:.3g} GiB, and {device.name} has {device.memory_bytes / 2**30:.3g} GiB"
        )
        row = Row(status="skip" if point.probe else "error", cause=Cause.MEMORY, reason=reason)
    else:
        return None
    return stopped_result(point, row, device.kind)


def unmet_requirement(point: Point, device: Device) -> str:
    requires = point.requires
    if requires.cuda and device.kind != "cuda":
        return "requires cuda"
    if requires.capability and (device.capability or (0, 0)) < requires.capability:
        return "requires compute capability {}.{}".format(*requires.capability)
    return next((f"requires {package}" for package in requires.packages if not _is_installed(package)), "")


@cache
def _is_installed(package: str) -> bool:
    requirement = Requirement(package)
    module = requirement.name.replace("-", "_").partition(".")[0]
    if find_spec(module) is None:
        return False
    if not requirement.specifier:
        return True
    for distribution in (module, *metadata.packages_distributions().get(module, ())):
        with suppress(metadata.PackageNotFoundError):
            return requirement.specifier.contains(metadata.version(distribution), prereleases=True)
    return False
