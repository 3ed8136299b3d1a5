"""What the page's panel shows of each point, in chunks that it unpacks on demand.

They take as long as all the rest of the reports, so another process makes those of a large run meanwhile.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from harness.report.changes import with_baseline
from harness.report.page.data import MAX_TEXT, chunks_of, gauge, packed
from harness.report.page.heatmaps import Heatmaps, heatmaps_of
from harness.report.text import error_figure, numbered, one_line, printable
from harness.results.changes import Changes
from harness.results.files import RESULTS
from harness.results.records import PointResult, Row, Stats, TierResult
from harness.results.store import read_run, skim_results

_LARGE_BYTES = 32 << 20  # of results, whose details take about as long as starting a process does
# Heatmap cells in a page, once for passing rows and once for the rest. A cell packs to about half a byte.
_CELL_BUDGET = 6_000_000
_ELEMENT = "%.7g %.7g %.2g"  # figures go as text, since JSON has no infinity
_RECENT = 64  # neighbouring points mostly share their facts and their tiers


@contextmanager
def details_of(directory: Path, changes: Changes | None) -> Iterator[Iterator[str]]:
    """Gives the chunks of a run's details. Take them last, as they may be in the making until then."""
    results = directory / RESULTS
    if not results.is_file() or results.stat().st_size < _LARGE_BYTES:
        yield _chunks(directory, changes)
        return

    def when_made() -> Iterator[str]:
        process.wait()
        made.seek(0)
        # Whatever stopped the other process, such as a damaged line, is met again and told here.
        yield from _chunks(directory, changes) if process.returncode else map(str.rstrip, made)

    command = [sys.executable, "-P", "-m", __name__, str(directory), *([changes.baseline] if changes else [])]
    with (
        TemporaryFile("w+", dir=directory) as made,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=made, stderr=subprocess.DEVNULL
        ) as process,
    ):
        try:
            yield when_made()
        finally:
            process.kill()


def _chunks(directory: Path, changes: Changes | None) -> Iterator[str]:
    info = read_run(directory)
    for chunk in chunks_of(with_baseline(skim_results(directory, with_maps=True), changes)):
        yield packed_details(chunk, len(chunk) / max(info.planned, info.recorded, len(chunk)))


def packed_details(results: Sequence[PointResult], share: float) -> str:
    """Returns the details of points that are this `share` of their run."""
    heatmaps = heatmaps_of([row for result in results for row in result.rows], int(share * _CELL_BUDGET))
    return packed([_details(result, heatmaps) for result in results])


def _details(result: PointResult, heatmaps: Heatmaps) -> dict[str, Any]:
    facts = _facts(
        result.file, result.line, result.backend, result.launches, result.repeatable, *result.checks
    )
    return {
        "rerun": one_line(result.rerun),
        "facts": facts,
        "rows": [_row(row, heatmaps) for row in result.rows],
    }


@lru_cache(_RECENT)
def _facts(
    file: str, line: int, backend: str, launches: int | None, repeatable: bool | None, *checks: str
) -> dict[str, str]:
    facts = {
        "Case file": file and f"{file}:{line}",
        "Back end": backend,
        "Launches": "" if launches is None else str(launches),
        "Second run": {None: "", True: "same bits", False: "other bits"}[repeatable],
        "Checks": ", ".join(checks),
    }
    return {name: one_line(value) for name, value in facts.items() if value}


def _row(row: Row, heatmaps: Heatmaps) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "tensor": one_line(row.tensor),
        "against": row.against,
        "status": row.status,
        "dtype": one_line(row.tensor_dtype),
        "oracle": row.oracle,
        "tiers": [{"rule": _rule(tier), **gauge(tier)} for tier in row.tiers],
    }
    if row.reason:  # the rest of its story is shown only beside that
        shown |= {
            "cause": row.cause,
            "reason": printable(row.reason[:MAX_TEXT]),
            "source": one_line(row.source),
            "excerpt": row.excerpt and numbered(row.excerpt),
            "detail": printable(row.detail[-MAX_TEXT:]),
        }
    if stats := row.stats:
        shown["stats"] = {
            "figures": _figures(stats),
            "worst": [
                (one.index, _ELEMENT % (one.got, one.expected, one.got - one.expected)) for one in stats.worst
            ],
            "histogram": stats.ulp_histogram,
            "map": heatmaps.get(id(row)),
        }
    if row.eager_stats:
        shown["own"] = {"figures": _figures(row.eager_stats)}
    return shown


def _figures(stats: Stats) -> tuple[str | int, ...]:
    """Returns the figures in the order of STATISTICS in detail.js."""
    errors = error_figure(stats.rel_rms), error_figure(stats.max_abs), error_figure(stats.max_rel)
    return *errors, f"{stats.max_ulp:.3g}", stats.nonfinite, stats.elements


def _rule(tier: TierResult) -> str:
    match tier.kind:
        case "mismatch":
            bound = _bound(tier.atol, tier.rtol, tier.combine)
            return bound if tier.mismatches is None else f"{bound}: {tier.mismatches:,}"
        case "auto":
            return "automatic bound" + (
                f", {one_line(tier.arithmetic)} arithmetic" if tier.arithmetic else ""
            )
    names = {"exact": "exact match", "max_rel_rms": "relative RMS", "eager_factor": "times eager's error"}
    return names[tier.kind]


@lru_cache(_RECENT)
def _bound(atol: float | None, rtol: float | None, combine: str) -> str:
    absolute, relative = f"{atol or 0:g}", f"{rtol or 0:g}\N{MIDDLE DOT}|ref|"
    return f"beyond max({absolute}, {relative})" if combine == "max" else f"beyond {absolute} + {relative}"


if __name__ == "__main__":
    for text in _chunks(Path(sys.argv[1]), Changes(sys.argv[2]) if sys.argv[2:] else None):
        print(text)
