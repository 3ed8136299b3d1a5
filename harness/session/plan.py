"""Which points a run takes, and which of them its probes start from. No torch."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence

from harness.case.changes import PROBE_FAMILIES
from harness.case.expand import expand
from harness.case.point import LoadedCase, Point
from harness.case.select import keyword_filter
from harness.dtypes import DTYPES
from harness.results.records import Device
from harness.session.requirements import unmet_requirement
from harness.workers.footprint import input_elements
from harness.workers.options import Options
from harness.workers.tasks import Probing, Task

LARGEST_CHEAP_BASE = 1 << 18  # input elements; a base is run again for each of a hundred probes


class Plan:
    """Expands the cases afresh for each question, and so never holds their points."""

    def __init__(self, cases: Sequence[LoadedCase], options: Options) -> None:
        self.cases, self.options = cases, options
        self.selects = keyword_filter(options.keyword) if options.keyword else lambda point_id: True
        # A probe's name is known only once its point has run, so those that -k spells out stand in for them.
        spelt = re.findall(rf"\b(?:{'|'.join(PROBE_FAMILIES)}):[^\s()]+", options.keyword)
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
            probing = _probe_bases(self._points(loaded), device) if self.options.probe else {}
            for point in self._points(loaded):
                record, base = self.selects(point.id), probing.get((point.id, point.seed))
                if self._in_shard(order) and (record or base):
                    yield Task(point, order, self.options.oracle, record, base)
                order += 1

    def _points(self, loaded: LoadedCase) -> Iterator[Point]:
        return (
            point
            for point in expand(loaded, self.options.seed)
            if self.selects(point.id) or self._has_selected_probes(point)
        )

    def _has_selected_probes(self, point: Point) -> bool:
        if not self.options.probe:
            return False
        return f"{point.id}@" in self.options.keyword or any(
            self.selects(f"{point.id}@{probe}") for probe in self._likely_probes
        )

    def _in_shard(self, order: int) -> bool:
        return self.options.shard is None or order % self.options.shard[1] == self.options.shard[0] - 1


def _probe_bases(points: Iterator[Point], device: Device) -> dict[tuple[str, int], Probing]:
    """One point for each dtype and set of params: the plainest, and the smallest that is not degenerate."""
    groups: dict[str, dict[str, Point]] = {}
    for point in points:
        if not unmet_requirement(point, device):
            by_dtype = groups.setdefault(repr((point.params, sorted(point.absent))), {})
            by_dtype[point.dtype] = min(by_dtype.get(point.dtype, point), point, key=_awkwardness)
    bases: dict[tuple[str, int], Probing] = {}
    for by_dtype in groups.values():
        finest = min(by_dtype, key=lambda dtype: DTYPES[dtype].eps)
        narrowest = min(by_dtype, key=lambda dtype: DTYPES[dtype].bits)
        bases |= {
            (point.id, point.seed): Probing(dtype == finest, dtype == narrowest)
            for dtype, point in by_dtype.items()
        }
    return bases


def _awkwardness(point: Point) -> tuple[int, ...]:
    sizes = [size for dim in point.dims.values() for size in (dim if isinstance(dim, tuple) else [dim])]
    frozen = sum(not needed for needed in point.requires_grad.values())
    elements = input_elements(point)
    return (
        elements if elements > LARGEST_CHEAP_BASE else 0,
        point.requires.cuda,
        frozen,
        len(point.layouts),
        0 in sizes,
        sum(size < 3 for size in sizes),
        math.prod(sizes),
    )
