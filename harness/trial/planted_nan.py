"""Plants a NaN in an input, and checks that the results which depend on it are NaN too.

Nothing else is judged there: tiles and products spread a NaN further than the maths does, and may.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from harness.case.changes import PlantNan
from harness.codes import as_numbers
from harness.contracts.repeats import Returned
from harness.dtypes import number_format
from harness.inputs.assemble import TORCH_DTYPES, Inputs
from harness.inputs.copies import copy_tensors
from harness.inputs.draw import generator_for
from harness.reference.references import References, Tensors
from harness.reference.widening import Widening, writes_first_argument
from harness.results.causes import Cause
from harness.results.records import Row

LEAST_INFLUENCE = 1e-6
# Ops that choose by comparing. A GPU's own `max` passes over a NaN, and torch's keeps it.
_CHOOSING = frozenset(
    [
        "max",
        "min",
        "maximum",
        "minimum",
        "amax",
        "amin",
        "aminmax",
        "cummax",
        "cummin",
        "clamp",
        "clamp_min",
        "clamp_max",
        "relu",
        "threshold",
        "hardtanh",
        "hardsigmoid",
        "hardshrink",
        "softshrink",
        "sign",
        "sgn",
        "where",
        "sort",
        "topk",
        "kthvalue",
        "median",
        "scatter_reduce",
        "index_reduce",
        "max_pool2d_with_indices",
        "max_pool3d_with_indices",
        "adaptive_max_pool2d",
        "adaptive_max_pool3d",
    ]
)


def with_planted(inputs: Inputs, change: PlantNan, value: float = torch.nan) -> Inputs:
    names = copy_tensors(inputs.names)
    if (tensor := names[change.planted_in]).numel():
        tensor[_place(inputs, change)] = value
    return replace(inputs, names=names)


def lost_nan_rows(inputs: Inputs, change: PlantNan, truths: Tensors, tensors: Returned) -> list[Row]:
    """Returns a row for each float result that depends on the planted element."""
    nothing = Row(status="skip", cause=Cause.INCONCLUSIVE, reason="no float result depends on the NaN")
    return list(_rows(inputs, change, truths, tensors)) or [nothing]


def _rows(inputs: Inputs, change: PlantNan, truths: Tensors, tensors: Returned) -> Iterator[Row]:
    dtype, device = TORCH_DTYPES[inputs.point.dtype], inputs.device

    def reference(given: Inputs, mode: Widening) -> Tensors:
        references = References(given, device)
        references.upstream, references.updated = {}, inputs.updated
        return references.under(mode, lambda _, flat: flat)

    low, high = (
        reference(with_planted(inputs, change, value), Widening(dtype, device)) for value in (0.25, 0.75)
    )
    unchosen = reference(inputs, lenient := _ChoosingPassesOverNan(dtype, device))
    planted = f"{change.planted_in}[{', '.join(map(str, _place(inputs, change)))}]"
    for name, truth in truths.items():
        got = tensors.get(name)
        if got is None or not number_format(got.dtype).is_arithmetic:
            continue
        if any(
            each.shape != truth.shape for each in (as_numbers(got), low[name], high[name], unchosen[name])
        ):
            continue
        kept = truth.isnan() & ((high[name] - low[name]).abs() > LEAST_INFLUENCE * low[name].abs())
        if not kept.any():
            continue
        lost = kept & as_numbers(got).isfinite()
        if not lost.any():
            yield Row(status="pass", tensor=name)
            continue
        is_excused = lenient.has_quantised_nan or not (lost & unchosen[name].isnan()).any()
        reason = (
            f"{name}: with NaN in {planted}, {int(lost.sum())} of the {int(kept.sum())} elements that "
            "depend on it are finite, where the reference gives NaN"
        )
        if is_excused:
            reason += ". It passes through a `max`, a `clamp` or a quantiser, which on a GPU may drop NaN"
        yield Row(status="warn" if is_excused else "fail", tensor=name, cause=Cause.NAN_LOST, reason=reason)


def _place(inputs: Inputs, change: PlantNan) -> tuple[int, ...]:
    shape = inputs.names[change.planted_in].shape
    return tuple(map(int, generator_for("the planted NaN", inputs.point).integers(np.maximum(shape, 1))))


class _ChoosingPassesOverNan(Widening):
    has_quantised_nan = False  # no integer is NaN, and a saturating cast is a clamp

    def compute(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        if name in ("round", "floor", "ceil", "trunc"):
            self.has_quantised_nan |= bool(args[0].isnan().any())
        if name not in _CHOOSING and not (name == "linalg_vector_norm" and torch.inf in args[1:2]):
            return func(*args, **kwargs)
        finite = tree_map_only(torch.Tensor, lambda values: values.masked_fill(values.isnan(), 0), args)
        if writes_first_argument(func):
            finite[0] = args[0].copy_(finite[0])
        return func(*finite, **kwargs)

    def _quantise(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        self.has_quantised_nan |= bool(values.isnan().any())
        return super()._quantise(values, dtype)
