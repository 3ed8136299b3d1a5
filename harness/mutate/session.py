"""A whole mutation run: from case files, through the kernel as it is, to each mutant's fate. No torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.casefile.load import load_cases
from harness.errors import Exit
from harness.mutate.hunt import HANG_FACTOR, Ground, Hunt, refuse_own_fault
from harness.mutate.records import CaseMutants, Survey, score, tally
from harness.results.outcome import exit_status as status_of_results
from harness.results.records import FAILING, PointResult
from harness.session.driving import ProbeExplorer, drive, replies_to
from harness.session.plan import Plan
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task, TaskReply, Worker
from harness.workers.workspace import Workspace

SURVEY = Job("harness.mutate.jobs:survey")
COMPILE_SECONDS = 60.0  # that a mutant may need on a GPU, where the original may have come from a cache

Runs = list[tuple[Task, PointResult]]
OnProgress = Callable[[str, int, int], object]  # hears a case, and its mutants: those settled, and all


def mutate_cases(
    paths: Sequence[str | Path], options: Options, on_progress: OnProgress = lambda *_: None
) -> Iterator[CaseMutants]:
    with Workspace().importable(), ForkServer(options.device) as server:
        for loaded in load_cases(paths):
            runs = unmutated(plan := Plan([loaded], options), server)
            if runs or plan.count:
                yield _mutate_case(loaded.case.name, runs, options, server, on_progress)


def exit_status(cases: Sequence[CaseMutants], strict: bool, min_score: float) -> Exit:
    if failures := [case.failure for case in cases if case.failure]:
        return status_of_results(failures, strict)
    percent = score(tally(outcome for case in cases for outcome in case.outcomes))
    if percent is None:
        return Exit.NOTHING_COMPARED
    return Exit.OK if percent >= min_score else Exit.FAILED


def _mutate_case(
    name: str, runs: Runs, options: Options, server: ForkServer, on_progress: OnProgress
) -> CaseMutants:
    for _, result in runs:
        if result.status in FAILING or (options.strict and result.status == "warn"):
            return CaseMutants(name, failure=result)
    limit = hang_limit(runs, server, options.timeout)
    with (
        TemporaryDirectory(prefix="harness-mutants-") as scratch,
        hired(server, options.jobs, limit) as workers,
    ):
        grounds = surveyed(runs, workers)
        hunt: Hunt = Hunt(
            grounds, Path(scratch), options.strict, lambda _: on_progress(name, len(hunt.outcomes), len(hunt))
        )
        drive(hunt, workers)
    return CaseMutants(name, len(grounds), sorted(hunt.outcomes, key=lambda outcome: outcome.mutant))


def unmutated(plan: Plan, server: ForkServer) -> Runs:
    """Runs the kernel as it is, and returns the points that were not skipped."""
    runs, device = [], server.machine.device

    def keep(task: Task, reply: TaskReply) -> None:
        if reply.result and reply.result.status != "skip" and (task.record or reply.result.status in FAILING):
            runs.append((task, reply.result))

    with hired(server, plan.options.jobs, plan.options.timeout) as workers:
        drive(ProbeExplorer(plan.tasks(device), keep, device, plan.selects), workers)
    return sorted(runs, key=lambda run: (run[0].order, run[1].probe))


def hang_limit(runs: Runs, server: ForkServer, timeout: float) -> float:
    """Returns the seconds that a mutant may take. On a CPU, a worker also times each point itself."""
    slowest = max((result.seconds for _, result in runs), default=0)
    on_gpu = server.machine.device.kind == "cuda"
    return min(timeout, HANG_FACTOR * slowest + COMPILE_SECONDS) if on_gpu else timeout


def surveyed(runs: Runs, workers: Sequence[Worker]) -> list[Ground]:
    tasks = (Task(task.point, order, job=SURVEY) for order, (task, _) in enumerate(runs))
    replies = replies_to(tasks, workers)
    for _, reply in replies:
        refuse_own_fault(reply)
    return [Ground(task.point, runs[task.order][1], reply.payload or Survey()) for task, reply in replies]


@contextmanager
def hired(server: ForkServer, jobs: int | None, timeout: float) -> Iterator[Sequence[Worker]]:
    """Gives fresh workers, and frees their memory if the block ends well. The server ends them otherwise."""
    workers = server.workers(jobs, timeout)
    yield workers
    for worker in workers:
        worker.release()
