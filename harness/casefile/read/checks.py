"""Checks on a whole case: of its names, then through its points, so that expanding it later cannot fail."""

from collections.abc import Callable, Mapping
from graphlib import CycleError
from typing import Any

from harness.case import limits
from harness.case.expand import CellError, ShapeRow, combinations, most_points
from harness.case.expression import ExpressionError, evaluate, names_in
from harness.case.ids import label
from harness.case.inits import FromFile, FromFunction, Ranged
from harness.case.point import as_axes, holds
from harness.case.roles import is_gradient, owner_of
from harness.case.schema import Case, Input, Match, Strides, Tier
from harness.case.spelling import nearest
from harness.case.values import Number, leaves
from harness.casefile.read.rows import ROW_KEYS
from harness.casefile.read.scope import NumberKind, Scope, Use
from harness.casefile.text.node import Node
from harness.casefile.uses import dimensions, names_in_expressions, unused_names
from harness.dtypes import DTYPES, INTEGERS

Scalars = Mapping[str, Any]
# Takes one combination of dtype, dimensions and params. Returns True once it need not see any more.
Check = Callable[[Scalars], bool]


def check_names(case: Case, node: Node, scope: Scope) -> None:
    written = {key for key, value in node.entries.items() if value.value is not None}
    if case.random and ("reference" not in written or "host_reference" in written):
        node.entries["random"].report("`random` needs a torch `reference`, and no `host_reference`")
    if "inputs" not in written:
        node.report("`inputs` is missing")
    for name, spec in case.inputs.items():
        if spec.dtype in INTEGERS and any(spec.requires_grad or ()):
            scope.inputs[name].report(f"`{name}` is {spec.dtype}, so it cannot require a gradient")
    _check_unused(case, scope)
    for tier, tier_node in scope.tiers:
        if scope.is_own(tier_node) and (reason := why_idle(tier, case, written)):
            tier_node.report(f"this tier selects nothing: {reason}", "remove it, or change its selectors")


def _check_unused(case: Case, scope: Scope) -> None:
    for name in unused_names(case):
        node = scope.dims.get(name) or scope.params.get(name)
        if node is None or name in scope.excused:
            continue
        if name in scope.dims:
            message, advice = f"unused dimension `{name}`", "no shape, expression or function takes it"
        else:
            message, advice = f"nothing takes the param `{name}`", "no function or expression names it"
        if not scope.is_own(node):
            message, advice = f"{message} of the op", f"remove it with `params: {{{name}: null}}`"
            node = scope.written.entries["op"]
        elif match := nearest(name, [other for other in (*scope.scalars, *ROW_KEYS) if other != name]):
            advice = f"{advice}; did you mean `{match}`?"
        node.key_place.report(message, advice)


def why_idle(tier: Tier, case: Case, keys: set[str]) -> str | None:
    """Why a tier's `for` or `against` can select nothing in a case that has these `keys`."""
    needs = {"eager": {"reference"}, "host": {"reference", "host_reference"}, "same_as": {"same_as"}}
    if keys.isdisjoint({*needs["host"], "same_as"}):
        keys = keys | {"host_reference"}  # the kernel's own unrounded run is `host`
    for side in tier.against:
        if not keys & needs[side]:
            return f"`against: {side}` needs `{max(needs[side])}`"
    if not tier.against and not keys & needs["host"]:
        return "the case has only `same_as`, which needs `against: same_as`"
    if tier.eager_factor is not None and "reference" not in keys:
        return "`eager_factor` needs `reference`"
    reasons = [_why_not_compared(tensor, case) for tensor in tier.tensors]
    return reasons[0] if reasons and all(reasons) else None


def _why_not_compared(tensor: str, case: Case) -> str | None:
    outputs = dict(filter(None, case.outputs))
    if tensor in outputs and not outputs[tensor].compare:
        return f"`{tensor}` has `compare: false`"
    if tensor != "backward" and not is_gradient(tensor):
        return None
    if case.backward is False:
        return "the case has `backward: false`"
    names = list(case.inputs) if tensor == "backward" else [owner_of(tensor)]
    for spec in map(case.inputs.get, names):
        if spec is None:
            return None
        if spec.dtype not in INTEGERS and not spec.absent and any(spec.requires_grad or [True]):
            return None
    return "no input has a gradient" if tensor == "backward" else f"`{names[0]}` has no gradient"


def fits_the_limit(case: Case, node: Node) -> bool:
    if (count := most_points(case)) > limits.POINTS:
        about = f"{count:,}" if count < 10**18 else "over 10^18"
        message = f"this case has {about} points, and the limit is {limits.POINTS:,}"
        place = node.entries.get("shapes", node).key_place
        place.report(message, "lists multiply: shorten them, or use more rows")
    return count <= limits.POINTS


def check_points(case: Case, node: Node, scope: Scope) -> None:
    shapes = node.entries.get("shapes")
    rows = shapes.items if shapes and shapes.value is not None else [node]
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
    shared = names_in_expressions(case.replaced(shapes=[], exclude=[], known_failures=[]))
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
        [value] = found
        return None if use.kind.admits(value) else f"`{use.text}` is {value!r}; expected {use.kind.value}"

    return _watching(use.node, [use.text], fault, without_run_time_keys(use.when))


def _input_checks(spec: Input, node: Node) -> list[Check]:
    settings = (
        []
        if isinstance(spec.init, FromFile | FromFunction)
        else [value for key, value in spec.init if key != "init"]
    )
    numbers = [each for each in (*settings, spec.sentinel) if isinstance(each, str)]
    declared = "dtype" if spec.dtype is None else repr(spec.dtype) if spec.dtype in DTYPES else spec.dtype
    is_typed = spec.sentinel is not None or spec.init.own_dtype is not None
    sizes = spec.shape if spec.init.own_dtype else []
    by_axis = [("order", layout) for layout in spec.layout if isinstance(layout, tuple)]
    by_axis += [("list of strides", layout.strides) for layout in spec.layout if isinstance(layout, Strides)]

    def impossible(found: list[Any]) -> str | None:
        computed: dict[Number, Any] = dict(zip(numbers, found, strict=False))
        axes, are_real = found[len(numbers) : -1], all(map(NumberKind.REAL.admits, computed.values()))
        if not (are_real and all(map(NumberKind.AXES.admits, axes))):
            return None  # which their own checks report
        shape = [size for axis in axes for size in leaves(as_axes(axis, ""))]
        return spec.impossibility(lambda value: computed.get(value, value), shape, found[-1])

    def wrong_rank(found: list[Any]) -> str | None:
        rank = sum(len(axis) if isinstance(axis, tuple | list) else 1 for axis in found)
        wrong = [f"{kind} {list(axes)}" for kind, axes in by_axis if len(axes) != rank]
        return f"the {wrong[0]} does not fit a tensor of {rank} axes" if wrong else None

    checks = []
    if is_typed or isinstance(spec.init, Ranged):
        checks.append(_watching(node, [*numbers, *sizes, declared if is_typed else 0], impossible, {}))
    if by_axis:
        checks.append(_watching(node.entries.get("layout", node), spec.shape, wrong_rank, {}))
    return checks
