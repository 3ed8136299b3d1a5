"""Moves that change values, each within the domain that the input's `init` declares."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.case.changes import Edit, EditUpstream, EditValues, Move
from harness.case.inits import Uniform
from harness.case.roles import Role, role_of
from harness.dtypes import FLOATS, INEXACT, number_format
from harness.probes.base_run import BaseRun


class Trying(NamedTuple):
    edit: Edit
    amount: float
    rank: int  # for an activation; one more for any other input
    is_covered: bool = False


EDITS = {
    "*30": Trying("scale", 30, 0, True),
    "+1000": Trying("shift", 1000, 1),
    "*0.001": Trying("scale", 0.001, 1),
    "=zero-rows": Trying("zero-rows", 0, 1, True),
    "-200": Trying("shift", -200, 1, True),
    "=-inf-prefix": Trying("masked-start", 0.75, 1),
    "*3000": Trying("scale", 3000, 1),
    "*300": Trying("scale", 300, 2),
    "+10": Trying("shift", 10, 2, True),
    "=outliers": Trying("spikes", 100, 2),
}
KEEP_A_RANGE_AROUND_ZERO = ("*0.001", "=zero-rows")
MOST_THRESHOLDS = 3


def unbounded_inputs(base: BaseRun) -> list[str]:
    point = base.point
    return [
        name
        for name, spec in point.case.inputs.items()
        if name in base.shapes and spec.init.is_unbounded and point.dtype_of(spec.dtype) in INEXACT
    ]


def value_moves(base: BaseRun) -> Iterator[Move]:
    unbounded = unbounded_inputs(base)
    if not base.thorough:
        most_axes = max((len(base.shapes[name]) for name in unbounded), default=0)
        unbounded = [name for name in unbounded if len(base.shapes[name]) == most_axes]
    thresholds = list(base.constants.values)[: MOST_THRESHOLDS * base.thorough]
    near = {f"~{value:g}": Trying("around", value, 1) for value in thresholds}
    for name, spec in base.point.case.inputs.items():
        edits = dict(EDITS) if name in unbounded else {}
        if edits and base.is_activation(name) and base.point.dtype_of(spec.dtype) in FLOATS:
            edits |= near
        if name in base.shapes and isinstance(spec.init, Uniform):
            low, high = spec.init.bounds(base.point.number)
            edits = {suffix: EDITS[suffix] for suffix in KEEP_A_RANGE_AROUND_ZERO if low <= 0 <= high}
        for suffix, (edit, amount, rank, is_covered) in edits.items():
            if edit != "masked-start" or number_format(base.point.dtype_of(spec.dtype)).is_arithmetic:
                yield Move(
                    name=f"values:{name}{suffix}",
                    rank=rank + (not base.is_activation(name)),
                    factor="values" * (edit != "masked-start"),
                    weight=2 * (is_covered and base.is_activation(name)),
                    may_hide=True,
                    changes=(EditValues(tensor=name, edit=edit, amount=amount),),
                )


def upstream_moves(base: BaseRun) -> Iterator[Move]:
    if any(role_of(name) is Role.UPSTREAM for name in base.shapes):
        # What a loss scale does in mixed-precision training.
        scaled = EditUpstream(edit="scale", amount=1024)
        yield Move(name="upstream:*1024", factor="values", weight=1, may_hide=True, changes=(scaled,))
