"""Finds the one failing point that `-k` names. No torch."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.case.point import LoadedCase, Point
from harness.errors import UsageError
from harness.report.text import counted, one_line
from harness.results.records import FAILING, Device, PointResult
from harness.session.plan import Plan, settled_without_running
from harness.shrink.symptom import Symptom
from harness.workers.options import Options
from harness.workers.tasks import Task, TaskReply, Worker

MOST_LISTED = 4
NOT_THE_KERNEL = ("case", "internal", "reference", "memory")


def find_failure(
    cases: Sequence[LoadedCase], options: Options, device: Device, worker: Worker
) -> tuple[Point, PointResult]:
    failing: dict[str, tuple[Point, PointResult]] = {}
    others = []
    for point, result in selected_results(cases, options, device, worker):
        if result.status not in FAILING:
            others.append(result)
        elif point.id not in failing:
            failing[point.id] = point, result
        if len(failing) == MOST_LISTED:
            break
    if len(failing) > 1:
        listed = "".join(f"\n  {point_id}" for point_id in failing)
        raise UsageError(f"several points fail; name one with -k, such as:{listed}")
    if not failing:
        raise UsageError(_why_none(options, others))
    [(point, result)] = failing.values()
    row = Symptom.of(result).row
    if row.cause in NOT_THE_KERNEL or row.reason.startswith("importing"):
        raise UsageError(f"{point.id} shows no fault of the kernel to shrink: {one_line(row.reason)}")
    return point, result


def selected_results(
    cases: Sequence[LoadedCase], options: Options, device: Device, worker: Worker
) -> Iterator[tuple[Point, PointResult]]:
    """A known failure counts as a failure. A parent that fails stands in for its probes, as it has none."""
    unexcused = [
        replace(loaded, case=loaded.case.model_copy(update={"known_failures": []})) for loaded in cases
    ]
    plan = Plan(unexcused, options)
    for declared in plan.tasks(device):
        tasks = deque([declared])
        while tasks:
            task = tasks.popleft()
            settled = settled_without_running(task.point, device)
            reply = TaskReply(settled) if settled else worker.execute(task)
            tasks += (Task(point, task.order) for point in reply.derived if plan.selects(point.id))
            if reply.result and (task.record or reply.result.status in (*FAILING, "skip")):
                yield task.point, reply.result


def _why_none(options: Options, results: list[PointResult]) -> str:
    if not results:
        return f"-k {options.keyword!r} matches no point; `harness list` prints the ids"
    first = results[0]
    if all(result.status == "skip" for result in results):
        return f"{first.id} is skipped here, so there is nothing to shrink: {one_line(first.rows[0].reason)}"
    subject = (
        f"{first.id} does not fail"
        if len(results) == 1
        else f"none of {counted(len(results), 'point')} fails"
    )
    return f"{subject} on {first.backend} with --seed {options.seed}, so there is nothing to shrink"
