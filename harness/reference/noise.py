"""How much of a tensor's error rounding explains, estimated from jittered float64 runs on demand."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import torch

from harness.backends.rounding import TF32_EPS
from harness.calling.torch_errors import is_device_fault, is_out_of_memory
from harness.codes import unequal
from harness.dtypes import FLOATS, INEXACT, number_format
from harness.inputs.bits import key_of
from harness.reference.jitter import Precision
from harness.reference.references import References, Tensors

RERUNS = 8
MOST_RERUNS_FOR_TIES = 32
# Sound kernels stay within a few roundings at 16 bits, but take many more in float32: fast functions,
# other algebra. So float32 noise counts 16-fold, and one pair of bounds serves every dtype.
WIDE_WEIGHT = 16
# A sum gets this share of what adding its terms one by one would lose; the bound's width covers the rest.
SUM_SHARE = 1 / 16
UNROUNDED = Precision(inputs=0.0, steps=2.0**-42, stored=0.0, sums=2.0**-46, literals=2.0**-20)
MOST_FROM_PARAMS = 2.0**-10  # of a tensor's norm

# What a case may declare; the rounding of products' operands, for a kernel that cannot be seen into; two
# hypotheses, that sums or all steps are rounded to the point's dtype; and that of the unrounded run.
Arithmetic = (
    Literal["tf32", "float16", "bfloat16", "operands", "narrow-sums", "narrow-steps", "literals"] | None
)


def weighted_eps(dtype: str) -> float:
    # Nothing is computed in float8, so such a point's own steps are taken to be bfloat16.
    number = INEXACT.get("bfloat16" if number_format(dtype).is_storage_only else dtype, FLOATS["float32"])
    return number.eps * (WIDE_WEIGHT if number.is_wide else 1)


def precision_for(dtype: str, arithmetic: Arithmetic) -> Precision:
    dtype = number_format(dtype).real.name
    working = weighted_eps("float64" if dtype == "float64" else "float32")
    stored = weighted_eps(dtype)
    usual = Precision(
        inputs=working,
        steps=working,
        stored=stored,
        sums=working * SUM_SHARE,
        absolute=0.0 if dtype == "float64" else 4 * working,
    )
    match arithmetic:
        case "tf32":
            # Tensor cores cut the low bits off, which loses more than rounding would.
            return replace(usual, products=1.5 * TF32_EPS)
        case "float16" | "bfloat16":
            half = FLOATS[arithmetic].eps
            return replace(usual, steps=half, stored=max(stored, half), sums=half / 2, products=half)
        case "operands":
            return replace(usual, operands=dtype if number_format(dtype).is_half else "")
        case "literals":
            return UNROUNDED
        case "narrow-sums":
            return replace(usual, sums=stored / 2)
        case "narrow-steps":
            return replace(usual, steps=stored)
    return usual


@dataclass
class _Sample:
    """The reruns made so far under one arithmetic."""

    reruns: int = 0
    squared_changes: Tensors = field(default_factory=dict)  # summed over them


class Noise:
    sample_size = RERUNS
    larger_samples: tuple[int, ...] = ()  # each is taken in turn while a result is past the bound

    def __init__(self, references: References, float64: Tensors, arithmetic: Arithmetic = None) -> None:
        self.references = references
        self.declared: Arithmetic = arithmetic or references.case.arithmetic
        self.reruns = 0
        self.has_products = self.has_sums = False
        self.is_continuous = self.declared == "literals"  # as far as its reruns have shown
        self._float64 = float64
        self._samples: dict[Arithmetic, _Sample] = defaultdict(_Sample)

    def variance(self, name: str, arithmetic: Arithmetic = None, reruns: int | None = None) -> torch.Tensor:
        """Returns each element's mean squared change, under the case's arithmetic or the one given.

        With fewer `reruns` than a whole sample it is a rougher estimate.
        """
        sample = self._sample(arithmetic, reruns or self.sample_size)
        return self._shared_out(name, arithmetic, sample, sample.reruns)

    def least_variances(self, name: str, arithmetic: Arithmetic = None) -> Iterator[torch.Tensor]:
        """Yields lower bounds of `variance`, each from twice the reruns, until the sample would be whole."""
        sample = self._sample(arithmetic, 1)
        while sample.reruns < self.sample_size:
            yield self._shared_out(name, arithmetic, sample, self.sample_size)
            self._sample(arithmetic, min(2 * sample.reruns, self.sample_size))

    def unexplained(self, name: str, got: torch.Tensor) -> torch.Tensor:
        """Marks the elements of an integer result that equal neither float64's nor any jittered run's."""
        wrong = unequal(got, self._float64[name])
        if self.references.inputs.point.probe:  # there, a true NaN is undefined
            wrong &= ~self._float64[name].isnan()
        for index in range(MOST_RERUNS_FOR_TIES):
            moved = self._rerun(replace(self._precision(self.declared), ties=True), index).get(name)
            if moved is not None and moved.shape == got.shape:
                wrong &= unequal(got, moved)
            if not wrong.any():
                break
        return wrong

    def _sample(self, arithmetic: Arithmetic, reruns: int) -> _Sample:
        """Returns an arithmetic's sample, grown to at least this many reruns."""
        sample = self._samples[arithmetic := arithmetic or self.declared]
        while sample.reruns < reruns:
            totals = sample.squared_changes
            for name, change in self._changes(self._rerun(self._precision(arithmetic), sample.reruns)):
                totals[name] = totals[name].addcmul_(change, change) if name in totals else change.square_()
            sample.reruns += 1
        return sample

    def _shared_out(self, name: str, arithmetic: Arithmetic, sample: _Sample, reruns: int) -> torch.Tensor:
        if (total := sample.squared_changes.get(name)) is None:
            total = torch.zeros_like(self._float64[name], dtype=torch.float64)
        from_params = None if (arithmetic or self.declared) == "literals" else self._from_params.get(name)
        return total / reruns if from_params is None else from_params.add(total, alpha=1 / reruns)

    def _changes(self, moved: Tensors) -> Iterator[tuple[str, torch.Tensor]]:
        for name, centre in self._centre.items():
            if name in moved and moved[name].shape == centre.shape:
                yield name, (moved[name] - centre).nan_to_num_(0, 0, 0).double()

    @cached_property
    def _centre(self) -> Tensors:
        case = self.references.case
        centre = self.references.widened() if case.reference and case.host_reference else self._float64
        return {name: value for name, value in centre.items() if value.is_floating_point()}

    @cached_property
    def _from_params(self) -> Tensors:
        """The squared changes from params in float32: a kernel's `1 - beta` has few right digits."""
        inputs, case = self.references.inputs, self.references.case
        rounded = {
            name: narrow
            for name in case.params
            if isinstance(value := inputs.names.get(name), float)
            and (narrow := torch.tensor(value, dtype=torch.float32).item()) != value
        }
        tensors: Tensors = {}
        if rounded and case.reference and number_format(inputs.point.dtype).real.name != "float64":
            with _unless_refused():
                tensors = self.references.widened(**rounded)
        # A larger change is a jump, as when a count is `int(0.7 * n)`, and would hide any fault.
        return {
            name: change.square()
            for name, change in self._changes(tensors)
            if change.norm() <= MOST_FROM_PARAMS * self._centre[name].nan_to_num(0, 0, 0).norm()
        }

    def _precision(self, arithmetic: Arithmetic) -> Precision:
        return precision_for(self.references.inputs.point.dtype, arithmetic)

    def _rerun(self, precision: Precision, index: int) -> Tensors:
        self.reruns += 1
        tensors: Tensors = {}
        was_continuous, self.is_continuous = self.is_continuous, False
        with _unless_refused():
            tensors, mode = self.references.jittered(
                precision, index if precision.literals else key_of("jitter", index)
            )
            self.has_products |= mode.has_products
            self.has_sums |= mode.has_sums
            self.is_continuous = was_continuous and mode.is_continuous
        return tensors


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Passes over a rerun that jitter took out of the reference's domain, which only tightens the bound."""
    try:
        yield
    except (AssertionError, ValueError, LookupError, RuntimeError) as error:
        if is_out_of_memory(error) or is_device_fault(error):
            raise
