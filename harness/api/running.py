"""`harness.run`: the command of the same name, from Python. No torch."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from harness.casefile.load import builtin_folder
from harness.errors import UsageError
from harness.gate import compare, load_baseline
from harness.report import write_reports
from harness.report.changes import with_baseline
from harness.report.table import to_frame
from harness.results.files import locked
from harness.results.outcome import exit_status, with_gate
from harness.results.store import read_results
from harness.session.run import repeats_ignored, run_cases
from harness.workers.options import checked_options

if TYPE_CHECKING:
    import pandas

PathLike = str | os.PathLike[str]


def run(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    out: PathLike | None = None,
    k: str = "",
    device: str = "auto",
    oracle: str = "auto",
    probe: bool = False,
    jobs: int | None = None,
    timeout: float = 300.0,
    seed: int = 0,
    strict: bool = False,
    in_process: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | str | None = None,
    ray: str | None = None,
    baseline: PathLike | None = None,
    builtin: bool = False,
    unrounded: str = "auto",
    sanitize: bool = False,
) -> "pandas.DataFrame":
    """Runs case files or folders, and returns the rows of results.csv. Files are left only in `out`.

    A kernel that fails raises nothing: see the `status` column, or `frame.attrs["exit_status"]`.
    """
    given: Iterable[PathLike] = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [*(os.fspath(path) for path in given), *([str(builtin_folder())] if builtin else [])]
    if not files:
        raise UsageError("harness.run: name at least one case file or folder, or pass builtin=True")
    if resume and out is None:
        raise UsageError("harness.run: `resume` needs the `out` of the run to go on with")
    options = checked_options(**locals(), keyword=k)
    on_device = load_baseline(Path(baseline)).check_device if baseline else None
    with repeats_ignored(lasting=False), ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()) if out is None else out)
        info = run_cases(files, folder, options, f"harness.run({files!r})", on_device=on_device)
        stack.enter_context(locked(folder))
        changes = compare(folder, Path(baseline)) if baseline else None
        if out is not None:
            write_reports(folder, changes)
        if info.state == "interrupted":
            raise KeyboardInterrupt
        frame = to_frame(with_baseline(read_results(folder), changes))
        status = exit_status(read_results(folder), strict)
    frame.attrs["exit_status"] = int(with_gate(status, changes))
    return frame
