"""Reading what spans a case's points: `shapes`, `params`, `dims` and `domains`."""

import math
from typing import Any

from harness.case.expression import ExpressionError, names_in
from harness.case.schema import DimLimits, Span
from harness.case.spelling import canonical_dtype, suggest
from harness.casefile.read import values
from harness.casefile.read.scope import NumberKind, Scope
from harness.casefile.text.node import Node
from harness.casefile.text.parse import scalar_value

ROW_KEYS = ("dtype", "dtypes", "requires")
_MATCH_KEYS = ("probe", "tensor", "reason")


def declare_scalars(params: Node | None, rows: list[Node], scope: Scope) -> None:
    """Declares the params and dimensions. A name in a row is a dimension, unless it is or must be a param."""
    for name, node in params.entries.items() if params else ():
        scope.declare(scope.params, name, node)
    cells: dict[str, list[Node]] = {}
    for row in rows:
        for name, node in row.entries.items():
            if name not in ROW_KEYS and name not in scope.params:
                cells.setdefault(name, []).append(node)
    shapes = [tensor.entries["shape"] for tensor in scope.inputs.values() if "shape" in tensor.entries]
    in_shapes = {name for shape in shapes for axis in shape.items for name in _names(axis.text) or ()}
    known = {*cells, *scope.params}
    for name, nodes in cells.items():
        sized = name in in_shapes or all(_could_be_size(item, known) for node in nodes for item in node.items)
        scope.declare(scope.dims if sized else scope.params, name, nodes[0])
        scope.row_params += [name] if name in scope.params else []
    for name in set(_MATCH_KEYS) & {*scope.dims, *scope.params}:
        (scope.dims | scope.params)[name].key_place.report(f"the name `{name}` is reserved", "choose another")


def _names(text: str) -> set[str] | None:
    try:
        return names_in(text.removeprefix("$"))
    except ExpressionError:
        return None


def _could_be_size(node: Node, known: set[str]) -> bool:
    if isinstance(node.value, str):
        names = _names(node.text)
        is_word = canonical_dtype(node.text) or "/" in node.text
        return names is not None and names <= known and not is_word
    return type(node.value) in (int, dict, list)


def read_params(node: Node, scope: Scope) -> dict[str, list[Any]]:
    params = {}
    for name, value in values.mapping(node).items():
        with value.gathering():
            params[name] = values.alternatives(param_reader(name, scope))(value)
    return params


def read_shapes(node: Node, scope: Scope) -> list[dict[str, Any]]:
    if not node.items:
        raise node.problem("an empty list leaves no point to run", "give at least one row")
    return values.each(lambda row: _row(row, scope))(node)


def _row(row: Node, scope: Scope) -> dict[str, Any]:
    if not isinstance(row.value, dict):
        raise row.expected("a row of dimensions", "name each size, as in `{rows: 8, hidden: 64}`")
    cells: dict[str, Any] = {}
    for name, node in row.entries.items():
        with node.gathering():
            if name == "requires":
                cells[name] = values.requires(node)
            elif name in ROW_KEYS:
                cells["dtype"] = values.alternatives(values.dtype)(node)
            elif name in scope.params:
                cells[name] = values.alternatives(param_reader(name, scope))(node)
            elif name in scope.dims:
                cells[name] = values.alternatives(lambda item: read_size(item, scope))(node)
    return cells


def read_size(node: Node, scope: Scope) -> Any:
    size = scope.number(NumberKind.AXES)
    if isinstance(node.value, list):
        raise node.expected("a size", "several axes in one dimension are written `{value: [2, 10]}`")
    if not isinstance(node.value, dict):
        return size(node)
    inner = _wrapped(node)
    if not isinstance(inner.value, list):
        return size(inner)
    axes = values.each(size)(inner)
    computed = any(isinstance(axis, str) for axis in axes)
    return f"({', '.join(map(str, axes))},)" if computed else tuple(axes)


