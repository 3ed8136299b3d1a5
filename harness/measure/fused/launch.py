"""Queues the kernels for every comparison, then waits once for all their figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from harness.measure.fused import partials as layout
from harness.measure.fused.fast import fast_pass
from harness.measure.fused.general import general_pass
from harness.measure.fused.plan import LaunchPlan, make_plan, threshold_slots
from harness.measure.measurement import Comparison
from harness.measure.totals import PAIRS, WORST_ELEMENTS, Candidate, Float64Totals, PairTotals, Totals
from harness.results.records import ULP_BIN_EDGES

NARROW_FLOATS = {torch.float32: tl.float32, torch.float16: tl.float16, torch.bfloat16: tl.bfloat16}
REFERENCE_FLOATS = {**NARROW_FLOATS, torch.float64: tl.float64}
CANDIDATE_WORDS = len(PAIRS) * WORST_ELEMENTS * len(Candidate._fields)


class Tuning(NamedTuple):
    # The fast pass is compiled for each mix of dtypes, which small tensors would never repay.
    fast_from: int = 1 << 24
    strands: int | None = None  # by default, chosen from the size
    lanes: int = 32  # of one program: a single warp, whose closing reductions need no barrier
    unroll: int = 4
    maxnreg: int | None = 168  # three warps to a scheduler, with nothing spilled in the loop


def total(comparisons: Sequence[Comparison], tuning: Tuning = Tuning()) -> list[Totals]:  # noqa: B008
    """Totals the comparisons on the GPU, with one wait. They are on one device, and none is empty."""
    with torch.cuda.device_of(comparisons[0].got):
        queued = [section for comparison in comparisons for section in queue(comparison, tuning)]
    words = torch.cat(queued).cpu().numpy()
    ends = np.cumsum([len(section) for section in queued])
    sections = iter(np.split(words, ends[:-1]))
    return [_read(each, next(sections), next(sections), next(sections)) for each in comparisons]


def queue(comparison: Comparison, tuning: Tuning) -> tuple[torch.Tensor, ...]:
    """Launches one comparison, and returns where its figures, worst elements and map cells will be."""
    tensors = comparison.operands()
    device = comparison.got.device
    plan = make_plan(comparison, tensors, tuning.strands)
    table = torch.from_numpy(plan.table).to(device, non_blocking=True)
    programs = -(-plan.lanes // tuning.lanes)
    fields = layout.MISMATCHES.value + len(PAIRS) * plan.threshold_slots
    sizes = fields, CANDIDATE_WORDS, plan.cells, fields * programs
    memory = torch.zeros(sum(sizes), dtype=torch.float64, device=device)
    figures, candidates, cells, partials = memory.split(sizes)

    # Contraction would round a threshold's limit once where float64 on a CPU rounds it twice.
    options = {"LANES": tuning.lanes, "num_warps": tuning.lanes // 32, "enable_fp_fusion": False}
    if comparison.got.numel() >= tuning.fast_from and _suits_fast_pass(comparison, plan):
        fast_pass[(programs,)](
            table,
            partials,
            cells,
            GOT=NARROW_FLOATS[comparison.got.dtype],
            FLOAT64=REFERENCE_FLOATS[comparison.float64.dtype],
            EAGER=None if comparison.eager is None else NARROW_FLOATS[comparison.eager.dtype],
            SLOTS=threshold_slots(len(comparison.thresholds), at_least=2),
            FLOORS=any(threshold.combine == "max" for threshold in comparison.thresholds),
            ON_GPU=device.type == "cuda",
            UNROLL=tuning.unroll,
            maxnreg=tuning.maxnreg,
            **options,
        )
    general_pass[(programs,)](table, partials, cells, SLOTS=plan.threshold_slots, **options)
    layout.reduce_partials[(len(PAIRS) + fields - layout.PAIR_PEAKS.value,)](
        table, partials, figures, candidates, programs, SLOTS=plan.threshold_slots, BLOCK=2048, num_warps=16
    )
    return figures, candidates, cells


def _suits_fast_pass(comparison: Comparison, plan: LaunchPlan) -> bool:
    return (
        plan.evenly_spaced
        and comparison.got.dtype in NARROW_FLOATS
        and comparison.float64.dtype in REFERENCE_FLOATS
        and (comparison.eager is None or comparison.eager.dtype in NARROW_FLOATS)
    )


def _read(comparison: Comparison, figures: np.ndarray, candidates: np.ndarray, cells: np.ndarray) -> Totals:
    def section(first: tl.constexpr, count: int, pair: int = 0) -> list[float]:
        start = first.value + pair * count
        return figures[start : start + count].tolist()

    mismatches = figures[layout.MISMATCHES.value :].reshape(-1, len(PAIRS))[: len(comparison.thresholds)]
    ranked = candidates.reshape(len(PAIRS), WORST_ELEMENTS, -1).tolist()
    pairs = []
    for pair in range(1 if comparison.eager is None else len(PAIRS)):
        scalars = section(layout.PAIR_SUMS, 3, pair) + section(layout.NONFINITE_COUNTS, 5, pair)
        scalars += section(layout.PAIR_PEAKS, 3, pair)
        worst = [Candidate(error, int(place), *values) for error, place, *values in ranked[pair] if error]
        pairs.append(PairTotals._make([*scalars, mismatches[:, pair].tolist(), worst]))
    scalars = section(layout.FAR_PEAK, 1) + section(layout.FLOAT64_SUMS, 4)
    beyond_edges = section(layout.EDGE_COUNTS, len(ULP_BIN_EDGES))
    return Totals(pairs, Float64Totals._make([*scalars, beyond_edges, cells]))
