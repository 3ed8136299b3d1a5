"""A whole audit: from case files, through the points worth running, to each case's findings. No torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.audit.records import CaseAudit, PointAudit
from harness.audit.suggest import suggest
from harness.case.expand import expand
from harness.case.point import LoadedCase, Point
from harness.case.select import keyword_filter
from harness.casefile.load import load_cases
from harness.errors import Exit
from harness.results.outcome import gravest, row_status
from harness.results.records import FAILING, Device, PointResult
from harness.session.driving import replies_to
from harness.session.plan import settled_without_running
from harness.workers.footprint import input_elements
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task, Worker
from harness.workers.workspace import Workspace

AUDIT = Job("harness.audit.jobs:audit_point")
MEASURE = Job("harness.audit.jobs:measure_point")
QUICK_ELEMENTS = 1 << 18
SEEDS = 3


def audit_cases(paths: Sequence[str | Path], options: Options, suggests: bool) -> Iterator[CaseAudit]:
    selects = keyword_filter(options.keyword)
    with Workspace().importable(), ForkServer(options.device) as server:
        cases = load_cases(paths)
        workers = server.workers(options.jobs, options.timeout)
        for loaded in cases:
            if points := [point for point in expand(loaded, options.seed) if selects(point.id)]:
                yield _audit_case(loaded, points, server.machine.device, workers, suggests)


def exit_status(audits: Sequence[CaseAudit]) -> Exit:
    points = [point for audit in audits for point in audit.points]
    tensors = [tensor for point in points for tensor in point.tensors]
    if failed := [row for point in points for row in point.result.rows if row.status in FAILING]:
        return gravest(row_status(row, strict=False) for row in failed)
    if any(tensor.accepts_zeros for tensor in tensors):
        return Exit.FAILED
    if not any(tensor.faults for tensor in tensors):
        return Exit.NOTHING_COMPARED
    return Exit.OK if all(audit.suggestion.complete for audit in audits if audit.suggestion) else Exit.FAILED


def _audit_case(
    loaded: LoadedCase, points: list[Point], device: Device, workers: Sequence[Worker], suggests: bool
) -> CaseAudit:
    runnable = [point for point in points if not settled_without_running(point, device)]
    if not runnable:
        skipped = settled_without_running(points[0], device)
        assert skipped
        return CaseAudit(loaded, len(points), [PointAudit(points[0], skipped, [])])
    audited = [PointAudit(*run) for run in _run(AUDIT, representatives(runnable), workers)]
    if not suggests:
        return CaseAudit(loaded, len(points), audited)
    runs = _run(MEASURE, measured_points(runnable), workers)
    return CaseAudit(loaded, len(points), audited, suggest(loaded.case, runs, len(points) - len(runnable)))


def _run(
    job: Job, points: Iterable[Point], workers: Sequence[Worker]
) -> list[tuple[Point, PointResult, Any]]:
    replies = replies_to((Task(point, order, job=job) for order, point in enumerate(points)), workers)
    return [(task.point, reply.result, reply.payload or []) for task, reply in replies if reply.result]


def representatives(points: Iterable[Point]) -> list[Point]:
    """Picks the largest quick point for each dtype and set of tiers, as a fraction allows most there."""

    def group(point: Point) -> object:
        return point.dtype, [
            point.matches({key: listed for key, listed in tier.when.items() if key != "tensor"})
            for tier in point.case.tolerances
        ]

    return _best_of_each(points, group)


def measured_points(points: Iterable[Point]) -> list[Point]:
    """Picks each dtype, shape and set of params, over several seeds. Layouts seldom change rounding."""
    distinct = _best_of_each(points, lambda point: (point.names, sorted(point.absent)))
    return [
        replace(point, seed=point.seed + offset)
        for point in distinct
        for offset in range(max(SEEDS, point.case.seeds))
    ]


def _best_of_each(points: Iterable[Point], group: Callable[[Point], object]) -> list[Point]:
    best: dict[str, Point] = {}
    for point in points:
        key = repr(group(point))
        best[key] = min(best.get(key, point), point, key=_rank)
    return list(best.values())


def _rank(point: Point) -> tuple[int, ...]:
    elements = input_elements(point)
    missing = len(point.absent) + sum(not needed for needed in point.requires_grad.values())
    is_slow = elements > QUICK_ELEMENTS
    return not elements, missing, is_slow, elements if is_slow else -elements, len(point.layouts)
