"""The lines of the page's table and its changes, as it embeds them: in gzipped chunks."""

import base64
import gzip
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from harness.report.changes import case_of, worst_first
from harness.report.findings import IN_WORDS
from harness.report.summary import Worst, is_noted_for_its_case
from harness.report.text import error_figure, one_line, strain, tier_figures
from harness.results.changes import REGRESSIONS, Change, Changes
from harness.results.records import SEVERITY, PointResult, Row, TierResult

MAX_TEXT = 8000


def packed_lines(results: Sequence[PointResult]) -> str:
    return packed([*map(_overview, results)])


def packed_changes(changes: Changes) -> str:
    """Returns every change, grouped by case and worst first."""
    groups = worst_first(changes.items, case_of)
    return packed([{"case": one_line(case_of(each[0])), "changes": [*map(_change, each)]} for each in groups])


def _change(change: Change) -> dict[str, Any]:
    texts = {
        name: getattr(change, name) for name in ("kind", "id", "seed", "tensor", "subject", "before", "after")
    }
    return {name: one_line(str(text))[:MAX_TEXT] for name, text in texts.items()} | {
        "trips": change.kind in REGRESSIONS
    }


def packed(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=1, mtime=0)).decode()


def _overview(result: PointResult) -> dict[str, Any]:
    tensors: dict[str, list[Row]] = defaultdict(list)
    for row in result.rows:
        tensors[row.tensor].append(row)
    return {
        "id": one_line(result.id),
        "seed": str(result.seed),
        "case": one_line(result.case),
        "dtype": one_line(result.dtype),
        "probe": one_line(result.probe.partition(":")[0]),
        "size": math.prod(result.extents.values()),
        "lines": [_line(tensor, rows) for tensor, rows in tensors.items()],
    }


def _line(tensor: str, rows: list[Row]) -> dict[str, Any]:
    worst, is_told = Worst(), False
    line: dict[str, Any] = {"tensor": one_line(tensor)}
    for row in rows:
        worst.add(row)
        if row.cause or row.reason or row.source:
            is_told = True
        if row.status == "skip" and row.against:
            line[row.against] = "skip"
    line["status"] = worst.status
    for side, error in worst.errors.items():
        line[side] = error_figure(error)
    if worst.eager_error is not None:
        line["own"] = error_figure(worst.eager_error)
    if worst.tier:
        line["tier"] = gauge(worst.tier)
    if worst.auto:
        line["auto"] = gauge(worst.auto)
    return line | _story(rows) if is_told else line


def _story(rows: list[Row]) -> dict[str, str]:
    gravest = max(rows, key=lambda row: (SEVERITY[row.status], row.against == "host"))
    cause, reason = ("", "") if is_noted_for_its_case(gravest) else (gravest.cause, gravest.reason)
    told = (text for row in rows for text in (row.cause, IN_WORDS.get(row.cause), row.reason, row.source))
    others = [text[:MAX_TEXT] for text in dict.fromkeys(told) if text and text not in (cause, reason)]
    return {
        "cause": cause,
        "reason": one_line(reason)[:MAX_TEXT],
        "also": one_line(" ".join(others)),  # what only the tensor's panel shows, for the search
    }


def gauge(tier: TierResult) -> dict[str, Any]:
    return {"text": tier_figures(tier), "strain": f"{strain(tier):.2g}", "holds": tier.holds}
