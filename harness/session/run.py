"""A whole run: from case files to a folder of results, even if it is interrupted. No torch."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from harness.case.changes import PLAN_VERSION
from harness.casefile.load import load_cases
from harness.errors import UsageError
from harness.results.records import Device, RunInfo, Selection
from harness.results.store import ResultWriter
from harness.session.driving import drive
from harness.session.plan import Plan
from harness.session.provenance import Provenance, commit
from harness.session.recorder import Recorder, Watcher, resuming
from harness.session.resume import Ledger
from harness.session.sanitizing import Sanitizer
from harness.trial.result import digest, shown
from harness.workers.cluster import cluster_workers
from harness.workers.local import ForkServer, LocalWorker
from harness.workers.options import Options
from harness.workers.tasks import Machine, Worker
from harness.workers.workspace import Workspace

GRACE_SECONDS = 10.0


def run_cases(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    command: str = "",
    watcher: Watcher | None = None,
    on_device: Callable[[Device], None] | None = None,
) -> RunInfo:
    """Runs cases into `out`, unless `on_device` refuses first. Ctrl-C gives an `interrupted` run."""
    started, clock = datetime.now(UTC), time.perf_counter()
    with repeats_ignored(), Workspace().importable(), ExitStack() as stack:
        # All that precedes `_workers` takes place while the server imports torch.
        is_local = not options.in_process and options.ray is None
        server = stack.enter_context(ForkServer(options.device)) if is_local else None
        plan = Plan(load_cases(paths), options)
        provenance, revision = Provenance(plan.cases), commit()
        machine, workers = _workers(server, plan, provenance, stack)
        if options.oracle == "device" and machine.device.kind != "cuda":
            raise UsageError("--oracle device needs a GPU, and this run has none")
        run = Sanitizer(machine.device, options).drive if options.sanitize else drive
        if watcher:
            watcher.show_waits(lambda: [each.waits_for for each in workers if isinstance(each, LocalWorker)])
        if on_device:
            on_device(machine.device)
        info = RunInfo(
            command=command,
            selection=_selection(paths, plan, provenance),
            planned=plan.count,
            device=machine.device,
            versions=machine.versions,
            commit=revision,
            started=started.isoformat(timespec="seconds"),
        )
        ledger = Ledger(plan, machine, provenance.fingerprints)
        keeps = resuming(ledger, options, out) if options.resume else None
        writer = stack.enter_context(ResultWriter(out, info, keeps))
        recorder = Recorder(plan, machine.device, ledger, writer, watcher)
        try:
            run(recorder.explorer(), workers)
            writer.finish("complete", time.perf_counter() - clock, writer.recorded)
        except BaseException as error:
            with suppress(UsageError):  # on a full disk this fails too, and would hide the advice in `error`
                planned = max(recorder.planned, writer.recorded)
                writer.finish("interrupted", time.perf_counter() - clock, planned)
            if not isinstance(error, KeyboardInterrupt):
                raise
        return writer.info


def _workers(
    server: ForkServer | None, plan: Plan, provenance: Provenance, stack: ExitStack
) -> tuple[Machine, Sequence[Worker]]:
    options = plan.options
    if server:
        return server.machine, server.workers(options.jobs, options.timeout)
    if options.ray is not None:
        cases = [loaded.case for loaded in plan.cases]
        return stack.enter_context(cluster_workers(options, cases, provenance.sources))
    from harness.workers.in_process import InProcessWorker

    worker = InProcessWorker(options.device)
    return worker.machine, [worker]


def _selection(paths: Sequence[str | Path], plan: Plan, provenance: Provenance) -> Selection:
    chosen = {name: value for name, value in vars(plan.options).items() if name in Selection.model_fields}
    content = digest(plan.digest, provenance.content)
    return Selection(paths=list(map(shown, paths)), plan=PLAN_VERSION, digest=content, **chosen)


@contextmanager
def repeats_ignored(lasting: bool = True) -> Iterator[None]:
    """Keeps an impatient second Ctrl-C from cutting short the report that the first one asked for.

    A `lasting` handler stays once it has fired, for the reports. Of nested blocks the outer one counts.
    """
    fired = -math.inf

    def interrupt(number: int, frame: object) -> None:
        nonlocal fired
        if time.monotonic() - fired > GRACE_SECONDS:
            fired = time.monotonic()
            raise KeyboardInterrupt

    ours = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    numbers = [number for number in ours if signal.getsignal(number) is signal.default_int_handler]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in () if lasting and fired > -math.inf else numbers:
            signal.signal(number, signal.default_int_handler)
