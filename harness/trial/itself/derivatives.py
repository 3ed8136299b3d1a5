"""Holds a kernel's gradients to finite differences of its own forward pass, both with no rounding."""

import math
from dataclasses import dataclass, replace
from functools import cache

import torch

from harness.backends.rounding import NoUnroundedForm
from harness.case.roles import Role
from harness.codes import as_numbers
from harness.inputs.bits import key_of
from harness.reference.references import Tensors
from harness.results.advice import Advice
from harness.results.causes import Cause
from harness.results.records import Row, Stats
from harness.trial.expected import is_excluded
from harness.trial.itself.references import movable_inputs, shares
from harness.trial.preparation import Prepared
from harness.trial.unrounded import UnroundedRuns
from harness.verdict.constants import WHOLE_BOUND
from harness.verdict.criteria import Verdict

# As shares of an element's size
STEP = 2.0**-20
ASIDE = 2.0**-9  # to a point nearby, off any tie or kink that the drawn values lie on
STRIDE = 2.0**-3  # over many stairs of a quantiser
# As shares of the slope's expected size
AGREEMENT = 2.0**-21
SHARP_ENOUGH = 2.0**-10
GROSS = 1 / 4
MORE_THAN_CURVATURE = 1 / 16  # which changes a slope over a stride too
NEARBY_POINTS = 3
SPREADS = 8.0  # times the disagreement between two steps, that a difference may be off by


@dataclass(frozen=True)
class Slope:
    """That of `sum(upstream * outputs)`, along one random direction of one input."""

    claimed: float  # by the gradient
    measured: float
    size: float  # that the claim has along a typical direction
    doubt: float = 0.0  # in the measurement

    @property
    def miss(self) -> float:
        return abs(self.claimed - self.measured)

    @property
    def scale(self) -> float:
        return max(self.size, abs(self.measured))

    @property
    def holds(self) -> bool:
        return self.miss <= AGREEMENT * self.size + self.doubt

    @property
    def is_confirmed(self) -> bool:
        return self.holds and self.doubt <= SHARP_ENOUGH * self.scale


def derivative_rows(prepared: Prepared, kernel: UnroundedRuns) -> list[Row]:
    """Returns a row for the gradient of each input."""
    movable, rows = movable_inputs(prepared), []
    for name in prepared.inputs.differentiated if prepared.upstream else ():
        tensor = Role.GRADIENT.name_for(name)
        if is_excluded(prepared.point, tensor) or name not in movable or not movable[name].numel():
            continue
        try:
            verdict, slopes = _Derivative(prepared, kernel, name, movable).judge()
        except NoUnroundedForm as refusal:
            verdict, slopes = Verdict("skip", Cause.NO_UNROUNDED_FORM, f"no finite difference: {refusal}"), []
        rows.append(
            Row(
                status=verdict.status,
                tensor=tensor,
                against="unrounded",
                cause=verdict.cause,
                reason=verdict.reason and f"{tensor}: {verdict.reason}",
                tensor_dtype=number.name if (number := kernel.formats.get(tensor)) else "",
                stats=_stats(slopes, movable[name].numel()) if slopes else None,
            )
        )
    return rows


