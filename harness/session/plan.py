"""Which points a run takes, which of them this machine can run, and which its probes start from. No torch."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec

from packaging.requirements import Requirement

from harness.case.changes import PROBE_FAMILIES
from harness.case.expand import expand
from harness.case.point import LoadedCase, Point
from harness.case.select import keyword_filter
from harness.dtypes import DTYPES
from harness.probes.neighbourhood import Probing
from harness.results.causes import Cause
from harness.results.records import Device, PointResult, Row
from harness.trial.result import stopped_result
from harness.workers.footprint import input_elements, least_bytes
from harness.workers.options import Options
from harness.workers.tasks import Task

LARGEST_CHEAP_BASE = 1 << 18  # input elements; a base is run again for each of a hundred probes
THOROUGH_SHARES = 4  # of a budget, to one for each other dtype


class Plan:
    """Expands the cases afresh for each question, and so never holds their points."""

    def __init__(self, cases: Sequence[LoadedCase], options: Options) -> None:
        self.cases, self.options = cases, options
        self.selects = keyword_filter(options.keyword) if options.keyword else lambda point_id: True
        # A probe's name is known only once its point has run, so those that -k spells out stand in for them.
        self._spelt = spelt = re.findall(rf"\b(?:{'|'.join(PROBE_FAMILIES)}):[^\s()]+", options.keyword)
        self._likely_probes = [*(f"{family}:" for family in PROBE_FAMILIES), *spelt]
        everything = hashlib.sha256()
        self.count = 0
        for order, point in enumerate(point for loaded in cases for point in self._points(loaded)):
            everything.update(f"{point.seed}:{point.id}\n".encode())
            self.count += self._in_shard(order) and self.selects(point.id)
        self.digest = everything.hexdigest()[:12]

    def tasks(self, device: Device) -> Iterator[Task]:
        order = 0
        for loaded in self.cases:
            probing = _probe_bases(self._points(loaded), device, self._spelt) if self.options.probe else {}
            for point in self._points(loaded):
                record, base = self.selects(point.id), probing.get((point.id, point.seed))
                if self._in_shard(order) and (record or base):
                    yield Task(
                        point,
                        order,
                        self.options.oracle,
                        record,
                        base,
                        unrounded=self.options.unrounded != "off",
                    )
                order += 1

    def _points(self, loaded: LoadedCase) -> Iterator[Point]:
        points = expand(loaded, self.options.seed)
        return (point for point in points if self.selects(point.id) or self._has_selected_probes(point))

    def _has_selected_probes(self, point: Point) -> bool:
        if not self.options.probe:
            return False
        likely = (f"{point.id}@{probe}" for probe in self._likely_probes)
        return f"{point.id}@" in self.options.keyword or any(map(self.selects, likely))

    def _in_shard(self, order: int) -> bool:
        return self.options.shard is None or order % self.options.shard[1] == self.options.shard[0] - 1


def _probe_bases(points: Iterator[Point], device: Device, named: list[str]) -> dict[tuple[str, int], Probing]:
    """Picks a point to probe for each dtype and set of params: the plainest and smallest not degenerate."""
    groups: dict[str, dict[str, Point]] = {}
    for point in points:
        if not unmet_requirement(point, device):
            by_dtype = groups.setdefault(repr((point.params, sorted(point.absent))), {})
            by_dtype[point.dtype] = min(by_dtype.get(point.dtype, point), point, key=_awkwardness)
    bases: dict[tuple[str, int], Probing] = {}
    # Words tend to choose another kernel, so each set of them has a budget of its own.
    groups_of_a_kernel = Counter(_words(next(iter(by_dtype.values()))) for by_dtype in groups.values())
    for by_dtype in groups.values():
        finest = min(by_dtype, key=lambda dtype: DTYPES[dtype].eps)
        narrowest = min(by_dtype, key=lambda dtype: DTYPES[dtype].bits)
        for dtype, point in by_dtype.items():
            share = (THOROUGH_SHARES if dtype == finest else 1) / (THOROUGH_SHARES + len(by_dtype) - 1)
            share /= groups_of_a_kernel[_words(point)]
            bases[point.id, point.seed] = Probing(dtype == finest, dtype == narrowest, share, tuple(named))
    return bases


def _words(point: Point) -> str:
    return repr({name: value for name, value in point.params.items() if isinstance(value, str)})


def _awkwardness(point: Point) -> tuple[int, ...]:
    sizes = [size for dim in point.dims.values() for size in (dim if isinstance(dim, tuple) else [dim])]
    frozen = sum(not needed for needed in point.requires_grad.values())
    elements = input_elements(point)
    cost = (elements if elements > LARGEST_CHEAP_BASE else 0, point.requires.cuda)
    degeneracy = (0 in sizes, sum(size < 3 for size in sizes))
    return *cost, frozen, len(point.layouts), *degeneracy, math.prod(sizes)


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
