"""Runs a kernel on more than 2^31 elements and checks its last rows against a small reference.

The small inputs are repeated along a leading dimension. Wherever the reference treats that dimension's
entries independently, the last repeat of the kernel's result must equal the small result.
"""

from dataclasses import replace

import torch

from harness.case.formulas import Formulas
from harness.case.schema import Call, Input, Output
from harness.dtypes import PAST_INT32
from harness.inputs.assemble import Inputs
from harness.reference.references import References, Tensors
from harness.trial.kernel_run import KernelRun


def independent_tensors(references: References, float64: Tensors, dim: str) -> Tensors:
    """Returns the results that merely repeat when the inputs do, which a sum over `dim` does not."""
    inputs = references.inputs
    twice = References(_repeated(inputs, dim, 2), references.float64_device)
    twice.upstream = {}
    outputs = twice.float64()
    grown = {name for name, value in outputs.items() if value.shape != float64[name].shape}
    twice.upstream = {
        name: _tile(value, 2) if name in grown else value
        for name, value in (references.upstream or {}).items()
    }
    return {
        name: float64[name]
        for name, value in twice.float64().items()
        if value.ndim
        and value.shape == (tiled := _tile(float64[name], 2)).shape
        and torch.allclose(value.double(), tiled.double(), 1e-6, 1e-12)
    }


def run_at_real_size(
    inputs: Inputs, call: Call, upstream: Tensors, dim: str, independent: Tensors
) -> KernelRun:
    growing = [*(inputs.names[name] for name in _led_by(inputs, dim)), *independent.values()]
    repeats = PAST_INT32 // max(tensor.numel() for tensor in growing) + 2
    large = {
        name: _tile(value, repeats) if name in independent else value for name, value in upstream.items()
    }
    return KernelRun(_repeated(inputs, dim, repeats), call).complete(large)


def last_repeat(run: KernelRun, small: Tensors) -> dict[str, torch.Tensor | None]:
    return {
        name: None if value is None else value[-len(small[name]) :].clone()
        for name, value in run.tensors.items()
        if name in small
    }


def _led_by(inputs: Inputs, dim: str) -> list[str]:
    specs: dict[str, Input | Output] = {
        **inputs.point.case.inputs,
        **dict(filter(None, inputs.point.case.outputs)),
    }
    return [
        name
        for name, spec in specs.items()
        if (spec.shape or [])[:1] == [dim] and inputs.names.get(name) is not None
    ]


def _repeated(inputs: Inputs, dim: str, repeats: int) -> Inputs:
    point = replace(inputs.point, dims={**inputs.point.dims, dim: inputs.names[dim] * repeats})
    if followed := Formulas(inputs.point).applied(point, keep=[dim]):
        point = replace(point, params=followed.params)
    changed = {name: value for name, value in point.names.items() if value != inputs.point.names[name]}
    tiled = {name: _tile(inputs.names[name], repeats) for name in _led_by(inputs, dim)}
    return replace(inputs, point=point, names=inputs.names | tiled | changed)


def _tile(tensor: torch.Tensor, repeats: int) -> torch.Tensor:
    return tensor.expand(repeats, *tensor.shape).contiguous().flatten(0, 1)
