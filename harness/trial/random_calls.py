"""Calls a kernel whose case says `random: true` many times, and judges its values and its distribution."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch

from harness.case.changes import CallMode
from harness.contracts.repeats import Returned
from harness.dtypes import dtype_name
from harness.inputs.seeding import reseeded
from harness.measure import measure
from harness.measure.formats import ulp
from harness.measure.measurement import Comparison
from harness.reference.draws import BEYOND_FLOATS, NearestDraw, ReferenceDraws, sample_of, sampled_positions
from harness.reference.noise import Noise
from harness.results.causes import Cause
from harness.results.records import FAILING, Row
from harness.trial.execution import execute
from harness.trial.expected import Expected
from harness.trial.kernel_run import KernelRun
from harness.trial.preparation import Prepared, wait_for
from harness.verdict.comparison import TensorComparison
from harness.verdict.criteria import Verdict
from harness.verdict.distribution import judge_draws
from harness.verdict.scores import Draws

# Wrong values must show in this many calls running. An outcome so rare that none of 128 draws of the
# reference had it does that with a chance below 1 / C(132, 4), which is 1e-7.
CONFIRMING_CALLS = 4
FEW_ELEMENTS = 1024
SLACK_ULPS = 2.0
FLOAT32_SLACK = 2.0**-20  # of a tensor's RMS, for the steps before a stochastic rounding
ERRORS_IN_AN_RMS = 8  # the largest error that a declared relative RMS is taken to allow


class Effort(NamedTuple):
    calls: int
    pilot: int  # the reference's draws that define the scores
    reference: int  # and those that the kernel's are ranked among
    elements: int  # sampled from each tensor


def effort_for(elements: int, on_gpu: bool, is_probe: bool) -> Effort:
    """Each call is slow on a stand-in, and says less with few elements."""
    if is_probe:
        return Effort(8, 32, 96, 1 << 11)
    if elements <= FEW_ELEMENTS:
        return Effort(256, 256, 768, elements) if on_gpu else Effort(96, 128, 384, elements)
    return Effort(64, 64, 192, 1 << 16) if on_gpu else Effort(24, 32, 96, 1 << 14)


class RandomCalls:
    """After `judge`, `expected` and `comparisons` are those of the tensors that were judged by value."""

    def __init__(self, prepared: Prepared, expected: Expected, first: KernelRun) -> None:
        self._prepared, self._first, self._whole = prepared, first, expected
        self._point = prepared.point
        self.expected = expected
        self._misfits, self.comparisons = expected.measured(first.tensors)
        self._like = {item.name: expected.eager[item.name] for item in self.comparisons if item.got.numel()}
        elements = max((like.numel() for like in self._like.values()), default=0)
        self._effort = effort_for(elements, prepared.inputs.device.type == "cuda", bool(self._point.probe))
        self._positions = {
            name: sampled_positions(like, self._effort.elements) for name, like in self._like.items()
        }
        self._breaches = {(row.tensor, row.cause): row for row in first.findings()}

    def judge(self) -> tuple[list[Row], list[Row]]:
        """Returns the tensors' rows, and the contracts that any call broke."""
        if self._like:
            whole, samples = self._more_calls()
            rows = self._with_distributions(self._confirmed(whole), samples)
        else:
            rows = self._misfits + self.expected.judged(self.comparisons, {})
        return rows, list(self._breaches.values())

    def value_rows(self, tensors: Returned) -> list[Row]:
        return self._by_value(tensors)[2] if self._like else []

    def redrawn(self, second: KernelRun) -> list[str]:
        """Returns the random tensors in which `second` is further from the first call than rounding."""
        found = []
        for name, positions in self._positions.items():
            one, other = self._first.tensors[name], second.tensors.get(name)
            if one is None or other is None or one.shape != other.shape or name not in self._varying:
                continue
            apart = (sample_of(one, positions) - sample_of(other, positions)).abs()
            # What is not finite in one run alone follows the poison.
            if ((apart[:, None] > self._slack(name)) & (apart[:, None] < BEYOND_FLOATS / 2)).any():
                found.append(name)
        return found

    @cached_property
    def _draws(self) -> ReferenceDraws:
        self._prepared.on_stage("reference")
        count = self._effort.pilot + self._effort.reference
        draws = ReferenceDraws(self._whole.noise.references, self._like, self._positions, count)
        self._prepared.on_stage("comparison")
        return draws

    def _more_calls(self) -> tuple[list[Returned], dict[str, torch.Tensor]]:
        """Returns the first calls' tensors, and every call's sampled elements."""
        whole: list[Returned] = []
        samples: dict[str, list[torch.Tensor]] = {name: [] for name in self._like}
        run = self._first
        for index in range(self._effort.calls):
            if index:
                run = self._next_call(run, index)
                self._breaches = {(row.tensor, row.cause): row for row in run.findings()} | self._breaches
            whole += [run.tensors] * (index < CONFIRMING_CALLS)
            for name, like in self._like.items():
                if (got := run.tensors.get(name)) is None or got.shape != like.shape:
                    reason = f"{name}: call {index + 1} gives it another shape than the first did, or none"
                    row = Row(status="fail", tensor=name, cause=Cause.SHAPE, reason=reason)
                    self._breaches[name, Cause.SHAPE] = row
                    return whole[:1], {}
                samples[name].append(sample_of(got, self._positions[name]))
        return whole, {name: torch.stack(each, 1) for name, each in samples.items()}

    def _next_call(self, last: KernelRun, index: int) -> KernelRun:
        prepared = self._prepared
        inputs = reseeded(prepared.inputs, "kernel", index)
        if self._point.change(CallMode) or prepared.remote:
            return execute(replace(prepared, inputs=inputs), last.call)
        prepared.on_stage("kernel")
        run = KernelRun(inputs, last.call)
        run.forward(after=last)
        run.backward(prepared.upstream)
        wait_for(inputs.device)
        prepared.on_stage("comparison")
        return run

    @cached_property
    def _varying(self) -> list[str]:
        return [name for name in self._like if not self._draws.is_constant(name)]

    @cached_property
    def _masked(self) -> list[str]:
        floats = (name for name in self._varying if self._like[name].is_floating_point())
        return [n for n in floats if self._draws.has_two_outcomes(n) and not self._rounds_at_random(n)]

    def _rounds_at_random(self, name: str) -> bool:
        """Whether its outcomes are neighbours in its dtype. Then rounding is the op, and excuses nothing."""
        least, most = self._draws.samples[name].aminmax(dim=1)
        size = torch.maximum(-least, most)
        are_neighbours = (most - least <= ulp(size, self._like[name].dtype)) | (size >= BEYOND_FLOATS)
        return name in self._varying and bool(are_neighbours.all() and (least < most).any())

    def _by_value(self, tensors: Returned) -> tuple[Expected, list[TensorComparison], list[Row]]:
        """Judges, as for any kernel, the tensors that are not random or whose draw can be read off them."""
        masked = {name: got for name in self._masked if (got := tensors.get(name)) is not None}
        nearest = NearestDraw(self._draws, masked)
        float64 = nearest.float64()
        expected = Expected(self._point, float64, nearest.eager(), Noise(nearest, float64))
        misfits, comparisons = expected.measured(tensors)
        comparisons = [item for item in comparisons if item.name in masked or item.name not in self._varying]
        return expected, comparisons, misfits + expected.judged(comparisons, {})

    def _confirmed(self, calls: list[Returned]) -> list[Row]:
        """Returns the first call's rows by value. A masked tensor fails only if it does in every call."""
        self.expected, self.comparisons, rows = self._by_value(calls[0])
        for tensors in calls[1:]:
            if wrong := _failing(rows).intersection(self._masked):
                again = self.value_rows(tensors)
                cleared = wrong - _failing(again)
                rows = [row for row in rows if row.tensor not in cleared]
                rows += [row for row in again if row.tensor in cleared]
        return rows

    def _with_distributions(self, rows: list[Row], samples: dict[str, torch.Tensor]) -> list[Row]:
        """Gives each random tensor a row against eager's distribution, unless its values already fail."""
        if self._point.change(CallMode) and all((own == own[:, :1]).all() for own in samples.values()):
            samples = {}  # each of these calls builds a module anew, and with it any generator of its own
        tensors = [self._paired(name, own) for name, own in samples.items()]
        verdicts = judge_draws(tensors)
        wrong = _failing(rows)
        for draws in tensors:
            if draws.name not in wrong and (draws.name in verdicts or draws.name in self._varying):
                rows = [row for row in rows if (row.tensor, row.against) != (draws.name, "eager")]
                verdict = verdicts.get(draws.name, Verdict(cause=Cause.DISTRIBUTION))
                rows.append(self._distribution_row(draws, verdict))
        return rows

    def _paired(self, name: str, own: torch.Tensor) -> Draws:
        pilot, reference = self._draws.samples[name].split([self._effort.pilot, self._effort.reference], 1)
        slack = self._slack(name)
        if self._point.probe:  # eager may overflow at a step where the kernel does not
            overflows = (self._draws.samples[name].abs() >= BEYOND_FLOATS).any(1, keepdim=True)
            slack = slack.masked_fill(overflows, 4 * BEYOND_FLOATS)
        shape, positions = tuple(self._like[name].shape), self._positions[name]
        return Draws(name, shape, positions, own, reference.contiguous(), pilot.contiguous(), slack)

    def _slack(self, name: str) -> torch.Tensor:
        """Returns how far rounding and the case's tiers may put each element from eager's, as a column."""
        like, sizes = self._like[name], self._draws.samples[name].abs()
        size = sizes.where(sizes < BEYOND_FLOATS, 0).amax(1, keepdim=True)
        if not like.is_floating_point():
            return torch.zeros_like(size)
        rms = size.square().mean().sqrt()
        if self._rounds_at_random(name):
            return (FLOAT32_SLACK * rms).expand_as(size)
        criteria = self._whole.criteria(name, like)
        declared = max([criteria.approximates, *(t.most for t in criteria.limits if t.kind == "max_rel_rms")])
        slack = self._draws.rounding_reach(name) + SLACK_ULPS * ulp(size, like.dtype)
        slack += ERRORS_IN_AN_RMS * declared * rms
        for threshold in criteria.thresholds:
            slack = slack.maximum(threshold.atol + threshold.rtol * size)
        return slack

    def _distribution_row(self, draws: Draws, verdict: Verdict) -> Row:
        """Its figures compare the two sides' means."""
        means = (side.mean(1).view(draws.positions.shape) for side in (draws.kernel, draws.reference))
        own, theirs = (mean.where(mean.abs() < BEYOND_FLOATS**0.5, torch.nan) for mean in means)
        stats = measure([Comparison(own, theirs)])[0].float64.stats
        return Row(
            status=verdict.status,
            tensor=draws.name,
            against="eager",
            cause=verdict.cause,
            reason=verdict.reason and f"{draws.name}: {verdict.reason}",
            tensor_dtype=dtype_name(self._like[draws.name].dtype),
            stats=stats.model_copy(update={"worst": [], "ulp_histogram": None, "error_map": None}),
        )


def _failing(rows: list[Row]) -> set[str]:
    return {row.tensor for row in rows if row.status in FAILING}
