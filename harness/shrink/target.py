"""Finds the one failing point that `-k` names. No torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.case.point import LoadedCase, Point
from harness.errors import UsageError
from harness.report.text import counted, one_line
from harness.results.causes import NOT_THE_KERNEL
from harness.results.records import FAILING, Device, PointResult
from harness.session.driving import Enough, ProbeExplorer, drive
from harness.session.plan import Plan
from harness.shrink.confirm import first_failure
from harness.workers.options import Options
from harness.workers.tasks import Task, TaskReply, Worker

MOST_LISTED = 4
Test = Callable[[Point, PointResult], object]


def find_failure(
    cases: Sequence[LoadedCase], options: Options, device: Device, worker: Worker
) -> tuple[Point, PointResult]:
    failing: dict[str, tuple[Point, PointResult]] = {}
    others: list[PointResult] = []

    def note(point: Point, result: PointResult) -> bool:
        if result.status in FAILING:
            failing.setdefault(point.id, (point, result))
        else:
            others.append(result)
        return len(failing) == MOST_LISTED

    run_until(note, cases, options, device, worker)
    if len(failing) > 1:
        listed = "".join(f"\n  {point_id}" for point_id in failing)
        raise UsageError(f"several points fail; name one with -k, such as:{listed}")
    if not failing:
        raise UsageError(_why_none(options, others))
    [(point, result)] = failing.values()
    if not is_shrinkable(result):
        reason = one_line(first_failure(result).reason)
        raise UsageError(f"{point.id} shows no fault of the kernel to shrink: {reason}")
    return point, result


def is_shrinkable(result: PointResult) -> bool:
    row = first_failure(result)
    return row.cause not in NOT_THE_KERNEL and row.stage != "import"


def run_until(
    is_enough: Test, cases: Sequence[LoadedCase], options: Options, device: Device, worker: Worker
) -> bool:
    """Runs the selected points, with no known failure excused, and returns whether one was enough."""
    unexcused = [replace(loaded, case=loaded.case.replaced(known_failures=[])) for loaded in cases]
    plan = Plan(unexcused, options)
    found = False

    def hear(task: Task, reply: TaskReply) -> None:
        nonlocal found
        # A parent that fails stands in for its probes, as it has none.
        counts = reply.result and (task.record or reply.result.status in (*FAILING, "skip"))
        if found := bool(counts and reply.result and is_enough(task.point, reply.result)):
            raise Enough

    drive(ProbeExplorer(plan.tasks(device), hear, device, plan.selects), [worker])
    return found


def _why_none(options: Options, results: list[PointResult]) -> str:
    if not results:
        return f"-k {options.keyword!r} matches no point; `harness list` prints the ids"
    first = results[0]
    if all(result.status == "skip" for result in results):
        return f"{first.id} is skipped here, so there is nothing to shrink: {one_line(first.rows[0].reason)}"
    several = f"none of {counted(len(results), 'point')} fails"
    subject = f"{first.id} does not fail" if len(results) == 1 else several
    return f"{subject} on {first.backend} with --seed {options.seed}, so there is nothing to shrink"
