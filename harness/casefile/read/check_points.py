"""Checks that go through a case's points, so that expanding it later cannot fail."""

from collections.abc import Callable, Mapping
from graphlib import CycleError
from typing import Any

from harness.case import limits
from harness.case.expand import CellError, ShapeRow, combinations, most_points
from harness.case.expression import ExpressionError, evaluate, names_in
from harness.case.ids import label
from harness.case.inits import RandInt, Ranged
from harness.case.point import holds
from harness.case.schema import Case, Input, Match, Tier
from harness.case.values import Number
from harness.casefile.read.scope import NumberKind, Scope, Use
from harness.casefile.text.node import Node
from harness.casefile.text.problems import Problem
from harness.casefile.uses import dimensions, names_in_expressions

Scalars = Mapping[str, Any]
# Takes one combination of dtype, dimensions and params. Returns True once it need not see any more.
Check = Callable[[Scalars], bool]


def check_points(case: Case, node: Node, scope: Scope) -> None:
    shapes = node.entries.get("shapes")
    rows = shapes.items if shapes and shapes.value is not None else [node]
    if (count := most_points(case)) > limits.POINTS:
        about = f"{count:,}" if count < 10**18 else "over 10^18"
        message = f"this case has {about} points, and the limit is {limits.POINTS:,}"
        raise Problem(message, "lists multiply: shorten them, or use more rows", (shapes or node).key_place)
    if not _rows_are_complete(case, rows, scope):
        return
    idle = {id(tier): (tier, at) for tier, at in scope.tiers if tier.when and scope.is_own(at)}
    checks = [
        *(_expression_check(use) for use in scope.uses if not _is_bare_size(use, scope)),
        *(check for name, spec in case.inputs.items() for check in _input_checks(spec, scope.inputs[name])),
        *(_tier_check(tier, idle) for tier, _ in idle.values()),
    ]
    if not checks and not any(ShapeRow(case, cells).needs for cells in case.shapes):
        return
    try:
        for _, scalars in combinations(case):
            checks = [check for check in checks if not check(scalars)]
    except CellError as error:
        row = rows[[cells is error.cells for cells in case.shapes].index(True)]
        raise row.entries.get(error.name, scope.params.get(error.name, row)).problem(str(error)) from None
    for _, at in idle.values():
        advice = "remove it, or add such a point"
        at.entries.get("when", at).report("this tier selects nothing: no point matches its `when`", advice)


def _rows_are_complete(case: Case, rows: list[Node], scope: Scope) -> bool:
    problems = scope.source.problems
    before = problems.count
    # A dimension that only a function takes may be left to that function's default.
    shared = names_in_expressions(case.model_copy(update={"shapes": [], "exclude": [], "known_failures": []}))
    needed = [*(name for name in dimensions(case) if name in shared), *scope.row_params]
    for cells, at in zip(case.shapes, rows, strict=True):
        row = ShapeRow(case, cells)
        missing = [name for name in needed if name not in cells]
        missing += sorted(set().union(*row.needs.values()) - set(row.choices))
        for name in dict.fromkeys(missing):
            advice = "every row needs it, unless `params` gives it a default"
            at.report(f"`{name}` is undefined in this row", advice)
        try:
            row.derived()
        except CycleError as error:
            at.report(f"these are defined by each other: {' -> '.join(error.args[1])}")
    return problems.count == before


def _is_bare_size(use: Use, scope: Scope) -> bool:
    return use.text in scope.dims and use.kind in (NumberKind.AXES, NumberKind.ANY)


def _tier_check(tier: Tier, idle: dict[int, Any]) -> Check:
    when = without_run_time_keys(tier.when)
    if "probe" in tier.when:  # a derived point may have any sizes
        when = {key: listed for key, listed in when.items() if key == "dtype"}
    return lambda scalars: holds(when, scalars) and bool(idle.pop(id(tier)))


def without_run_time_keys(match: Match) -> Match:
    return {key: listed for key, listed in match.items() if key not in ("probe", "tensor")}


def _watching(
    node: Node, texts: list[Number], fault: Callable[[list[Any]], str | None], when: Match
) -> Check:
    """Computes `texts` whenever a name in them changes, and reports the first `fault` of their values."""
    names = sorted(set().union(*(names_in(text) for text in texts if isinstance(text, str))))
    previous = None

    def check(scalars: Scalars) -> bool:
        nonlocal previous
        current = [repr(scalars.get(name)) for name in names]
        if current == previous or not holds(when, scalars):
            return False
        previous = current
        try:
            message = fault([evaluate(text, scalars) if isinstance(text, str) else text for text in texts])
        except ExpressionError as error:
            message = str(error)
        if message:
            where = ", ".join(f"{name}={label(scalars[name])}" for name in names if name in scalars)
            node.report(f"{message} (where {where})" if where else message)
        return bool(message) or not names

    return check


def _expression_check(use: Use) -> Check:
    def fault(found: list[Any]) -> str | None:
        return (
            None if use.kind.admits(found[0]) else f"`{use.text}` is {found[0]!r}; expected {use.kind.value}"
        )

    return _watching(use.node, [use.text], fault, without_run_time_keys(use.when))


def _input_checks(spec: Input, node: Node) -> list[Check]:
    def empty_range(found: list[Any]) -> str | None:
        low, high = found
        if all(map(NumberKind.REAL.admits, found)) and (
            high <= low if isinstance(spec.init, RandInt) else high < low
        ):
            return f"nothing to draw from low {low} up to high {high}"
        return None

    def wrong_rank(found: list[Any]) -> str | None:
        rank = sum(len(axis) if isinstance(axis, tuple | list) else 1 for axis in found)
        wrong = [list(order) for order in spec.layout if isinstance(order, tuple) and len(order) != rank]
        return f"the order {wrong[0]} does not fit a tensor of {rank} axes" if wrong else None

    checks = []
    if isinstance(spec.init, Ranged):
        checks.append(_watching(node, list(spec.init.bounds()), empty_range, {}))
    if any(isinstance(layout, tuple) for layout in spec.layout):
        checks.append(_watching(node.entries.get("layout", node), spec.shape, wrong_rank, {}))
    return checks
