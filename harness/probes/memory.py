"""Moves that keep the values and place them elsewhere in memory."""

import math
from collections.abc import Iterator
from dataclasses import replace

from harness.calling.gradients import writable_names
from harness.case.changes import Move, RealSize, SpreadOffsets
from harness.case.formulas import Formulas
from harness.case.inits import FromFile, FromFunction
from harness.case.roles import Role, role_of
from harness.case.schema import BareCuda, BareTriton, Case
from harness.case.sizes import with_size
from harness.casefile.uses import strides_passed
from harness.inputs.layouts import far_axis
from harness.probes.base_run import BaseRun

WIDE_ROW = 4096
RANKS = {
    "transposed": 0,
    "padded": 0,
    "channels_last": 1,
    "permuted": 1,
    "offset": 1,
    "strided": 1,
    "broadcast": 2,
}
IN_OTHER_DTYPES = ("offset", "padded")


def layout_moves(base: BaseRun) -> Iterator[Move]:
    point, case = base.point, base.point.case
    for name, shape in base.shapes.items():
        axes, is_activation = len(shape), base.is_activation(name)
        for named, changed in _layouts(case, name, axes).items():
            # Heads and positions swapped, as attention layers pass them.
            layout = (*range(axes - 3), axes - 2, axes - 3, axes - 1) if named == "permuted" else named
            wanted = (base.thorough or named in IN_OTHER_DTYPES) and layout != point.layouts.get(name)
            if wanted and case.takes(name, named) and _can_be_told(case, name, changed, axes):
                yield Move(
                    name=f"layout:{name}={named}",
                    rank=RANKS[named] + (not base.thorough),
                    factor=f"layout:{name}",
                    weight=0
                    if named == "broadcast"
                    else 1 + (is_activation and name in case.inputs) * (1 + (named == "channels_last")),
                    may_hide=named == "broadcast",
                    layouts={name: layout},
                )


def _layouts(case: Case, name: str, axes: int) -> dict[str, set[int]]:
    """Returns the layouts that a tensor can have, each with the axes whose strides it changes."""
    every, outer = set(range(axes)), set(range(axes - 1))
    fewest_axes = {"offset": 0, "strided": 1, "broadcast": 1, "transposed": 2, "padded": 2, "permuted": 3}
    changed = {"offset": set(), "transposed": {axes - 2, axes - 1}, "padded": outer, "permuted": outer}
    layouts = [layout for layout, fewest in (fewest_axes | {"channels_last": 4}).items() if axes >= fewest]
    if (spec := case.inputs.get(name)) and axes:
        must_differ = isinstance(spec.init, FromFile | FromFunction) or spec.init.is_joint
        if must_differ or name in writable_names(case):
            layouts.remove("broadcast")
    return {layout: changed.get(layout, every) for layout in layouts}


def offset_moves(base: BaseRun) -> Iterator[Move]:
    point, case = base.point, base.point.case
    if not base.narrowest:
        return
    inputs = {name: shape for name, shape in base.shapes.items() if name in case.inputs}
    for name, shape in inputs.items():
        axis = far_axis(shape)
        is_free = name not in point.layouts and case.takes(name, "padded")
        if axis is not None and is_free and _can_be_told(case, name, set(range(axis + 1)), len(shape)):
            yield Move(name=f"offsets:{name}", changes=(SpreadOffsets(tensor=name),))
    # A kernel that makes its inputs dense overflows only when they really are that large.
    can_repeat = not (point.layouts or any(spec.init.is_joint for spec in case.inputs.values()))
    if base.on_gpu and (case.reference or case.host_reference) and inputs and can_repeat:
        yield from _real_size(base, case.inputs[max(inputs, key=lambda name: math.prod(inputs[name]))].shape)


def _real_size(base: BaseRun, largest: list[int | float | str]) -> Iterator[Move]:
    point, modest = base.point, base.reference.modest
    if not largest or not isinstance(point.dims.get(lead := str(largest[0])), int):
        return
    if (last := str(largest[-1])) != lead and last in point.dims:
        dims = {**modest.dims, last: with_size(point, last, WIDE_ROW)}
        wide = Formulas(point).applied(replace(modest, dims=dims), [last])
        if wide and base.reference.scaling_among(modest, last, modest.dims).largest >= WIDE_ROW:
            modest = wide if base.reference.at(wide) else modest
    if lead not in point.case.dims or point.case.dims[lead].max is None:
        yield Move(name=f"offsets:{lead}", changes=(RealSize(dim=lead),), sizes=dict(modest.dims))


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
