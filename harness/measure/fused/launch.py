"""Queues the kernels for a batch of comparisons, then waits once for all their figures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton.language as tl

from harness.measure.formats import format_of
from harness.measure.fused.fast import fast_pass
from harness.measure.fused.general import general_pass
from harness.measure.fused.partials import reduce_partials, reducers
from harness.measure.fused.plan import WARP, Grid, make_plan, widest_step
from harness.measure.fused.sheets import Batch, Job, download, upload
from harness.measure.measurement import Comparison
from harness.measure.totals import PAIRS, Totals

NARROW_FLOATS = {torch.float32: tl.float32, torch.float16: tl.float16, torch.bfloat16: tl.bfloat16}
FAST_DTYPES = NARROW_FLOATS, {**NARROW_FLOATS, torch.float64: tl.float64}, NARROW_FLOATS  # by operand
FEWEST_SLOTS = 4
REDUCING_WARPS, REDUCING_LANES = 8, 1024

# Triton's hash of a kernel depends on which of its helpers were hashed before. Left to the first launches,
# the order would differ between processes, and each order would be compiled anew.
for _kernel in (general_pass, reduce_partials, fast_pass):
    hash(_kernel)
_compiled: dict[tuple[Any, ...], Any] = {}


class Tuning(NamedTuple):
    # The fast pass is compiled for each mix of dtypes, which smaller tensors would not repay.
    fast_from: int = 1 << 27
    strands: int | None = None  # by default, chosen from the size
    lanes: int = WARP  # of one program: a single warp, whose closing reductions need no barrier
    batch: int = 8  # the elements that a lane of the fast pass loads at once


def total(comparisons: Sequence[Comparison], tuning: Tuning = Tuning()) -> list[Totals]:  # noqa: B008
    """Totals the comparisons on the GPU. They are on one device, and none is empty.

    They share two launches and one wait, but for those that the fast pass takes, which have their own.
    """
    with torch.cuda.device_of(comparisons[0].got):
        found = [_total_fast(comparison, tuning) for comparison in comparisons]
        left = [comparison for comparison, totals in zip(comparisons, found, strict=True) if not totals]
        rest = iter(download(queue_general(left, tuning)) if left else ())
    return [totals or next(rest) for totals in found]


def queue_general(comparisons: Sequence[Comparison], tuning: Tuning) -> Batch:
    slots, grid = _slots(comparisons), Grid(tuning.lanes, tuning.strands)
    batch = upload([_job(each, each.operands(), grid, slots) for each in comparisons], slots)
    programs = max(job.plan.header.programs for job in batch.jobs)
    _launch(general_pass, programs, len(PAIRS), batch, tuning.lanes // WARP, tuning.lanes)
    return _reduced(batch)


def queue_fast(comparison: Comparison, tuning: Tuning) -> Batch | None:
    """Launches the fast pass, if it can read the tensors."""
    tensors, slots = comparison.operands(), _slots([comparison])
    dtypes = tuple(known.get(tensor.dtype) for known, tensor in zip(FAST_DTYPES, tensors, strict=False))
    width = widest_step(tensors, tuning.batch)
    job = _job(comparison, tensors, Grid(tuning.lanes, tuning.strands, width), slots)
    if not all(dtypes) or job.plan.header.inner_axes:
        return None
    batch, thresholds = upload([job], slots), comparison.thresholds
    floors, unroll = any(each.combine == "max" for each in thresholds), tuning.batch // width
    constants = tuning.lanes, dtypes, len(thresholds), floors, comparison.got.is_cuda, width, unroll
    _launch(fast_pass, job.plan.header.programs, 1, batch, tuning.lanes // WARP, *constants)
    return _reduced(batch)


def _total_fast(comparison: Comparison, tuning: Tuning) -> Totals | None:
    """Returns the fast pass's totals, unless the comparison is small or its sums leave a doubt."""
    elements = comparison.got.numel()
    if elements < tuning.fast_from or not (batch := queue_fast(comparison, tuning)):
        return None
    (totals,) = download(batch)
    # A non-finite value spoils a sum, and a reference too small to invert spoils `max_rel`.
    witness = sum(pair.squared_error + pair.squared_reference + pair.max_rel for pair in totals.pairs)
    error, reference = totals.pairs[0].squared_error, totals.pairs[0].squared_reference
    may_be_zeros = math.isclose(error, reference)
    may_vanish = reference <= 2 * elements * format_of(comparison.got.dtype).underflow ** 2
    return None if may_be_zeros or may_vanish or not math.isfinite(witness) else totals


def _job(comparison: Comparison, tensors: Sequence[torch.Tensor], grid: Grid, slots: int) -> Job:
    return Job(tensors, make_plan(comparison, tensors, grid, slots))


def _slots(comparisons: Sequence[Comparison]) -> int:
    """How many slots to compile for the thresholds: a power of two, as each count is a compilation."""
    return 1 << (max(FEWEST_SLOTS, *(len(each.thresholds) for each in comparisons)) - 1).bit_length()


def _reduced(batch: Batch) -> Batch:
    _launch(reduce_partials, reducers(batch.slots), len(PAIRS), batch, REDUCING_WARPS, REDUCING_LANES)
    return batch


def _launch(kernel: Any, programs: int, pairs: int, batch: Batch, warps: int, *constants: Any) -> None:
    grid = programs, pairs, len(batch.jobs)
    arguments = batch.sheets, batch.memory, batch.sheet_words, batch.slots, *constants
    # No kernel is specialized on its arguments, so later launches can skip Triton's search for its binary.
    key = kernel.fn, batch.sheets.device, batch.slots, constants
    if compiled := _compiled.get(key):
        compiled[grid](*arguments)
        return
    # Contraction would round a threshold's limit once where float64 on a CPU rounds it twice.
    compiled = kernel[grid](*arguments, num_warps=warps, enable_fp_fusion=False)
    if batch.sheets.is_cuda:
        _compiled[key] = compiled
