"""One row per point, tensor and reference: results.csv, and the same rows as a DataFrame."""

import csv
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TextIO

from harness.report.text import inert_cell
from harness.results.records import PointResult, Row

if TYPE_CHECKING:
    import pandas

_POINT = ("id", "case", "op", "dtype", "shape", "seed", "probe", "backend")
_ROW = ("tensor", "against", "status", "reason")
_ERRORS = ("max_abs", "max_rel", "max_ulp", "rel_rms")
_STATS = ("elements", *_ERRORS)
_ROW_DETAILS = ("cause", "tensor_dtype", "oracle")
_POINT_DETAILS = ("launches", "repeatable", "seconds", "file", "line", "rerun")
_TIER = ("kind", "measured", "limit", "holds", "mismatches", "atol", "rtol")
USUAL_TIERS = 3  # so that nearly all runs have the same columns
_RECENT_TEXTS = 256  # most cells repeat one that has just been written


def columns(tiers: int) -> list[str]:
    figures = (*_STATS, "mismatch_fraction", "auto_score", "nonfinite", "worst_index")
    eager = (f"eager_{name}" for name in _ERRORS)
    by_tier = (f"tier{number}_{name}" for number in range(1, max(tiers, USUAL_TIERS) + 1) for name in _TIER)
    return [*_POINT, *_ROW, *figures, *eager, *_ROW_DETAILS, *by_tier, "checks", *_POINT_DETAILS, "source"]


def write_csv(file: TextIO, results: Iterable[PointResult], tiers: int) -> None:
    """`tiers` is the most that any row has."""
    csv.writer(file, lineterminator="\n").writerow(columns(tiers))
    write_rows(file, results, tiers)


def write_rows(file: TextIO, results: Iterable[PointResult], tiers: int) -> None:
    names, inert = columns(tiers), lru_cache(_RECENT_TEXTS)(inert_cell)
    csv.writer(file, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in map(record.get, names)]
        for result in results
        for record in _records(result)
    )


def to_frame(results: Iterable[PointResult]) -> "pandas.DataFrame":
    import pandas

    records: list[dict[str, Any]] = []
    tiers = 0
    for result in results:
        records.extend(_records(result))
        tiers = max([tiers, *(len(row.tiers) for row in result.rows)])
    return pandas.DataFrame(records, columns=columns(tiers))


def _records(result: PointResult) -> Iterator[dict[str, Any]]:
    point = {name: getattr(result, name) for name in (*_POINT, *_POINT_DETAILS)}
    point["checks"] = " ".join(result.checks)
    for row in result.rows:
        yield point | _row_fields(row)


def _row_fields(row: Row) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in (*_ROW, *_ROW_DETAILS, "source")} | {
        "cause": row.cause.value
    }
    if stats := row.stats:
        fields |= {name: getattr(stats, name) for name in (*_STATS, "nonfinite")}
        fields["worst_index"] = str(stats.worst[0].index) if stats.worst else ""
    if row.eager_stats:
        fields |= {f"eager_{name}": getattr(row.eager_stats, name) for name in _ERRORS}
    for number, tier in enumerate(row.tiers, start=1):
        fields |= {f"tier{number}_{name}": getattr(tier, name) for name in _TIER}
        if tier.kind in ("mismatch", "exact"):
            fields.setdefault("mismatch_fraction", tier.measured)
        elif tier.kind == "auto":
            fields.setdefault("auto_score", tier.measured)
    return fields
