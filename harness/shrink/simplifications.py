"""Ways to make a point plainer, each a function from a point to what may replace it. No torch.

Values are simplified by rewriting the case's `init`s, so the result can be written as an ordinary case.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from harness.case.inits import Gaussian, Init, Ones, RandInt, Uniform
from harness.case.point import Point
from harness.case.roles import is_gradient
from harness.case.schema import Output
from harness.dtypes import FLOATS, INEXACT
from harness.results.records import PointResult

Simplification = Callable[[Point], Iterator[Point]]

ONES, POSITIVE, SIGNED = Ones(), RandInt(low=1, high=4), RandInt(low=-3, high=4)


def with_case(point: Point, **changes: Any) -> Point:
    return replace(point, case=point.case.replaced(**changes))


def with_init(point: Point, name: str, init: Init) -> Point:
    inputs = point.case.inputs
    return with_case(point, inputs=inputs | {name: inputs[name].replaced(init=init, sentinel=None)})


def with_upstream(point: Point, outputs: list[str], name: str, init: Init) -> Point:
    """Returns the point with another upstream init. `outputs` name those of a case that declares none."""
    declared = point.case.outputs or [(output, Output()) for output in outputs]
    changed = [(name, one[1].replaced(upstream=init)) if one and one[0] == name else one for one in declared]
    return with_case(point, outputs=changed)


def output_names(result: PointResult) -> list[str]:
    compared = (row.tensor for row in result.rows if row.against and not is_gradient(row.tensor))
    return list(dict.fromkeys(compared))


def without_changes(point: Point) -> Iterator[Point]:
    for change in point.changes:
        rest = tuple(other for other in point.changes if other is not change)
        yield replace(point, probe=point.probe and point.probe.replaced(changes=rest))


def without_sentinels(point: Point) -> Iterator[Point]:
    inputs = point.case.inputs
    for name, spec in point.present_inputs.items():
        if spec.sentinel is not None:
            yield with_case(point, inputs=inputs | {name: spec.replaced(sentinel=None)})


def without_layouts(point: Point) -> Iterator[Point]:
    for name in point.layouts:
        yield replace(point, layouts={key: layout for key, layout in point.layouts.items() if key != name})


def without_gradients(point: Point) -> Iterator[Point]:
    for name in _differentiated(point):
        yield replace(point, requires_grad={**point.requires_grad, name: False})


def without_optional_inputs(point: Point) -> Iterator[Point]:
    for name, spec in point.present_inputs.items():
        if spec.optional:
            yield replace(point, absent=point.absent | {name})


def with_fewer_axes(point: Point) -> Iterator[Point]:
    for name, dim in point.dims.items():
        if isinstance(dim, tuple) and len(dim) > 1:
            yield replace(point, dims={**point.dims, name: (math.prod(dim),)})


def with_first_params(point: Point) -> Iterator[Point]:
    """Sets each param to its first choice, except words: they tend to choose another kernel and fault."""
    for name, choices in point.case.params.items():
        if choices and not isinstance(choices[0], str) and point.params[name] != choices[0]:
            yield replace(point, params={**point.params, name: choices[0]})


def in_float32(point: Point) -> Iterator[Point]:
    """Yields the point in float32, whose numbers read plainly and which Triton's interpreter gets right."""
    has_a_rule = "float32" in point.case.dtypes or not point.case.tolerances
    if point.dtype in FLOATS and point.dtype != "float32" and has_a_rule:
        yield replace(point, dtype="float32")


def with_plainer_inputs(point: Point) -> Iterator[Point]:
    for name, spec in point.present_inputs.items():
        if point.dtype_of(spec.dtype) != "bool" and spec.sentinel is None:
            yield from (with_init(point, name, init) for init in _plainer(spec.init, point))


def with_plainer_upstream(outputs: list[str], point: Point) -> Iterator[Point]:
    declared = dict(filter(None, point.case.outputs)) or dict.fromkeys(outputs, Output())
    for name, spec in declared.items():
        if spec.upstream and spec.compare and _differentiated(point):
            yield from (with_upstream(point, outputs, name, init) for init in _plainer(spec.upstream, point))


def _differentiated(point: Point) -> list[str]:
    floats = (name for name, spec in point.present_inputs.items() if point.dtype_of(spec.dtype) in INEXACT)
    return [name for name in floats if point.case.backward and point.requires_grad.get(name, True)]


def _plainer(init: Init, point: Point) -> list[Init]:
    """Returns plainer inits within this one's domain, plainest first. A function's domain is unknown."""
    if init.is_unbounded:
        return [ONES, POSITIVE] if isinstance(init, Gaussian) and init.mean != 0 else [ONES, POSITIVE, SIGNED]
    if not isinstance(init, Uniform | RandInt):
        return []
    low, high = init.bounds(point.number)
    if isinstance(init, Uniform):
        middle = 1 if low <= 1 < high else (low + high) / 2
        return [Uniform(low=middle, high=middle)] if low < high else []
    # An index's range follows the sizes, which may yet shrink.
    if isinstance(init.low, str) or high <= low + 1:
        return []
    return [ONES if low == 1 else RandInt(low=low, high=low + 1)]


REMOVALS = (without_changes, without_sentinels, without_layouts, without_gradients, without_optional_inputs)
REPLACEMENTS = (with_fewer_axes, with_first_params, in_float32)