class _Derivative:
    def __init__(self, prepared: Prepared, kernel: UnroundedRuns, name: str, inputs: Tensors) -> None:
        self._kernel, self._name, self._inputs = kernel, name, inputs
        self._gradient, self._approximates = Role.GRADIENT.name_for(name), prepared.point.case.approximates
        self._upstream = {out: as_numbers(each).double() for out, each in prepared.upstream.items()}
        # A gradient that forgets a weight is right while that is all ones, as it is in a new model.
        self._constant = {
            other
            for other, values in inputs.items()
            if values.numel() > 1
            and values.min() == values.max()
            and (other in prepared.inputs.differentiated or values.any())
        }

    def judge(self) -> tuple[Verdict, list[Slope]]:
        gradient = self._kernel.truths.get(self._gradient)
        if not self._constant:
            slope = self._slope(self._kernel.truths, {}, self._direction(0))
            if slope.is_confirmed:
                return Verdict(), [slope]
        if gradient is not None and not gradient.isfinite().all():
            return _inconclusive("it is not finite, with no rounding too")
        if self._kernel.unrepeatable:
            return _inconclusive("the kernel gives other results on the same inputs, with no rounding too")
        literals = cache(lambda: self._kernel.literal_variance(self._gradient))
        slopes = []
        for key in range(1, NEARBY_POINTS + 1):
            slope = self._nearby(key, direction := self._direction(key))
            if not slope.holds and gradient is not None:
                noise = (literals() * direction.square()).sum().sqrt().item()
                slope = replace(slope, doubt=slope.doubt + WHOLE_BOUND * noise)
            if slope.is_confirmed:
                return Verdict(), [slope]
            slopes.append(slope)
        if any(slope.holds or not math.isfinite(slope.miss) for slope in slopes):
            return _inconclusive("finite differences cannot resolve it on these values")
        if not all(self._kernel.truths[name].isfinite().all() for name in self._upstream):
            return _inconclusive("a result that it flows back from is not finite")
        if gradient is None:
            reason = f"the kernel gave no gradient, and its result depends on `{self._name}`"
            return Verdict("fail", Cause.MISSING_GRADIENT, reason + Advice.NO_GRADIENT), []
        return self._mismatch(slopes)

    def _mismatch(self, slopes: list[Slope]) -> tuple[Verdict, list[Slope]]:
        share = _relative_miss(slopes)
        if self._approximates and share <= WHOLE_BOUND * self._approximates.max_rel_rms:
            return Verdict("pass", Cause.APPROXIMATE, self._approximates.reason), slopes
        if not any(slope.measured for slope in slopes):
            return _inconclusive("the forward pass is flat, as a quantiser is, and the gradient is not")
        if share > MORE_THAN_CURVATURE:
            keys = range(1, NEARBY_POINTS + 1)
            strides = [self._slope(self._kernel.truths, {}, self._direction(key), STRIDE) for key in keys]
            if _relative_miss(strides) < GROSS * min(share, 1):
                return _inconclusive(
                    "the forward pass rises in stairs, and the gradient runs straight through"
                )
        factors = [slope.claimed / slope.measured for slope in slopes if slope.measured]
        is_constant = len(factors) > 1 and max(factors) - min(factors) < SHARP_ENOUGH * abs(factors[0] - 1)
        reason = (
            f"it is not the derivative of the kernel's own forward pass: with no rounding, it is off from "
            f"finite differences by a relative RMS of about {share:.2g}"
        )
        reason += f"; off by a constant factor of {factors[0]:.6g}" if is_constant else ""
        return Verdict("fail", Cause.DERIVATIVE, reason), slopes

    def _nearby(self, key: int, direction: torch.Tensor) -> Slope:
        """Measures at a point beside the drawn one, with two steps, whose disagreement is the doubt."""
        aside = {}
        for name, values in self._inputs.items():
            is_free = name == self._name or name in self._constant
            if is_free or not values.equal(values.round()):  # others may be labels or masks
                shift = ASIDE * _random_moves(values, key_of("aside", name, key))
                aside[name] = torch.where(values == 0, shift.abs() * is_free, shift)
        results = self._kernel.moved(aside)
        long, short = (self._slope(results, aside, direction, step) for step in (STEP, STEP / 4))
        doubt = short.doubt + SPREADS * abs(long.measured - short.measured)
        return Slope(short.claimed, short.measured, short.size, doubt)

    def _direction(self, key: int) -> torch.Tensor:
        return _random_moves(self._inputs[self._name], key_of("direction", self._name, key))

    def _slope(self, results: Tensors, aside: Tensors, direction: torch.Tensor, step: float = STEP) -> Slope:
        start = aside.get(self._name, 0)
        ahead, behind = (
            self._kernel.moved(aside | {self._name: start + sign * step * direction}, backward=False)
            for sign in (1, -1)
        )
        rise = rounding = 0.0
        for name, upstream in self._upstream.items():
            if any(name not in side or side[name].shape != upstream.shape for side in (ahead, behind)):
                raise NoUnroundedForm(f"the shape of `{name}` depends on the values")
            moves = results[name].isfinite() & (ahead[name] != behind[name])
            rise += (upstream * (ahead[name] - behind[name])).where(moves, 0).sum().item()
            rounding += (upstream * ahead[name]).where(results[name].isfinite(), 0).norm().item()
        terms = direction * results.get(self._gradient, 0)
        doubt = WHOLE_BOUND * math.ulp(1) * rounding / step if rise or terms.any() else 0.0
        return Slope(terms.sum().item(), rise / (2 * step), terms.norm().item(), doubt)


def _random_moves(values: torch.Tensor, key: int) -> torch.Tensor:
    """Returns moves of either sign, each about the size of its element, or of their spread if less."""
    finite = values.nan_to_num(0, 0, 0)
    spread = (finite - finite.median()).abs().median().item() or finite.abs().max().item() or 1.0
    sizes = torch.where(values == 0, spread, finite.abs().clamp(max=spread))
    centred = shares(values, key) - 0.5
    return sizes * (centred + centred.sign() / 2)


def _inconclusive(reason: str) -> tuple[Verdict, list[Slope]]:
    return Verdict("skip", Cause.INCONCLUSIVE, reason), []


def _relative_miss(slopes: list[Slope]) -> float:
    scale = math.hypot(*(slope.scale for slope in slopes))
    return math.hypot(*(slope.miss for slope in slopes)) / scale if scale else 0.0


def _stats(slopes: list[Slope], elements: int) -> Stats:
    share = _relative_miss(slopes)
    largest = max(slope.miss for slope in slopes)
    return Stats(elements=elements, max_abs=largest, max_rel=share, max_ulp=0, rel_rms=share)
