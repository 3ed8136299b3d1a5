"""A whole audit: from case files to each case's findings. No torch."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.audit.points import measured_points, representatives
from harness.audit.records import CaseAudit, PointAudit
from harness.audit.suggest import suggest
from harness.case.expand import expand
from harness.case.point import LoadedCase, Point
from harness.case.select import keyword_filter
from harness.casefile.load import load_cases
from harness.errors import Exit
from harness.results.causes import Cause
from harness.results.records import FAILING, Device, PointResult
from harness.session.driving import replies_to
from harness.session.requirements import settled_without_running
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task, Worker
from harness.workers.workspace import Workspace

AUDIT = Job("harness.audit.jobs:audit_point")
MEASURE = Job("harness.audit.jobs:measure_point")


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
    causes = {row.cause for point in points for row in point.result.rows if row.status in FAILING}
    if Cause.INTERNAL in causes:
        return Exit.INTERNAL
    if Cause.CASE in causes:
        return Exit.USAGE
    if causes or any(tensor.accepts_zeros for tensor in tensors):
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
) -> list[tuple[Point, PointResult, list[Any]]]:
    replies = replies_to((Task(point, order, job=job) for order, point in enumerate(points)), workers)
    return [(task.point, reply.result, reply.payload or []) for task, reply in replies if reply.result]
