"""What it means for two runs to fail in the same way. No torch."""

import math
from dataclasses import dataclass

from harness.report.text import without_numbers
from harness.results.causes import OUT_OF_TOLERANCE, STOPPED, Cause
from harness.results.records import FAILING, PointResult, Row

PLAIN_ERROR = 0.01  # a relative RMS error that no rounding could be mistaken for


@dataclass(frozen=True)
class Symptom:
    row: Row

    @classmethod
    def of(cls, result: PointResult) -> "Symptom":
        return cls(_failing(result)[0])

    def found_in(self, result: PointResult | None) -> Row | None:
        return next(filter(self._matches, _failing(result)), None) if result else None

    def _matches(self, row: Row) -> bool:
        first = self.row
        if row.tensor != first.tensor or _kind(row) != _kind(first):
            return False
        if not (row.stats and first.stats):
            return True
        if row.stats.reference_nonfinite and not first.stats.reference_nonfinite:
            return False  # the inputs have left the op's domain
        if first.cause not in OUT_OF_TOLERANCE:
            return True
        if math.isinf(row.stats.rel_rms) and math.isfinite(first.stats.rel_rms):
            return False  # a true result of zeros makes any rounding an error
        # Declared tiers suit the declared sizes. Elsewhere a sound kernel may just miss them, or the bound.
        is_automatic = all(tier.kind == "auto" for tier in (*first.tiers, *row.tiers))
        error = min(first.stats.rel_rms, 1)
        return row.stats.rel_rms >= (min(error / 4, PLAIN_ERROR) if is_automatic else error / 2)


def _failing(result: PointResult) -> list[Row]:
    """Returns the failing rows, those against float64 first, since that is what a script can state."""
    return sorted(
        (row for row in result.rows if row.status in FAILING), key=lambda row: row.against == "eager"
    )


def _kind(row: Row) -> str:
    if row.cause in STOPPED:
        return without_numbers(row.reason)
    if row.cause == Cause.OUT_OF_BOUNDS and row.source:
        return row.source
    return "wrong values" if row.cause in OUT_OF_TOLERANCE else row.cause
