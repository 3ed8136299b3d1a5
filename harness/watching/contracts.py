"""Runs the contract checks on the calls that a suite made, in workers, after its tests. No torch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from harness.capturing.journal import Settings, written_cases
from harness.casefile.load import load_cases
from harness.report.text import counted, one_line
from harness.results.causes import NOT_THE_KERNEL, RAISED
from harness.results.records import FAILING, Row
from harness.results.store import read_results
from harness.session.run import run_cases
from harness.workers.options import Options


def contract_lines(settings: Settings, options: Options) -> Iterator[str]:
    """Yields each kernel's findings, one of each cause, and what it overwrites."""
    if not (cases := written_cases(settings)):
        yield "No call of a custom kernel was recorded."
        return
    paths = [settings.out / f"{name}.yaml" for name in cases]
    run_cases(paths, out := settings.scratch / "results", replace(options, unrounded="off"))
    found: dict[tuple[str, str], tuple[Row, str]] = {}
    checked = set()
    for result in read_results(out):
        checked |= {result.case} if result.checks else set()
        for row in result.rows:
            if row.status in (*FAILING, "warn") or not result.checks:
                found.setdefault((cases[result.case].kernel, row.cause), (row, cases[result.case].text))
    broken = set()
    for (kernel, _), (row, place) in found.items():
        is_unchecked = row.status == "skip" or row.cause in (*RAISED, *NOT_THE_KERNEL)
        broken |= {kernel} if row.status in FAILING and not is_unchecked else set()
        yield one_line(f"{'SKIP' if is_unchecked else row.status.upper()} {kernel}: {row.reason}")
        yield from [one_line(f"    called at {place}")] * bool(place)
    overwritten: dict[str, set[str]] = defaultdict(set)
    for loaded in load_cases(paths):
        overwritten[cases[loaded.case.name].kernel].update(loaded.case.mutates)
    yield from (
        one_line(f"NOTE {kernel} may overwrite {', '.join(sorted(names))}")
        for kernel, names in overwritten.items()
        if names
    )
    kernels = counted(len({cases[name].kernel for name in checked}), "kernel")
    yield f"{len(broken)} of {kernels} broke a contract ({counted(len(checked), 'call')} run again)."
