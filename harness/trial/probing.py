"""Reads a finished trial for what its probes need to know."""

from typing import Any

import torch

from harness.calling.higher_order import InliningMode
from harness.case.point import Point
from harness.case.roles import Role
from harness.inputs.assemble import assemble
from harness.probes.base_run import BaseRun
from harness.probes.derive import derive
from harness.reference.references import References
from harness.results.records import FAILING, PointResult
from harness.trial.trial import Trial
from harness.verdict.comparison import TensorComparison
from harness.verdict.constants import COMFORTABLY_INSIDE
from harness.verdict.criteria import AUTO, Criteria

MOST_AVERAGING = 4.0


def derived_points(
    trial: Trial, result: PointResult, thorough: bool = True, narrowest: bool = True
) -> list[Point]:
    """Returns a trial's probes; none for a point that fails, as each would repeat that finding."""
    if trial.run is None or trial.error or result.status in FAILING:
        return []
    tensors = {name: trial.prepared.inputs.names[name] for name in trial.point.case.inputs}
    tensors |= {Role.UPSTREAM.name_for(name): gradient for name, gradient in trial.prepared.upstream.items()}
    peaks: dict[str, int | None] = {}

    def peak_elements(point: Point) -> int | None:
        if point.shape not in peaks:
            peaks[point.shape] = _peak_elements(point)
        return peaks[point.shape]

    return derive(
        BaseRun(
            trial.point,
            on_gpu=trial.device.type == "cuda",
            shapes={
                name: tuple(value.shape) for name, value in tensors.items() if isinstance(value, torch.Tensor)
            },
            differentiated=trial.prepared.inputs.differentiated if trial.prepared.upstream else (),
            usual_errors=_usual_errors(trial, result),
            autotune_configs=trial.run.autotuning.config_count,
            interpreted="triton-interpreter" in trial.run.log.counts,
            peak_elements=peak_elements,
            thorough=thorough,
            narrowest=narrowest,
        )
    )


def _usual_errors(trial: Trial, result: PointResult) -> dict[str, float]:
    """Returns the relative RMS error of each tensor that is approximate by design."""
    errors = {
        item.name: item.measurement.float64.stats.rel_rms
        for item in trial.comparisons
        if trial.expected and _is_approximate(item, trial.expected.criteria(item.name, item.got))
    }
    known_to_fail = {row.tensor for row in result.rows if row.status == "xfail"}
    coarsest = max((error for name, error in errors.items() if name not in known_to_fail), default=0.0)
    # A long sum averages its terms' errors away, which a probe's shorter or repetitive one does not.
    return {name: max(error, min(coarsest, MOST_AVERAGING * error)) for name, error in errors.items()}


def _is_approximate(item: TensorComparison, criteria: Criteria) -> bool:
    if not item.format.is_float or AUTO in criteria.limits:
        return False
    declared = any(limit.kind == "max_rel_rms" for limit in criteria.limits)
    return declared or item.bound_scores.excess > COMFORTABLY_INSIDE


class _Peak(InliningMode):
    elements = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


def _peak_elements(point: Point) -> int | None:
    # On the CPU, where an index out of range is an exception and not the end of the GPU's context.
    cpu = torch.device("cpu")
    try:
        with _Peak() as peak:
            references = References(assemble(point, cpu), cpu)
            references.upstream = {}
            if point.case.reference:
                references.widened()
    except Exception:
        return None
    return peak.elements
