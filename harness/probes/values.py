"""Probes that change values, each within the domain that the input's `init` declares."""

import math
from collections.abc import Iterator

from harness.case.point import Point
from harness.dtypes import FLOATS
from harness.probes.base_run import BaseRun

UNBOUNDED = ("normal", "xavier", "outliers", "ramp")

# The name, the change, its amount, and the share of the result's RMS that a finite excess may reach:
# inputs that saturate an exponential leave even sound kernels past the bound.
CHANGES = (
    ("*0.001", "scale", 0.001, 0.0),
    ("*30", "scale", 30, 0.0),
    ("*300", "scale", 300, 0.1),
    ("*3000", "scale", 3000, math.inf),
    ("+10", "shift", 10, 0.0),
    ("+1000", "shift", 1000, 0.0),
    ("-200", "shift", -200, 0.0),
    ("=zero-rows", "zero-rows", 0, 0.0),
    ("=outliers", "spikes", 100, 0.0),
    ("=-inf-prefix", "masked-start", 0.75, 0.0),
)


def unbounded_inputs(base: BaseRun) -> list[str]:
    point = base.point
    return [
        name
        for name, spec in point.case.inputs.items()
        if name in base.shapes and spec.init in UNBOUNDED and point.dtype_of(spec.dtype) in FLOATS
    ]


def value_probes(base: BaseRun) -> Iterator[Point]:
    names = unbounded_inputs(base)
    if not base.thorough:
        # Activations have the most axes, and meet extreme values far more often than weights do.
        names = [name for name in names if len(base.shapes[name]) == max(len(base.shapes[n]) for n in names)]
    for name in names:
        for suffix, change, amount, allowed in CHANGES:
            settings = {"values": {name: (change, amount)}, "excess_allowed": allowed}
            if (
                change != "masked-start"
                or FLOATS[base.point.dtype_of(base.point.case.inputs[name].dtype)].bits > 8
            ):
                yield base.derive(f"values:{name}{suffix}", settings)
    for name, spec in base.point.case.inputs.items():
        if name in base.shapes and spec.init == "uniform":
            low, high = (
                base.point.number(end) for end in (spec.low or 0, 1 if spec.high is None else spec.high)
            )
            if low <= 0 <= high:
                yield base.derive(f"values:{name}*0.001", {"values": {name: ("scale", 0.001)}})
                yield base.derive(f"values:{name}=zero-rows", {"values": {name: ("zero-rows", 0)}})


def index_probes(base: BaseRun) -> Iterator[Point]:
    point = base.point
    for name, spec in point.case.inputs.items():
        if name in base.shapes and spec.init == "randint":
            low, high = point.number(spec.low or 0), point.number(2 if spec.high is None else spec.high)
            for suffix, change in (
                ("repeated", ("repeat", 2)),
                ("lowest", ("fill", low)),
                ("highest", ("fill", high - 1)),
            ):
                yield base.derive(f"indices:{name}={suffix}", {"values": {name: change}})


def upstream_probes(base: BaseRun) -> Iterator[Point]:
    if any(name.startswith("upstream.") for name in base.shapes):
        # What a loss scale does in mixed-precision training.
        yield base.derive("upstream:*1024", {"upstream": ("scale", 1024)})
