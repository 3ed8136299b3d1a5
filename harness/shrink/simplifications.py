"""Ways to make a point plainer, each a function from a point to what may replace it. No torch.

Values are simplified by rewriting the case's `init`s, so the result can be written as an ordinary case.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from harness.case.point import Point
from harness.case.schema import Init, Output
from harness.dtypes import FLOATS
from harness.probes.values import UNBOUNDED
from harness.results.records import PointResult

Simplification = Callable[[Point], Iterator[Point]]

ONES = Init(init="ones")
POSITIVE = Init(init="randint", low=1, high=4)
SIGNED = Init(init="randint", low=-3, high=4)
# How a derived point is judged, where the rest of its settings say how it is run.
JUDGING_SETTINGS = ("approximate", "excess_allowed")


def with_case(point: Point, **changes: Any) -> Point:
    return replace(point, case=point.case.model_copy(update=changes))


def with_init(point: Point, name: str, init: Init) -> Point:
    inputs = point.case.inputs
    return with_case(point, inputs=inputs | {name: inputs[name].model_copy(update=dict(init))})


def with_upstream(point: Point, outputs: list[str], name: str, init: Init) -> Point:
    """`outputs` are the names that a case which declares none has."""
    declared = point.case.outputs or [(output, Output()) for output in outputs]
    return with_case(
        point,
        outputs=[
            (name, entry[1].model_copy(update={"upstream": init})) if entry and entry[0] == name else entry
            for entry in declared
        ],
    )


def output_names(result: PointResult) -> list[str]:
    compared = (row.tensor for row in result.rows if row.against and not row.tensor.startswith("grad."))
    return list(dict.fromkeys(compared))


def without_probe_settings(point: Point) -> Iterator[Point]:
    if point.probe:
        for key in [key for key in point.probe.settings if key not in JUDGING_SETTINGS]:
            settings = {other: value for other, value in point.probe.settings.items() if other != key}
            yield replace(point, probe=replace(point.probe, settings=settings))


def without_layouts(point: Point) -> Iterator[Point]:
    for name in point.layouts:
        yield replace(point, layouts={key: layout for key, layout in point.layouts.items() if key != name})


def without_gradients(point: Point) -> Iterator[Point]:
    for name in _differentiated(point):
        yield replace(point, requires_grad={**point.requires_grad, name: False})


def without_optional_inputs(point: Point) -> Iterator[Point]:
    for name, spec in point.case.inputs.items():
        if spec.optional and name not in point.absent:
            yield replace(point, absent=point.absent | {name})


def with_fewer_axes(point: Point) -> Iterator[Point]:
    for name, dim in point.dims.items():
        if isinstance(dim, tuple) and len(dim) > 1:
            yield replace(point, dims={**point.dims, name: (math.prod(dim),)})


def with_first_params(point: Point) -> Iterator[Point]:
    """Words are left alone: they tend to choose another kernel, which may have a fault of its own."""
    for name, choices in point.case.params.items():
        if choices and not isinstance(choices[0], str) and point.params[name] != choices[0]:
            yield replace(point, params={**point.params, name: choices[0]})


def in_float32(point: Point) -> Iterator[Point]:
    """Its numbers read plainly, and Triton's own interpreter gets them right."""
    has_a_rule = "float32" in point.case.dtypes or not point.case.tolerances
    if point.dtype in FLOATS and point.dtype != "float32" and has_a_rule:
        yield replace(point, dtype="float32")


def with_plainer_inputs(point: Point) -> Iterator[Point]:
    for name, spec in point.case.inputs.items():
        if name not in point.absent and point.dtype_of(spec.dtype) != "bool":
            yield from (with_init(point, name, init) for init in _plainer(spec, point))


def with_plainer_upstream(outputs: list[str], point: Point) -> Iterator[Point]:
    declared = dict(filter(None, point.case.outputs)) or dict.fromkeys(outputs, Output())
    for name, spec in declared.items():
        if spec.upstream and spec.compare and _differentiated(point):
            yield from (with_upstream(point, outputs, name, init) for init in _plainer(spec.upstream, point))


def _differentiated(point: Point) -> list[str]:
    return [
        name
        for name, spec in point.case.inputs.items()
        if point.case.backward is not False
        and name not in point.absent
        and point.dtype_of(spec.dtype) in FLOATS
        and point.requires_grad.get(name, True)
    ]


def _plainer(spec: Init, point: Point) -> list[Init]:
    """Plainest first, and within the domain that `spec` declares. A function's domain is unknown."""
    if spec.init in UNBOUNDED:
        return [ONES, POSITIVE, *([SIGNED] if spec.mean == 0 else [])]
    if spec.init not in ("uniform", "randint"):
        return []
    default_high = 1 if spec.init == "uniform" else 2
    low, high = point.number(spec.low or 0), point.number(default_high if spec.high is None else spec.high)
    if spec.init == "uniform":
        middle = 1 if low <= 1 < high else (low + high) / 2
        return [Init(init="uniform", low=middle, high=middle)] if low < high else []
    # An index's range follows the sizes, which may yet shrink.
    if isinstance(spec.low, str) or high <= low + 1:
        return []
    return [ONES if low == 1 else Init(init="randint", low=low, high=low + 1)]
