"""Packs comparisons into the sheets that go to the GPU, and reads their totals from those that return."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from harness.measure.fused import partials as layout
from harness.measure.fused.plan import LaunchPlan
from harness.measure.totals import WORST_ELEMENTS, Candidate, Float64Totals, PairTotals, Totals

RECORDS_AT, WORST_POSITIONS = layout.RECORDS_AT.value, layout.WORST_POSITIONS.value
PAIR_PEAKS, FAR_PEAK, EDGE_COUNTS = layout.PAIR_PEAKS.value, layout.FAR_PEAK.value, layout.EDGE_COUNTS.value
PAIR_SUMS, MISMATCHES = layout.PAIR_SUMS.value, layout.MISMATCHES.value
# Triton's wrappers around these cost more than the functions.
_record_words, _table_at = cache(layout.record_words), cache(layout.table_at)


class Job(NamedTuple):
    tensors: Sequence[torch.Tensor]  # held until the kernels have read them
    plan: LaunchPlan


class Batch(NamedTuple):
    jobs: Sequence[Job]
    slots: int
    sheets: torch.Tensor
    memory: torch.Tensor  # for the partials
    sheet_words: int


def upload(jobs: Sequence[Job], slots: int) -> Batch:
    """Sends a sheet for each job to their device, in one copy that does not wait."""
    tables, partials = [], 0
    for tensors, plan in jobs:
        tables.append(plan.table(tensors, partials))
        partials += plan.header.pairs * plan.header.programs * (MISMATCHES + slots)
    longest, blank = max(map(len, tables)), bytes(8 * _table_at(slots))
    words = bytearray().join([blank + table.ljust(longest, b"\0") for table in tables])
    sheets = torch.frombuffer(words, dtype=torch.int64).to(jobs[0].tensors[0].device, non_blocking=True)
    memory = sheets.new_empty(partials, dtype=torch.float64)
    return Batch(jobs, slots, sheets, memory, (len(blank) + longest) // 8)


def download(batch: Batch) -> list[Totals]:
    """Waits for the kernels, and returns each job's totals."""
    sheets = batch.sheets.cpu().numpy().view(np.float64).reshape(-1, batch.sheet_words)
    return [_read(sheets[index], job.plan, batch.slots) for index, job in enumerate(batch.jobs)]


def _read(sheet: np.ndarray, plan: LaunchPlan, slots: int) -> Totals:
    records = sheet[RECORDS_AT : _table_at(slots)].reshape(-1, _record_words(slots)).tolist()
    pairs, values_at = [], MISMATCHES + slots
    for record in records[: plan.header.pairs]:
        worst = [
            Candidate(error, int(record[WORST_POSITIONS + rank]), *record[values_at + rank :: WORST_ELEMENTS])
            for rank, error in enumerate(record[:WORST_POSITIONS])
            if error
        ]
        beyond = record[MISMATCHES : MISMATCHES + plan.header.thresholds]
        pairs.append(
            PairTotals._make([*record[PAIR_SUMS:MISMATCHES], *record[PAIR_PEAKS:FAR_PEAK], beyond, worst])
        )
    beyond_edges = [pairs[0].unequal, *records[0][EDGE_COUNTS:PAIR_SUMS]]
    return Totals(
        pairs, Float64Totals._make([*records[0][FAR_PEAK:EDGE_COUNTS], beyond_edges, sheet[: plan.cells]])
    )
