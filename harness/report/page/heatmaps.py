"""Error maps as the page draws them. Those of one shape are shaded together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harness.report.text import error_figure
from harness.results.records import ErrorMap, Row

Heatmaps = dict[int, dict[str, Any]]  # by the `id` of their rows

_SHADES = 14  # a cell is one hex digit: 0 for no error, then the shades, and f for a non-finite value


def heatmaps_of(rows: Sequence[Row], budget: int) -> Heatmaps:
    """Returns the rows' heatmaps, with `budget` cells among the rows that pass and as many among the rest."""
    mapped = [(row, row.stats.error_map) for row in rows if row.stats and row.stats.error_map]
    counts = Counter([row.status == "pass" for row, _ in mapped])
    alike: dict[tuple[int, int, int], dict[int, ErrorMap]] = defaultdict(dict)
    for row, error_map in mapped:
        if len(cells := error_map.cells) and len(cells[0]):
            alike[len(cells), len(cells[0]), budget // counts[row.status == "pass"]][id(row)] = error_map
    heatmaps: Heatmaps = {}
    for (_, _, most_cells), maps in alike.items():
        heatmaps |= zip(maps, _shaded([*maps.values()], most_cells), strict=True)
    return heatmaps


def _shaded(maps: list[ErrorMap], most_cells: int) -> Iterator[dict[str, Any]]:
    cells = np.array([error_map.cells for error_map in maps], float)
    pooled = [1, 1]
    while cells[0].size > max(most_cells, 1):  # by the maximum, so that one bad element survives
        axis = int(cells.shape[2] > cells.shape[1])
        cells = _halved(cells, axis + 1)
        pooled[axis] *= 2
    finite = np.isfinite(cells)
    peaks = np.where(finite, cells, 0).max(axis=(1, 2), keepdims=True)
    # On a square-root scale, mild structure stays visible beside one large error.
    shades = np.where(finite, np.ceil(_SHADES * np.sqrt(cells / np.where(peaks, peaks, 1))), _SHADES + 1)
    digits, size = shades.astype(np.uint8).tobytes().hex()[1::2], cells[0].size
    for number, (error_map, peak) in enumerate(zip(maps, peaks.ravel().tolist(), strict=True)):
        yield {
            "shape": (error_map.rows, error_map.columns),
            "span": (error_map.cell_rows * pooled[0], error_map.cell_columns * pooled[1]),
            "width": cells.shape[2],
            "peak": error_figure(peak),
            "cells": digits[number * size : (number + 1) * size],
        }


def _halved(cells: np.ndarray, axis: int) -> np.ndarray:
    """Returns the larger of each pair along an axis. An odd last cell stands alone."""
    firsts = np.arange(0, cells.shape[axis], 2)
    return np.maximum(cells.take(firsts, axis), cells.take(firsts + 1, axis, mode="clip"))
