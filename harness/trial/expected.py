"""Compares everything that a kernel returned with the references, or with a second kernel."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace

import torch

from harness.calling.outputs import result_format, spec_of
from harness.case.changes import EditValues, PlantNan, RealSize
from harness.case.point import Point, probe_matches
from harness.case.roles import is_gradient
from harness.case.schema import Call
from harness.codes import as_numbers, is_inexact, unequal
from harness.contracts.repeats import Returned
from harness.dtypes import DTYPES, INEXACT, dtype_name, number_format
from harness.errors import UsageError
from harness.inputs.copies import as_bits
from harness.measure import measure
from harness.measure.measurement import Comparison
from harness.reference.noise import Noise
from harness.reference.ties import INDEX_DTYPES, TieBreakMode
from harness.results.advice import Advice
from harness.results.causes import Cause
from harness.results.records import Row
from harness.verdict.bound import far_ulps
from harness.verdict.comparison import KernelInFloat64, TensorComparison
from harness.verdict.criteria import Criteria, Verdict, criteria_for, same_as_criteria
from harness.verdict.diagnosis import describe_worst
from harness.verdict.maths import MathsComparison
from harness.verdict.tensor import judge
from harness.verdict.tiers import check_tier, describe_breach

MOST_LISTED = 12
_OTHER_SIZES_OR_VALUES = ("params", "size", "values", "lengths", "upstream", "offsets")


@dataclass(frozen=True)
class Expected:
    point: Point
    float64: dict[str, torch.Tensor]
    eager: dict[str, torch.Tensor]
    noise: Noise
    no_float64: str = ""  # why it could not run, where the tiers ask for eager alone
    kernel: KernelInFloat64 | None = None  # that of the run being judged

    def with_ties_as_in(self, tensors: Returned) -> "Expected":
        """Returns what is expected once the references break ties as the returned indices do."""
        references = copy(self.noise.references)
        choices = [
            got
            for name, truth in self.float64.items()
            if (got := tensors.get(name)) is not None
            and got.dtype in INDEX_DTYPES
            and (got.shape, got.device) == (truth.shape, truth.device)
            and unequal(got, truth).any()
        ]
        if not choices or references.case.host_reference or self.no_float64:
            return self
        references.ties = TieBreakMode(choices)
        float64 = references.float64()
        if not references.ties.followed:
            return self
        return replace(self, float64=float64, eager=references.eager(), noise=Noise(references, float64))

    def rows(self, tensors: Returned) -> tuple[list[Row], list[TensorComparison]]:
        rows, compared = self.measured(tensors)
        return rows + self.judged(compared, {}), compared

    def measured(self, tensors: Returned) -> tuple[list[Row], list[TensorComparison]]:
        """Returns rows for what cannot be compared, and the comparisons of the rest."""
        rows, comparable = _sort_out(self.point, tensors, self.float64, self.eager)
        return rows, self.comparisons(comparable)

    def judged(
        self, compared: list[TensorComparison], maths: Mapping[str, MathsComparison | Verdict]
    ) -> list[Row]:
        rows = [
            row
            for item in compared
            for row in judge(item, self.criteria(item.name, item.got), maths.get(item.name))
        ]
        if not self.no_float64:
            return rows
        skipped = Row(status="skip", against="host", cause=Cause.REFERENCE, reason=self.no_float64)
        return [
            skipped.model_copy(update={"tensor": row.tensor}) if row.against == "host" else row
            for row in rows
        ]

    def criteria(self, name: str, got: torch.Tensor) -> Criteria:
        wanted = number_format(_wanted_dtype(self.point, name, got, self.eager.get(name)))
        is_coded = wanted.is_coded or result_format(name, got, self.point.case).is_coded
        return criteria_for(self.point, name, is_inexact(got) and not is_coded, name in self.eager)

    def comparisons(self, tensors: Mapping[str, torch.Tensor]) -> list[TensorComparison]:
        comparisons = {
            name: Comparison(
                got,
                self.float64[name],
                as_numbers(self.eager[name]) if name in self.eager else None,
                self.criteria(name, got).thresholds,
                far_ulps(got.dtype),
            )
            for name, got in zip(tensors, map(as_numbers, tensors.values()), strict=True)
        }
        approximates = self.point.case.approximates.max_rel_rms if self.point.case.approximates else 0.0
        return [
            TensorComparison(
                name,
                item.got,
                item.float64,
                measurement,
                self.point.dtype,
                item.eager,
                self.noise,
                self.kernel,
                approximates,
                decoded_from=result_format(name, tensors[name], self.point.case),
            )
            for (name, item), measurement in zip(
                comparisons.items(), measure(list(comparisons.values())), strict=True
            )
        ]


def same_as_rows(point: Point, tensors: Returned, other: Mapping[str, torch.Tensor]) -> list[Row]:
    shared = {name: got for name, got in tensors.items() if name in other}
    other = {name: as_numbers(value) for name, value in other.items()}
    rows, comparable = _sort_out(point, shared, other, {}, "same_as")
    for name, returned in comparable.items():
        number, got = result_format(name, returned, point.case), as_numbers(returned)
        criteria = same_as_criteria(point, name, number.real.is_float)
        if (
            point.probe
            and criteria.limits[0].kind != "exact"
            and any(probe_matches(point.probe.name, family) for family in _OTHER_SIZES_OR_VALUES)
        ):
            continue  # its tolerances were chosen for the declared sizes and values
        errors = measure([Comparison(got, other[name], None, criteria.thresholds)])[0].float64
        tiers = [check_tier(limit, criteria, errors) for limit in criteria.limits]
        reasons = [describe_breach(tier, got.numel()) for tier in tiers if not tier.holds]
        if errors.unexpected_nonfinite or errors.missing_nonfinite:
            reasons.append("only one of the two is finite")
        if criteria.limits[0].kind == "exact" and got.dtype == other[name].dtype and not reasons:
            zeros = (as_bits(got) != as_bits(other[name])) & (got.double() == 0)
            reasons += ["the signs of zeros differ"] if zeros.any() else []
        rows.append(
            Row(
                status="fail" if reasons else "pass",
                tensor=name,
                against="same_as",
                cause=Cause.SAME_AS if reasons else Cause.NONE,
                reason=f"{name}: against same_as, {reasons[0]}{describe_worst(errors.stats)}"
                if reasons
                else "",
                tensor_dtype=number.name,
                stats=errors.stats,
                tiers=tiers,
            )
        )
    return rows


def outside_the_domain(point: Point, expected: Expected) -> str:
    """Says why a probe leaves nothing to hold the kernel to; empty if it does not."""
    if point.change(PlantNan):
        return ""
    if point.change(RealSize) and not expected.float64:
        return "no result repeats with the inputs, so none can be checked at this size"
    if point.probe and any(truth.numel() and truth.isnan().all() for truth in expected.float64.values()):
        return "the reference has no result for these inputs"
    edit = point.change(EditValues)
    if (
        edit
        and edit.edit == "masked-start"
        and any(truth.isnan().any() for truth in expected.float64.values())
    ):
        return "the reference has no result for inputs of -inf"
    return ""


def is_excluded(point: Point, tensor: str) -> bool:
    return any(point.matches(match, tensor) for match in point.case.exclude)


def _sort_out(
    point: Point,
    tensors: Returned,
    truth: Mapping[str, torch.Tensor],
    eager: Returned,
    source: str = "the reference",
) -> tuple[list[Row], dict[str, torch.Tensor]]:
    """Returns rows for what cannot be compared, and the tensors that can."""
    rows, comparable = [], {}
    for name in {**truth, **tensors}:
        got, expected = tensors.get(name), truth.get(name)
        if is_excluded(point, name) or (is_gradient(name) and name not in tensors):
            continue
        cause, reason = Cause.NONE, ""
        if expected is None:
            if got is None or (is_gradient(name) and not as_numbers(got).double().any()):
                continue
            cause, reason = Cause.UNEXPECTED, f"the kernel returned it, but {source} has none"
            if not is_gradient(name):
                reason += _both_structures(tensors, truth, source) + Advice.NAME_OUTPUTS
        elif got is None:
            if is_gradient(name) and point.probe and not expected.double().any():
                continue
            missing = "gradient" if is_gradient(name) else "such output"
            cause = Cause.MISSING_GRADIENT if is_gradient(name) else Cause.MISSING_OUTPUT
            reason = f"the kernel gave no {missing}, and {source} has one"
            reason += "" if is_gradient(name) else _both_structures(tensors, truth, source)
        elif reason := _other_shape(got, expected, eager.get(name), source):
            cause = Cause.SHAPE
        elif got.device != expected.device:
            cause, reason = Cause.DEVICE, f"it is on {got.device}, and {source}'s is on {expected.device}"
        elif dtype_name(got.dtype) not in DTYPES:
            raise UsageError(
                f"`{name}` is {dtype_name(got.dtype)}, which cannot be compared; convert it in `canonicalize`"
            )
        elif source != "same_as" and (
            wanted := _wanted_dtype(point, name, got, eager.get(name))
        ) != dtype_name(got.dtype):
            cause = Cause.DTYPE
            reason = f"its dtype is {dtype_name(got.dtype)}, not {wanted}{Advice.OUTPUT_DTYPE}"
        elif (shape := as_numbers(got).shape) != expected.shape:
            cause = Cause.SHAPE
            reason = f"as real numbers its shape is {list(shape)}, and {source}'s is {list(expected.shape)}"
        if cause:
            rows.append(Row(status="fail", tensor=name, cause=cause, reason=f"{name}: {reason}"))
        else:
            comparable[name] = got
    return rows, comparable  # type: ignore[return-value]


def _other_shape(got: torch.Tensor, truth: torch.Tensor, eager: torch.Tensor | None, source: str) -> str:
    """Says how the shapes differ, if they do both as tensors and as the numbers that they stand for."""
    shape = (truth if eager is None else eager).shape
    if got.shape == shape or as_numbers(got).shape == truth.shape:
        return ""
    return f"its shape is {list(got.shape)}, and {source}'s is {list(shape)}"


def _both_structures(tensors: Returned, truth: Returned, source: str) -> str:
    def listed(side: Returned) -> str:
        names = [f"`{name}`" for name, value in side.items() if value is not None and not is_gradient(name)]
        return ", ".join(names[:MOST_LISTED] + ["..."] * (len(names) > MOST_LISTED)) or "nothing"

    return f". The kernel returns {listed(tensors)}; {source} returns {listed(truth)}"


def _wanted_dtype(point: Point, name: str, got: torch.Tensor, eager: torch.Tensor | None) -> str:
    case = point.case
    declared = [*case.outputs, *(case.backward.outputs if isinstance(case.backward, Call) else ())]
    spec = spec_of(name, declared)
    if spec.scaled_by:
        return dtype_name(got.dtype)  # it is compared by its values alone
    if (spec.dtype or spec.shape is not None) and not case.canonicalize:
        return point.dtype_of(spec.dtype)
    if eager is not None and not spec.dtype:
        return dtype_name(eager.dtype)
    # With no eager result to ask, anything goes but a narrower float, which would loosen the bound.
    own = dtype_name(got.dtype)
    is_narrower = own in INEXACT and point.dtype in INEXACT and INEXACT[own].eps > INEXACT[point.dtype].eps
    return point.dtype if is_narrower and not (spec.dtype or case.is_held_to_itself) else own
