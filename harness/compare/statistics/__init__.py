"""Error statistics of a tensor against its references: fused on a GPU, chunked elsewhere."""

from collections.abc import Sequence

from harness.compare.measurement import Comparison, Measurement
from harness.compare.statistics import chunked
from harness.compare.statistics.blocks import row_blocks
from harness.compare.statistics.formats import ulp
from harness.compare.statistics.totals import summarize

__all__ = ["measure", "row_blocks", "ulp"]


def measure(comparisons: Sequence[Comparison]) -> list[Measurement]:
    return [summarize(comparison, chunked.total(comparison)) for comparison in comparisons]