def param_reader(name: str, scope: Scope) -> values.Reader[Any]:
    def read(node: Node) -> Any:
        if isinstance(node.value, dict):
            node = _wrapped(node)
        if isinstance(node.value, dict | list):
            return node.plain(values.literal)
        if node.text.startswith("$") or _is_arithmetic(node, scope):
            return "$" + scope.expression(node, node.text.removeprefix("$").strip(), NumberKind.ANY)
        if name in scope.dtype_params and node.value is not None:
            return values.dtype(node)
        if node.quoted and isinstance(unquoted := scalar_value(node.text), int | float):
            return unquoted  # as tools that write YAML or JSON often quote `1e-5`
        if name.endswith("dtype") or node.text.startswith("torch."):
            return canonical_dtype(node.text) or values.literal(node)
        return values.literal(node)

    return read


def _is_arithmetic(node: Node, scope: Scope) -> bool:
    """Whether a param is an expression with no `$`, as `1 / sqrt(head)` is and `mean` and `top-k` are not."""
    if not isinstance(node.value, str) or node.quoted or not set(node.text) & set("+-*/("):
        return False
    names = _names(node.text)
    return names is not None and (all(map(scope.is_scalar, names)) or bool(set(node.text) & set("*(")))


def _wrapped(node: Node) -> Node:
    entries = values.known_entries(node, ["value"])
    if "value" not in entries:
        raise node.expected("a value, a list of values, or `{value: [...]}`")
    return entries["value"]


def read_domains(node: Node, scope: Scope) -> dict[str, Span | list[Any]]:
    domains: dict[str, Span | list[Any]] = {}
    end = scope.number(NumberKind.REAL)
    for name, written in values.mapping(node).items():
        with written.gathering():
            if name not in scope.params:
                if scope.is_own(written) and scope.is_whole:
                    advice = (
                        "limit a dimension under `dims`"
                        if name in scope.dims
                        else suggest(name, scope.params)
                    )
                    written.key_place.report(f"undefined param `{name}`", advice)
            elif isinstance(written.value, dict) and "value" not in written.entries:
                span = domains[name] = Span(
                    **{"min": 0, "max": 0, **values.fields(written, {"min": end, "max": end}, ["min", "max"])}
                )
                ends = [each for each in (span.min, span.max) if not isinstance(each, str)]
                if ends != sorted(ends) or not all(map(math.isfinite, ends)):
                    written.report(
                        f"`{name}` cannot lie from {span.min} to {span.max}",
                        "give finite ends, the lower first",
                    )
            else:
                domains[name] = values.each(_stated_value(name, scope))(written)
    return domains


def _stated_value(name: str, scope: Scope) -> values.Reader[Any]:
    def read(node: Node) -> Any:
        value = param_reader(name, scope)(node)
        if isinstance(value, str) and value.startswith("$"):
            raise node.expected("a value", "only `min` and `max` may be expressions")
        return value

    return read


def read_dim_limits(node: Node, scope: Scope) -> dict[str, DimLimits]:
    def limit_from(least: int) -> values.Reader[Any]:
        def read(item: Node) -> Any:
            is_expression = isinstance(item.value, str) and values.numeric(item) is None
            return (scope.number(NumberKind.REAL) if is_expression else values.whole(least))(item)

        return read

    readers: dict[str, values.Reader[Any]] = {
        "multiple_of": limit_from(1),
        "min": limit_from(0),
        "max": limit_from(0),
        "power_of_two": values.flag,
    }
    limits = {}
    for name, settings in values.mapping(node).items():
        with settings.gathering():
            if not isinstance(settings.value, dict | None):
                raise settings.expected("limits such as `{multiple_of: 2}`", "sizes go under `shapes`")
            if name not in scope.dims and not scope.is_own(settings):
                continue
            limit = DimLimits(**values.fields(settings, readers))
            if isinstance(limit.max, int) and isinstance(limit.min, int) and limit.max < limit.min:
                settings.report(f"`max` of `{name}` is {limit.max}, below its `min` of {limit.min}")
            if name in scope.dims:
                limits[name] = limit
            elif scope.is_whole and name not in scope.undefined:
                settings.key_place.report(f"undefined dimension `{name}`", suggest(name, scope.dims))
    return limits
