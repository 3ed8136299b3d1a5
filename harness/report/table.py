"""One row per point, tensor and reference: results.csv, and the same rows as a DataFrame."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TextIO

from pydantic_core import to_json

from harness.report.text import inert_cell
from harness.results.records import PointResult, Row

if TYPE_CHECKING:
    import pandas

_POINT = ("id", "case", "op", "dtype", "shape", "seed", "probe", "backend")
_ROW = ("tensor", "against", "status", "reason")
_ERRORS = ("max_abs", "max_rel", "max_ulp", "rel_rms")
_FIGURES = ("elements", *_ERRORS, "mismatch_fraction", "auto_score", "nonfinite")
_EAGER = tuple(f"eager_{name}" for name in _ERRORS)
_ROW_DETAILS = ("cause", "tensor_dtype", "oracle")
_POINT_DETAILS = ("launches", "repeatable", "seconds", "file", "line", "rerun")
_TIER = ("kind", "measured", "limit", "holds", "mismatches", "atol", "rtol")
USUAL_TIERS = 3  # so that nearly all runs have the same columns
_RECENT_TEXTS = 256  # most cells repeat one that has just been written
_point, _verdict, _errors, _row_details, _point_details, _tier = (
    attrgetter(*names) for names in (_POINT, _ROW, _ERRORS, _ROW_DETAILS, _POINT_DETAILS, _TIER)
)
_NO_ERRORS, _NO_TIER = (None,) * len(_ERRORS), (None,) * len(_TIER)

# Where JSON spells a value otherwise than Python does.
_WORDS = {"null": "", "true": "True", "false": "False", "Infinity": "inf", "NaN": "nan", '"': ""}
_SHORT_EXPONENT = re.compile(r"e-(?=\d\b)")
_UNSIGNED_EXPONENT = re.compile(r"e(?=\d)")
_LONG_FRACTION = re.compile(r"0\.0000(?<!\d0\.0000)\d+")


def columns(tiers: int) -> list[str]:
    figures = (*_FIGURES, "worst_index", *_EAGER)
    by_tier = (f"tier{number}_{name}" for number in range(1, max(tiers, USUAL_TIERS) + 1) for name in _TIER)
    return [*_POINT, *_ROW, *figures, *_ROW_DETAILS, *by_tier, "checks", *_POINT_DETAILS, "source"]


def write_csv(file: TextIO, results: Iterable[PointResult], tiers: int) -> None:
    """`tiers` is the most that any row has."""
    file.write(",".join(columns(tiers)) + "\n")
    file.writelines(csv_rows([result], tiers) for result in results)


def csv_rows(results: Sequence[PointResult], tiers: int) -> str:
    """Returns what the `csv` module would write. That takes far longer, mostly to spell floats."""
    width = max(tiers, USUAL_TIERS)
    rows = [row for result in results for row in result.rows]
    figures = iter(
        _spelt([part for row in rows for part in (_figures(row), _eager(row), _tiers(row, width))])
    )
    lines = []
    for result in results:
        opening = ",".join(map(_cell, _point(result)))
        closing = ",".join(map(_cell, (" ".join(result.checks), *_point_details(result))))
        for row in result.rows:
            lines.append(
                f"{opening},{_cells(_verdict(row))},{next(figures)},{_index_cell(row)},{next(figures)},"
                f"{_cells(_row_details(row))},{next(figures)},{closing},{_cell(row.source)}\n"
            )
    return "".join(lines)


def to_frame(results: Iterable[PointResult]) -> "pandas.DataFrame":
    import pandas

    records: list[dict[str, Any]] = []
    tiers = 0
    for result in results:
        records.extend(_record(result, row) for row in result.rows)
        tiers = max([tiers, *(len(row.tiers) for row in result.rows)])
    return pandas.DataFrame(records, columns=columns(tiers))


def _record(result: PointResult, row: Row) -> dict[str, Any]:
    """Returns a row by column, without those that it has no figure for: pandas makes them NaN."""
    record = dict(zip((*_POINT, *_POINT_DETAILS), (*_point(result), *_point_details(result)), strict=True))
    record |= zip((*_ROW, *_ROW_DETAILS), (*_verdict(row), *_row_details(row)), strict=True)
    record |= {"checks": " ".join(result.checks), "cause": row.cause.value, "source": row.source}
    figures = zip((*_FIGURES, *_EAGER), (*_figures(row), *_eager(row)), strict=True)
    record |= {name: figure for name, figure in figures if figure is not None}
    if row.stats:
        record["worst_index"] = str(row.stats.worst[0].index) if row.stats.worst else ""
    for number, tier in enumerate(row.tiers, start=1):
        record |= {f"tier{number}_{name}": getattr(tier, name) for name in _TIER}
    return record


def _figures(row: Row) -> tuple[float | None, ...]:
    fraction = score = None
    for tier in reversed(row.tiers):  # the first of a kind counts
        if tier.kind in ("mismatch", "exact"):
            fraction = tier.measured
        elif tier.kind == "auto":
            score = tier.measured
    if stats := row.stats:
        return stats.elements, *_errors(stats), fraction, score, stats.nonfinite
    return None, *_NO_ERRORS, fraction, score, None


def _eager(row: Row) -> tuple[float | None, ...]:
    return _errors(row.eager_stats) if row.eager_stats else _NO_ERRORS


def _tiers(row: Row, width: int) -> tuple[object, ...]:
    return sum(map(_tier, row.tiers), ()) + _NO_TIER * (width - len(row.tiers))


def _spelt(groups: list[tuple[object, ...]]) -> list[str]:
    """Returns the cells of each group of numbers, flags and kinds of tier, as Python spells them."""
    text = to_json(groups, inf_nan_mode="constants").decode()
    for word, spelling in _WORDS.items():
        text = text.replace(word, spelling)
    text = _UNSIGNED_EXPONENT.sub("e+", _SHORT_EXPONENT.sub("e-0", text))
    return _LONG_FRACTION.sub(lambda match: repr(float(match[0])), text)[2:-2].split("],[")


def _index_cell(row: Row) -> str:
    if not (row.stats and row.stats.worst):
        return ""
    index = row.stats.worst[0].index
    return f'"{index}"' if len(index) > 1 else str(index)


@lru_cache(_RECENT_TEXTS)
def _cells(texts: tuple[str, ...]) -> str:
    return ",".join(map(_cell, texts))


@lru_cache(_RECENT_TEXTS, typed=True)
def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = inert_cell(value)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
