"""The upstream gradients that every side's backward pass is given."""

from collections.abc import Mapping

import torch

from harness.calling.outputs import spec_of
from harness.case.changes import EditUpstream
from harness.case.roles import Role
from harness.dtypes import INEXACT, dtype_name
from harness.inputs.assemble import TORCH_DTYPES, Inputs, make_tensor
from harness.inputs.layouts import lay_out
from harness.inputs.value_edits import apply_edit


def draw_upstream(inputs: Inputs, outputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Draws a gradient for each of the reference's `outputs`, unless the case turns it off."""
    point = inputs.point
    values = {name: output.detach() for name, output in outputs.items()}
    upstream = {}
    for name, output in values.items():
        spec = spec_of(name, point.case.outputs)
        if spec.upstream is False or not spec.compare or not inputs.differentiated:
            continue
        dtype = TORCH_DTYPES[point.dtype_of(spec.dtype)] if spec.dtype else output.dtype
        if dtype_name(dtype) not in INEXACT:
            continue
        label, names = Role.UPSTREAM.name_for(name), {**inputs.names, **values, "output": output}
        gradient = make_tensor(label, spec.upstream, tuple(output.shape), dtype, point, names)
        if change := point.change(EditUpstream):
            gradient = apply_edit(gradient, change)
        # Exactly representable on every side, so that all of them see the same numbers.
        gradient = gradient.to(output.dtype).to(dtype)
        layout = point.layouts.get(label, "contiguous")
        if layout == "broadcast" and gradient.numel():
            # What `output.sum().backward()` sends.
            upstream[name] = gradient.flatten()[0].clone().expand(gradient.shape)
        else:
            upstream[name] = lay_out(gradient, layout)
    return upstream
