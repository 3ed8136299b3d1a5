"""Adds compute-sanitizer's findings to each point's result before it is recorded. No torch."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from harness.case.changes import CallMode, RealSize, SpreadOffsets
from harness.case.point import Point
from harness.errors import UsageError
from harness.results.causes import Cause
from harness.results.records import FAILING, Device, PointResult, Row
from harness.session.driving import Explorer
from harness.trial.excerpts import with_excerpt
from harness.verdict.point import with_known_failures
from harness.workers.options import Options
from harness.workers.sanitizer.reports import rows_for
from harness.workers.sanitizer.tools import Check, find_sanitizer, run_tools
from harness.workers.scheduler import Scheduler
from harness.workers.tasks import Task, TaskReply, Worker

BATCH = 128  # points for each start of the tools


class Sanitizer:
    def __init__(self, device: Device, options: Options) -> None:
        self._program, self._timeout = _require_tools(device, options), options.timeout

    def drive(self, explorer: Explorer, workers: Sequence[Worker]) -> None:
        """As `driving.drive`, but the explorer hears of a batch only once the tools have run it too."""
        declared, derived = iter(explorer.start()), deque[Task]()
        while True:
            batch = [derived.popleft() for _ in range(min(BATCH, len(derived)))]
            batch += islice(declared, BATCH - len(batch))
            if not batch:
                return
            for task, reply in self._sanitized(_replies(batch, workers)):
                derived += explorer.follow(task, reply)

    def _sanitized(self, replies: list[tuple[Task, TaskReply]]) -> list[tuple[Task, TaskReply]]:
        wanted = [(task, reply) for task, reply in replies if _is_wanted(task, reply)]
        finished = [(task, reply) for task, reply in replies if not _is_wanted(task, reply)]
        checked = run_tools(self._program, [task for task, _ in wanted], self._timeout)
        for (task, reply), checks in zip(wanted, checked, strict=True):
            assert reply.result
            result = with_checks(task.point, reply.result, checks)
            probes = [] if result.status in FAILING else reply.derived
            finished.append((task, replace(reply, result=result, derived=probes)))
        return finished


def with_checks(point: Point, result: PointResult, checks: Mapping[str, Check]) -> PointResult:
    """Adds each tool's records as rows. A tool that found nothing counts only if it saw the whole run."""
    rows, covered = [], []
    for tool, check in checks.items():
        found = rows_for(tool, check.records)
        troubles = [check.stopped.reason] if check.stopped else [record.text for record in check.records]
        if found or not troubles:
            rows += found
            covered.append(tool)
        elif result.status not in (*FAILING, "xfail"):
            reason = f"{tool} did not check the whole point: {troubles[0]}"
            rows.append(Row(status="warn", cause=Cause.INCONCLUSIVE, reason=reason))
    rows = [with_excerpt(row) for row in with_known_failures(point, rows, "cuda")]
    return result.model_copy(update={"rows": result.rows + rows, "checks": result.checks + covered})


def _require_tools(device: Device, options: Options) -> str:
    """Returns the path of compute-sanitizer, if this run can use it."""
    if options.in_process or options.ray is not None:
        raise UsageError("--sanitize starts workers of its own, so it excludes --in-process and --ray")
    if device.kind != "cuda":
        raise UsageError("--sanitize needs a GPU, and this run has none")
    return find_sanitizer()


def _replies(tasks: list[Task], workers: Sequence[Worker]) -> list[tuple[Task, TaskReply]]:
    replies = []

    def keep(task: Task, reply: TaskReply) -> list[Task]:
        replies.append((task, reply))
        return []

    Scheduler(tasks, workers, keep).run()
    return sorted(replies, key=lambda pair: pair[0].order)


def _is_wanted(task: Task, reply: TaskReply) -> bool:
    # A bare run makes none of these changes, and so would only repeat the declared point's.
    is_a_repeat = any(task.point.change(kind) for kind in (CallMode, RealSize, SpreadOffsets))
    if reply.result is None or not task.record or is_a_repeat:
        return False
    stops = (row for row in reply.result.rows if row.status != "skip" and row.cause != Cause.TIMEOUT)
    return bool(reply.result.checks) or any(row.stage in ("kernel", "comparison") for row in stops)
