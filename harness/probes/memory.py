"""Probes that keep the values and move them in memory."""

import math
from collections.abc import Iterator

from harness.calling.gradients import writable_names
from harness.case.changes import RealSize, SpreadOffsets
from harness.case.inits import FromFile, FromFunction
from harness.case.point import Point
from harness.case.roles import Role, role_of
from harness.case.schema import BareCuda, BareTriton, Case
from harness.case.sizes import with_size
from harness.casefile.uses import strides_passed
from harness.inputs.layouts import far_axis
from harness.probes.base_run import BaseRun
from harness.probes.sizes import largest_affordable, modest_dims

WIDE_ROW = 4096


def layout_probes(base: BaseRun) -> Iterator[Point]:
    point, case = base.point, base.point.case
    for name, shape in base.shapes.items():
        spec, axes = case.inputs.get(name), len(shape)
        # What each layout needs a kernel to be told: the axes whose strides it changes.
        layouts = {"offset": set(), "strided": set(range(axes)), "broadcast": set(range(axes))}
        if axes > 1:
            layouts |= {"transposed": {axes - 2, axes - 1}, "padded": set(range(axes - 1))}
        if spec and (
            name in writable_names(case)
            or isinstance(spec.init, FromFile | FromFunction)
            or spec.init.is_joint
        ):
            del layouts["broadcast"]  # nothing may write to it, and these values may have to differ
        for layout, changed in layouts.items():
            wanted = (base.thorough or layout in ("offset", "padded")) and (axes or layout == "offset")
            wanted = wanted and case.takes(name, layout) and layout != point.layouts.get(name)
            if wanted and _can_be_told(case, name, changed, axes):
                yield base.derive(f"layout:{name}={layout}", layouts={**point.layouts, name: layout})
        wanted = axes > 2 and base.thorough and case.takes(name, "permuted")
        if wanted and _can_be_told(case, name, set(range(axes - 1)), axes):
            # Heads and positions swapped, as attention layers pass them.
            order = (*range(axes - 3), axes - 2, axes - 3, axes - 1)
            yield base.derive(f"layout:{name}=permuted", layouts={**point.layouts, name: order})


def offset_probes(base: BaseRun) -> Iterator[Point]:
    point, case = base.point, base.point.case
    if not base.narrowest:
        return
    inputs = {name: shape for name, shape in base.shapes.items() if name in case.inputs}
    for name, shape in inputs.items():
        axis = far_axis(shape)
        if (
            axis is not None
            and name not in point.layouts
            and case.takes(name, "padded")
            and _can_be_told(case, name, set(range(axis + 1)), len(shape))
        ):
            yield base.derive(f"offsets:{name}", SpreadOffsets(tensor=name))
    # A kernel that makes its inputs dense overflows only when they really are that large.
    largest = case.inputs[max(inputs, key=lambda name: math.prod(inputs[name]))].shape if inputs else []
    if (
        base.on_gpu
        and (case.reference or case.host_reference)
        and largest
        and isinstance(point.dims.get(str(largest[0])), int)
    ):
        lead, last, dims = str(largest[0]), str(largest[-1]), modest_dims(point)
        if last != lead and last in dims and largest_affordable(base, last, dims) >= WIDE_ROW:
            wide = {**dims, last: with_size(point, last, WIDE_ROW)}
            dims = wide if base.peak_at(wide, last) else dims
        if (
            (lead not in case.dims or case.dims[lead].max is None)
            and largest_affordable(base, lead, dims) > 0
            and not point.layouts
            and not any(spec.init.is_joint for spec in case.inputs.values())
        ):
            yield from base.derive_at(f"offsets:{lead}", dims, lead, RealSize(dim=lead))


def _can_be_told(case: Case, name: str, changed: set[int], axes: int) -> bool:
    """Whether the kernel can learn these axes' strides. A bare one knows only those that its case passes."""
    is_upstream = role_of(name) is Role.UPSTREAM
    for call in case.calls:
        if isinstance(call.kernel, BareCuda | BareTriton) and not (call is case and is_upstream):
            passed = [
                axis
                for tensor, axis in strides_passed(call)
                if tensor == name
                or (is_upstream and (tensor == "upstream" or role_of(tensor) is Role.UPSTREAM))
            ]
            if not passed or not changed <= {axis % axes for axis in passed}:
                return False
    return True
