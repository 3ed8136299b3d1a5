"""A whole run: from case files to a folder of results. No torch."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from harness.casefile.load import load_cases
from harness.errors import UsageError
from harness.results.records import Device, RunInfo, Selection
from harness.results.store import ResultWriter
from harness.session.driving import drive
from harness.session.interrupts import repeats_ignored
from harness.session.plan import Plan
from harness.session.provenance import Provenance, commit
from harness.session.recorder import Recorder, Watcher
from harness.session.resume import Ledger
from harness.trial.result import digest, shown
from harness.workers.cluster import cluster_workers
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Machine, Worker
from harness.workers.workspace import Workspace


def run_cases(
    paths: Sequence[str | Path],
    out: Path,
    options: Options,
    command: str = "",
    watcher: Watcher | None = None,
    on_device: Callable[[Device], None] = lambda device: None,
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
        writer = stack.enter_context(ResultWriter(out, info, ledger.keeps if options.resume else None))
        recorder = Recorder(plan, machine.device, ledger, writer, watcher)
        try:
            drive(recorder.explorer(), workers)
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
    options = plan.options
    return Selection(
        paths=[shown(path) for path in paths],
        keyword=options.keyword,
        probe=options.probe,
        seed=options.seed,
        shard=options.shard,
        oracle=options.oracle,
        strict=options.strict,
        digest=digest(plan.digest, provenance.content),
    )
