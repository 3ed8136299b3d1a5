"""Checks on a whole case that need none of its points."""

from harness.case.roles import is_gradient, owner_of
from harness.case.schema import Case, Tier
from harness.case.spelling import nearest
from harness.casefile.read.rows import ROW_KEYS
from harness.casefile.read.scope import Scope
from harness.casefile.text.node import Node
from harness.casefile.uses import unused_names
from harness.dtypes import INTEGERS


def check_names(case: Case, node: Node, scope: Scope) -> None:
    written = {key for key, value in node.entries.items() if value.value is not None}
    if not written & {"reference", "host_reference", "same_as"}:
        node.report("nothing to compare the kernel with", "give `reference`, `host_reference` or `same_as`")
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
