"""The audit's work in a worker: each job runs a point, and then looks closer at its tensors."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

import torch

from harness.audit.faults import NARROWER, Fault, faults_of
from harness.audit.records import Accuracy, Caught, TensorAudit
from harness.case.point import Point
from harness.codes import from_numbers
from harness.dtypes import dtype_name
from harness.inputs.assemble import TORCH_DTYPES
from harness.results.records import FAILING, PointResult, Row
from harness.trial.expected import Expected
from harness.trial.preparation import OnStage
from harness.trial.trial import Trial
from harness.verdict.comparison import TensorComparison
from harness.verdict.constants import COMFORTABLY_INSIDE
from harness.verdict.criteria import Criteria

Found = TypeVar("Found")
Answer = tuple[PointResult | None, list[Found]]


def audit_point(point: Point, device: torch.device, on_stage: OnStage) -> Answer[TensorAudit]:
    trial = Trial(point, device, on_stage=on_stage)
    result = trial.result()
    if trial.error or trial.expected is None:
        return result, []
    return result, [_audit_tensor(trial.expected, item) for item in trial.comparisons]


def measure_point(point: Point, device: torch.device, on_stage: OnStage) -> Answer[Accuracy]:
    trial = Trial(point, device, on_stage=on_stage)
    result = trial.result()
    return result, [] if trial.error else [_accuracy(item) for item in trial.comparisons]


def _audit_tensor(expected: Expected, item: TensorComparison) -> TensorAudit:
    name, got = item.name, item.got
    dtype = TORCH_DTYPES.get(item.returned_as.name, got.dtype)

    def failures(tensor: torch.Tensor) -> list[Row]:
        rows, _ = expected.rows({name: tensor if tensor.dtype == dtype else from_numbers(tensor, dtype)})
        return [row for row in rows if row.tensor == name and row.status in FAILING]

    criteria = _describe(expected.criteria(name, got))
    if failed := failures(got):
        return TensorAudit(name, criteria, fails=failed[0].reason)
    faults = {kind: _smallest_caught(fault, failures) for kind, fault in faults_of(got).items()}
    return TensorAudit(name, criteria, faults, NARROWER.get(dtype_name(got.dtype), ""))


def _smallest_caught(fault: Fault, failures: Callable[[torch.Tensor], list[Row]]) -> Caught:
    @cache
    def failures_at(size: float) -> list[Row]:
        return failures(fault.apply(size))

    def breaks_a_tier(size: float) -> bool:
        return any(not tier.holds for row in failures_at(size) for tier in row.tiers)

    by_tiers = _first(fault.sizes, breaks_a_tier)
    return Caught(by_tiers, _first(fault.sizes, lambda size: bool(failures_at(size))))


def _first(sizes: Sequence[float], is_caught: Callable[[float], bool]) -> float | None:
    # The ends first: they settle most faults, and one bad row can be a cluster where half of them are not.
    if is_caught(sizes[0]):
        return sizes[0]
    return sizes[bisect_left(sizes, True, key=is_caught)] if is_caught(sizes[-1]) else None


def _describe(criteria: Criteria) -> str:
    kinds = [limit.kind for limit in criteria.limits]
    return f"{len(kinds)} tiers" if len(kinds) > 1 else kinds[0].replace("mismatch", "1 tier")


def _accuracy(item: TensorComparison) -> Accuracy:
    errors, is_float = item.measurement.float64, item.format.is_float
    if errors.missing_nonfinite or (errors.unexpected_nonfinite and not item.nonfinite_is_excused(0.0)):
        return Accuracy(item.name, is_float, False, math.inf, math.inf)
    if is_float:
        is_sound = item.bound_scores.excess <= COMFORTABLY_INSIDE
    else:
        is_sound = not errors.differing or not item.noise.unexplained(item.name, item.got).any()
    return Accuracy(item.name, is_float, is_sound, errors.stats.rel_rms, errors.stats.max_abs)
