"""The probes that a run would make, found by running only the points that they start from. No torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.casefile.load import load_cases
from harness.results.records import PointResult
from harness.session.driving import ProbeExplorer, drive
from harness.session.plan import Plan
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Task, TaskReply
from harness.workers.workspace import Workspace


def planned_probes(paths: Sequence[str | Path], options: Options) -> Iterator[tuple[PointResult, list[str]]]:
    """Yields the result of each point that probes start from, with the selected probes' ids in order."""
    replies: dict[int, TaskReply] = {}

    def keep(task: Task, reply: TaskReply) -> None:
        replies[task.order] = reply

    with Workspace().importable(), ForkServer(options.device) as server:
        plan, device = Plan(load_cases(paths), options), server.machine.device
        starts = (task for task in plan.tasks(device) if task.probing)
        drive(
            ProbeExplorer(starts, keep, device, lambda probe_id: False),
            server.workers(options.jobs, options.timeout),
        )
    for _, reply in sorted(replies.items()):
        if reply.result:
            yield reply.result, [point.id for point in reply.derived if plan.selects(point.id)]
