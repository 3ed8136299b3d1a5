"""The results as the page embeds them: in gzipped chunks, the details apart so they unpack on demand."""

import base64
import gzip
import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.report.changes import case_of, worst_first
from harness.report.findings import IN_WORDS
from harness.report.summary import Worst, is_noted_for_its_case
from harness.report.text import error_figure, numbered, one_line, printable, strain, tier_figures
from harness.results.changes import REGRESSIONS, Change, Changes
from harness.results.records import SEVERITY, ErrorMap, PointResult, Row, Stats, TierResult

_MAX_TEXT = 8000
# Heatmap cells in a page, once for passing rows and once for the rest. A cell packs to about half a byte.
_CELL_BUDGET = 6_000_000
_SHADES = 14  # a cell is one hex digit: 0 for no error, then the shades, and f for a non-finite value


def packed_batch(results: Sequence[PointResult], share: float) -> tuple[str, str]:
    """Returns the table's lines and the details of points that are this `share` of their run."""
    rows = (row for result in results for row in result.rows if row.stats and row.stats.error_map)
    maps = Counter(row.status == "pass" for row in rows)
    cells = {passing: int(share * _CELL_BUDGET) // max(maps[passing], 1) for passing in (True, False)}
    return _packed([*map(_overview, results)]), _packed([_details(result, cells) for result in results])


def packed_changes(changes: Changes) -> str:
    """Returns every change, grouped by case and worst first."""
    groups = worst_first(changes.items, case_of)
    return _packed(
        [{"case": one_line(case_of(each[0])), "changes": [*map(_change, each)]} for each in groups]
    )


def _change(change: Change) -> dict[str, Any]:
    texts = {
        name: getattr(change, name) for name in ("kind", "id", "seed", "tensor", "subject", "before", "after")
    }
    return {name: one_line(str(text))[:_MAX_TEXT] for name, text in texts.items()} | {
        "trips": change.kind in REGRESSIONS
    }


def _packed(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()


def _overview(result: PointResult) -> dict[str, Any]:
    tensors: dict[str, list[Row]] = defaultdict(list)
    for row in result.rows:
        tensors[row.tensor].append(row)
    return {
        "id": one_line(result.id),
        "seed": str(result.seed),
        "case": one_line(result.case),
        "dtype": one_line(result.dtype),
        "probe": result.probe.partition(":")[0],
        "size": math.prod(result.extents.values()),
        "lines": [_line(tensor, rows) for tensor, rows in tensors.items()],
    }


def _line(tensor: str, rows: list[Row]) -> dict[str, Any]:
    worst = Worst()
    for row in rows:
        worst.add(row)
    gravest = max(rows, key=lambda row: (SEVERITY[row.status], row.against == "host"))
    cause, reason = ("", "") if is_noted_for_its_case(gravest) else (gravest.cause, gravest.reason)
    told = (text for row in rows for text in (row.cause, IN_WORDS.get(row.cause), row.reason, row.source))
    others = [text[:_MAX_TEXT] for text in dict.fromkeys(told) if text and text not in (cause, reason)]
    figures: dict[str, str] = {row.against: "skip" for row in rows if row.against and row.status == "skip"}
    figures |= {side: error_figure(error) for side, error in worst.errors.items()}
    return {
        "tensor": one_line(tensor),
        "status": worst.status,
        "cause": cause,
        "reason": one_line(reason)[:_MAX_TEXT],
        "also": one_line(" ".join(others)),  # what only the tensor's panel shows, for the search
        **figures,
        "own": None if worst.eager_error is None else error_figure(worst.eager_error),
        "tier": _gauge(worst.tier),
        "auto": _gauge(worst.auto),
    }


def _gauge(tier: TierResult | None) -> dict[str, Any] | None:
    if tier is None:
        return None
    return {"text": tier_figures(tier), "strain": _figure(strain(tier), 2), "holds": tier.holds}


def _details(result: PointResult, cells: dict[bool, int]) -> dict[str, Any]:
    repeats = {None: "", True: "same bits", False: "other bits"}[result.repeatable]
    facts = {
        "Case file": result.file and f"{result.file}:{result.line}",
        "Back end": result.backend,
        "Launches": "" if result.launches is None else str(result.launches),
        "Second run": repeats,
        "Checks": ", ".join(result.checks),
    }
    return {
        "rerun": one_line(result.rerun),
        "facts": {name: one_line(value) for name, value in facts.items() if value},
        "rows": [_row(row, cells[row.status == "pass"]) for row in result.rows],
    }


def _row(row: Row, cells: int) -> dict[str, Any]:
    return {
        "tensor": one_line(row.tensor),
        "against": row.against,
        "status": row.status,
        "cause": row.cause,
        "reason": printable(row.reason[:_MAX_TEXT]),
        "source": one_line(row.source),
        "excerpt": row.excerpt and numbered(row.excerpt),
        "detail": printable(row.detail[-_MAX_TEXT:]),
        "dtype": row.tensor_dtype,
        "oracle": row.oracle,
        "stats": row.stats and _errors(row.stats) | _places(row.stats, cells),
        "own": row.eager_stats and _errors(row.eager_stats),
        "tiers": [{"rule": _rule(tier), **(_gauge(tier) or {})} for tier in row.tiers],
    }


def _errors(stats: Stats) -> dict[str, Any]:
    figures = {name: error_figure(getattr(stats, name)) for name in ("rel_rms", "max_abs", "max_rel")}
    return figures | {
        "max_ulp": _figure(stats.max_ulp),
        "nonfinite": stats.nonfinite,
        "elements": stats.elements,
    }


def _places(stats: Stats, cells: int) -> dict[str, Any]:
    return {
        "worst": [
            [one.index, _figure(one.got, 7), _figure(one.expected, 7), _figure(one.got - one.expected, 2)]
            for one in stats.worst
        ],
        "histogram": stats.ulp_histogram,
        "map": stats.error_map and _heatmap(stats.error_map, cells),
    }


def _rule(tier: TierResult) -> str:
    match tier.kind:
        case "mismatch":
            atol, rtol = f"{tier.atol or 0:g}", f"{tier.rtol or 0:g}\N{MIDDLE DOT}|ref|"
            bound = f"max({atol}, {rtol})" if tier.combine == "max" else f"{atol} + {rtol}"
            return f"beyond {bound}" + ("" if tier.mismatches is None else f": {tier.mismatches:,}")
        case "auto":
            return "automatic bound" + (f", {tier.arithmetic} arithmetic" if tier.arithmetic else "")
    names = {"exact": "exact match", "max_rel_rms": "relative RMS", "eager_factor": "times eager's error"}
    return names[tier.kind]


def _heatmap(error_map: ErrorMap, most_cells: int) -> dict[str, Any] | None:
    cells = np.array(error_map.cells, dtype=float, ndmin=2)
    if not cells.size:
        return None
    span = [error_map.cell_rows, error_map.cell_columns]
    while cells.size > max(most_cells, 1):  # by the maximum, so that one bad element survives
        axis = int(np.argmax(cells.shape))
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], 2), axis=axis)
        span[axis] *= 2
    finite = np.isfinite(cells)
    peak = float(cells.max(where=finite, initial=0))
    # On a square-root scale, mild structure stays visible beside one large error.
    shades = np.where(finite, np.ceil(_SHADES * np.sqrt(cells / (peak or 1))), _SHADES + 1)
    return {
        "shape": [error_map.rows, error_map.columns],
        "span": span,
        "width": cells.shape[1],
        "peak": error_figure(peak),
        "cells": shades.astype(np.uint8).tobytes().hex()[1::2],
    }


def _figure(value: float, digits: int = 3) -> str:
    """The value rounded to `digits`, as text since JSON has no infinity."""
    return f"{value:.{digits}g}"
