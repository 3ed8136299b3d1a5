"""`harness.judge`: the command of the same name, from Python. No torch."""

import os
from collections.abc import Iterable
from numbers import Real
from pathlib import Path

from harness.errors import UsageError
from harness.judging.records import Judged, Settings
from harness.judging.session import judge_files
from harness.workers.options import checked_options

PathLike = str | os.PathLike[str]


def judge(
    problem: PathLike,
    *candidates: PathLike | Iterable[PathLike],
    workloads: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
    timeout: float = Settings.timeout,
    aligned: bool = False,
    allow_torch: bool = False,
    untrusted: bool = False,
    memory: float = Settings.memory,
) -> Judged:
    """Judges each candidate file for a KernelBench, flashinfer-bench or SOL-ExecBench problem.

    A candidate that fails raises nothing: see `.candidates`, `.exit_status` or `.model_dump()`.
    """
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in candidates)
    paths = [Path(path) for group in groups for path in group]
    if not paths:
        raise UsageError("harness.judge: name at least one candidate")
    if not (isinstance(memory, Real) and 1 <= memory <= 1e6):
        raise UsageError(f"`memory` is {memory!r}; expected 1 GiB or more")
    checked_options(device=device, seed=seed, timeout=timeout)
    settings = Settings(device, seed, timeout, aligned, allow_torch, untrusted, memory)
    return judge_files(Path(problem), paths, settings, Path(workloads) if workloads else None)
