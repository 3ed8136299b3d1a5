"""Asks a GPU for its answers."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue

import torch
import triton

from benchmarks.conformance.catalogue import all_programs, batches
from benchmarks.conformance.programs import Outcome, Program, Refusal
from benchmarks.conformance.records import TRITON_RELEASE, Record, read_records, write_records
from benchmarks.conformance.running import run
from harness.backends.cuda.toolchain import nvrtc_version
from harness.workers.footprint import usable_cores


def bring_up_to_date(path: Path) -> None:
    """Records the programs that are new or changed. An interruption keeps what has been recorded."""
    if not torch.cuda.is_available():
        sys.exit("error: recording needs a GPU, and there is none here")
    machine = f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, CUDA {nvrtc_version()}"
    records = read_records(path) if path.exists() else {}
    record = records.setdefault(TRITON_RELEASE, Record(machine, {}))
    if record.machine != machine:
        sys.exit(f"error: {path} is from {record.machine}, and this is {machine}; name a new file")
    programs = {program.key: program for program in all_programs().values()}
    record.outcomes = {key: outcome for key, outcome in record.outcomes.items() if key in programs}
    try:
        for program, outcome in _recorded([it for key, it in programs.items() if key not in record.outcomes]):
            record.outcomes[program.key] = outcome
    finally:
        write_records(path, records)
        print(f"{path} has {len(record.outcomes):,} of {len(programs):,} programs from {machine}")


def _recorded(programs: Sequence[Program]) -> Iterator[tuple[Program, Outcome]]:
    """Runs the programs on the GPU, compiling on every core. One that kills its process is a refusal."""
    context = get_context("forkserver")
    context.set_forkserver_preload([__name__])
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    for _ in range(usable_cores()):
        idle.put(ProcessPoolExecutor(1, context))

    def in_a_worker(batch: list[Program]) -> list[Outcome]:
        worker = idle.get()
        try:
            return worker.submit(_run_on_gpu, [str(program) for program in batch]).result()
        except RuntimeError as error:  # a crash, or a fault that leaves the CUDA context useless
            worker.shutdown()
            worker = ProcessPoolExecutor(1, context)
            return [Refusal(f"{type(error).__name__}: {error}")] * len(batch)
        finally:
            idle.put(worker)

    work, threads = batches(programs), ThreadPoolExecutor(usable_cores())
    try:
        for batch, outcomes in zip(work, threads.map(in_a_worker, work), strict=True):
            yield from zip(batch, outcomes, strict=True)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _run_on_gpu(names: list[str]) -> list[Outcome]:
    return run([all_programs()[name] for name in names], "cuda")
