"""Error statistics of a tensor against its references: fused on a GPU, chunked elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

import torch

from harness.measure import chunked
from harness.measure.blocks import row_blocks
from harness.measure.formats import ulp
from harness.measure.measurement import Comparison, Measurement
from harness.measure.totals import Totals, summarize

__all__ = ["measure", "row_blocks", "ulp"]


def measure(comparisons: Sequence[Comparison]) -> list[Measurement]:
    """Measures each comparison's errors. Pass all of a point's together, so that they share one wait."""
    totals: dict[int, Totals] = {}
    by_gpu: dict[torch.device, dict[int, Comparison]] = defaultdict(dict)
    for index, comparison in enumerate(comparisons):
        if comparison.got.is_cuda and comparison.got.numel() and _has_triton():
            by_gpu[comparison.got.device][index] = comparison
        else:
            totals[index] = chunked.total(comparison)
    for batch in by_gpu.values():
        from harness.measure.fused import launch

        totals.update(zip(batch, launch.total(list(batch.values())), strict=True))
    return [summarize(comparison, totals[index]) for index, comparison in enumerate(comparisons)]


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
