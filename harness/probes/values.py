"""Probes that change values, each within the domain that the input's `init` declares."""

from collections.abc import Iterator

from harness.case.changes import Edit, EditUpstream, EditValues
from harness.case.inits import Uniform
from harness.case.point import Point
from harness.case.roles import Role, role_of
from harness.dtypes import DTYPES, INEXACT
from harness.probes.base_run import BaseRun

EDITS: tuple[tuple[str, Edit, float], ...] = (
    ("*0.001", "scale", 0.001),
    ("*30", "scale", 30),
    ("*300", "scale", 300),
    ("*3000", "scale", 3000),
    ("+10", "shift", 10),
    ("+1000", "shift", 1000),
    ("-200", "shift", -200),
    ("=zero-rows", "zero-rows", 0),
    ("=outliers", "spikes", 100),
    ("=-inf-prefix", "masked-start", 0.75),
)
KEEP_A_RANGE_AROUND_ZERO = ("*0.001", "=zero-rows")


def unbounded_inputs(base: BaseRun) -> list[str]:
    point = base.point
    return [
        name
        for name, spec in point.case.inputs.items()
        if name in base.shapes and spec.init.is_unbounded and point.dtype_of(spec.dtype) in INEXACT
    ]


def value_probes(base: BaseRun) -> Iterator[Point]:
    names = unbounded_inputs(base)
    if not base.thorough:
        # Activations have the most axes, and meet extreme values far more often than weights do.
        names = [name for name in names if len(base.shapes[name]) == max(len(base.shapes[n]) for n in names)]
    for name, spec in base.point.case.inputs.items():
        edits = [edit for edit in EDITS if name in names]
        if name in base.shapes and isinstance(spec.init, Uniform):
            low, high = spec.init.bounds(base.point.number)
            edits = [edit for edit in EDITS if edit[0] in KEEP_A_RANGE_AROUND_ZERO and low <= 0 <= high]
        for suffix, edit, amount in edits:
            if edit != "masked-start" or DTYPES[base.point.dtype_of(spec.dtype)].is_arithmetic:
                change = EditValues(tensor=name, edit=edit, amount=amount)
                yield base.derive(f"values:{name}{suffix}", change)


def upstream_probes(base: BaseRun) -> Iterator[Point]:
    if any(role_of(name) is Role.UPSTREAM for name in base.shapes):
        # What a loss scale does in mixed-precision training.
        yield base.derive("upstream:*1024", EditUpstream(edit="scale", amount=1024))
