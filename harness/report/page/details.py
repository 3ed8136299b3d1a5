"""What the page's panel shows of each point, in chunks that it unpacks on demand."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from harness.report.page.data import MAX_TEXT, gauge, packed
from harness.report.page.heatmaps import Heatmaps, heatmaps_of
from harness.report.text import error_figure, numbered, one_line, printable
from harness.results.records import PointResult, Row, Stats, TierResult

# Heatmap cells in a page, once for passing rows and once for the rest. A cell packs to about half a byte.
_CELL_BUDGET = 6_000_000
_ELEMENT = "%.7g %.7g %.2g"  # figures go as text, since JSON has no infinity
_RECENT = 64  # neighbouring points mostly share their facts and their tiers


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
