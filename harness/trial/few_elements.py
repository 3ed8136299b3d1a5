"""Records the rounding noise of small tensors, whose own error is too much a matter of luck to gate on."""

import math

from harness.calling.torch_errors import is_out_of_memory
from harness.case.changes import EditValues, RealSize
from harness.results.records import PointResult, Row
from harness.trial.trial import Trial
from harness.verdict.comparison import TensorComparison

MOST_ELEMENTS = 32


def with_noise(trial: Trial, result: PointResult) -> PointResult:
    """Returns the result with `noise` on the rows where the gate may need it."""
    if trial.error or trial.point.change(EditValues) or trial.point.change(RealSize):
        return result
    comparisons = {item.name: item for item in trial.comparisons}

    def noted(row: Row) -> Row:
        item = comparisons.get(row.tensor)
        if not (item and row.against == "host" and row.stats and item.format.is_float):
            return row
        # Reruns of the reference cost time, and an error below eps is allowed whatever they show.
        if row.stats.elements > MOST_ELEMENTS or not row.stats.rel_rms > item.format.eps:
            return row
        return row.model_copy(update={"noise": _noise(item, result.repeatable is not False)})

    return result.model_copy(update={"rows": list(map(noted, result.rows))})


def _noise(item: TensorComparison, repeatable: bool) -> float | None:
    # Atomics on a 16-bit result round at every term.
    is_narrow = item.format.is_half and not repeatable
    try:
        variance = float(item.noise.variance(item.name, "narrow-sums" if is_narrow else None).sum())
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise
    signal = item.measurement.float64.squared_reference
    return math.sqrt(variance / signal) if variance and signal else None
