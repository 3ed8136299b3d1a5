"""Reading what selects points and tensors: tiers, matches and the choice of probes."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from harness.case.changes import PROBE_FAMILIES
from harness.case.ids import family_of
from harness.case.roles import Role, is_gradient, root_of
from harness.case.schema import Approximation, KnownFailure, Match, ProbeChoice, Tier
from harness.case.spelling import suggest
from harness.casefile.read import values
from harness.casefile.read.calls import forward_outputs
from harness.casefile.read.rows import param_reader, read_size
from harness.casefile.read.scope import NumberKind, Scope
from harness.casefile.text.node import Node

_TIER_KINDS = (("atol", "rtol"), ("max_rel_rms",), ("eager_factor",), ("auto",))


def read_tier(node: Node, scope: Scope) -> Tier:
    if node.text == "auto":
        node = replace(node, value={"auto": replace(node, text="true")})
    if node.text and values.numeric(node) is not None:
        advice = f"say which limit it is: `{{atol: {node.text}, rtol: {node.text}}}`"
        raise node.expected("a tier", advice)
    problems = node.place.source.problems
    before, first_use = problems.count, len(scope.uses)
    readers: dict[str, values.Reader[Any]] = {
        **dict.fromkeys(("atol", "rtol", "max_rel_rms", "eager_factor"), scope.number(NumberKind.AMOUNT)),
        "max_mismatch": _fraction,
        "combine": values.choice("`sum` or `max`", ("sum", "max")),
        "auto": values.flag,
        "for": values.alternatives(lambda item: _tensor(item, scope, compared_only=True)),
        "against": values.alternatives(values.choice("a reference", ("eager", "host", "same_as"))),
        "when": lambda item: read_match(item, scope),
    }
    fields = values.fields(node, readers)
    given = [key for key, value in fields.items() if value is not False]
    kinds = [keys[0] for kind in _TIER_KINDS if (keys := [key for key in kind if key in given])]
    if len(kinds) > 1:
        node.report(f"this tier has both `{kinds[0]}` and `{kinds[1]}`", "give each a tier of its own")
    elif not kinds and problems.count == before:
        advice = "give `atol` or `rtol`, `max_rel_rms`, `eager_factor` or `auto`"
        node.report("this tier has no limit", advice)
    elif kinds and kinds[0] not in _TIER_KINDS[0]:
        for key in {"max_mismatch", "combine"} & set(fields):
            node.report(f"`{key}` does nothing with `{kinds[0]}`", "it belongs with `atol` and `rtol`")
    tier = Tier(**fields)
    scope.uses[first_use:] = [replace(use, when=tier.when) for use in scope.uses[first_use:]]
    if problems.count == before:
        scope.tiers.append((tier, node))
    return tier


def _fraction(node: Node) -> float:
    if (fraction := values.percentage(node)) is not None:
        if fraction >= 1:
            raise node.problem(f"{node.shown} would let every element mismatch", "give less than 100%")
        return fraction
    number = values.numeric(node)
    if number is None or not number >= 0:
        raise node.expected("a fraction such as 0.001, or a percentage such as 0.1%")
    if number >= 1:
        advice = f"write `{node.text}%` or {number / 100:g} for a share; a count of elements cannot be given"
        message = f"{node.shown} is ambiguous: {node.text} percent, or {node.text} elements?"
        raise node.problem(message, advice)
    return number


def _tensor(node: Node, scope: Scope, compared_only: bool) -> str:
    name, outputs = values.text(node), forward_outputs(scope)
    if name not in outputs and name.lower() in ("forward", "backward"):
        return name.lower()
    choices = ["forward", "backward", *outputs, *(Role.GRADIENT.name_for(name) for name in scope.inputs)]
    if not compared_only:  # a finding may be about an overwritten input
        choices += [*scope.inputs, *(Role.UPSTREAM.name_for(name) for name in outputs)]
    # Only a run can tell what lies inside a nested output, or what a function given in Python returns.
    is_inner = root_of(name) in map(root_of, outputs)
    is_unread = scope.is_live and not scope.outputs and name not in scope.inputs and compared_only
    is_open = (scope.has_canonicalize or is_inner or is_unread) and not is_gradient(name)
    if name not in choices and not is_open and scope.is_own(node) and scope.is_whole:
        shown = [choice for choice in choices if scope.outputs or not re.search(r"out\d+$", choice)]
        advice = f"did you mean `grad.{name}`?" if name in scope.inputs else suggest(name, shown)
        if not scope.outputs and not is_gradient(name) and name not in scope.inputs:
            advice += "; list a returned key under `outputs` to use it here"
        raise node.problem(f"{node.shown} selects nothing: there is no such output or gradient", advice)
    return name


def read_match(node: Node, scope: Scope) -> Match:
    readers: dict[str, values.Reader[Any]] = {
        **dict.fromkeys(scope.dims, _written(lambda item: read_size(item, scope), marker="")),
        **{name: _written(param_reader(name, scope), marker="$") for name in scope.params},
        "dtype": values.dtype,
        "probe": _probe_pattern,
        "tensor": lambda item: _tensor(item, scope, compared_only=False),
    }
    for item in values.mapping(node).values():
        if item.text.startswith(("<", ">")):
            raise item.expected("a value or a list of values", "a match has no ranges")
    # A null is a value to match here, where elsewhere it leaves a key out.
    listed = {key: replace(item, value=item.items) for key, item in node.entries.items()}
    if not scope.is_whole:
        listed = {key: item for key, item in listed.items() if key in readers}
    readers = {key: values.alternatives(reader) for key, reader in readers.items()}
    return values.fields(replace(node, value=listed), readers)


def _written(reader: values.Reader[Any], marker: str) -> values.Reader[Any]:
    """Refuses what `reader` takes for an expression, which would never match."""

    def read(node: Node) -> Any:
        value = reader(node)
        if isinstance(value, str) and value.startswith(marker):
            raise node.expected("a value or a list of values", "a match has no expressions")
        return value

    return read


def read_approximation(node: Node) -> Approximation:
    def share(item: Node) -> float:
        size = values.percentage(item) or values.numeric(item)
        if size is None or not 0 < size < 1:
            raise item.expected("a share above 0 and below 1, such as 0.001 or 0.1%")
        return size

    if not isinstance(node.value, dict):
        raise node.expected("a size and a reason", "write `{max_rel_rms: 0.1%, reason: a polynomial exp}`")
    fields = values.fields(node, {"max_rel_rms": share, "reason": values.text}, ["max_rel_rms", "reason"])
    return Approximation(**{"max_rel_rms": 0, "reason": "", **fields})


def read_exclusion(node: Node, scope: Scope) -> Match:
    if not values.mapping(node):
        raise node.problem("an empty match would exclude every point")
    return read_match(node, scope)


def read_known_failure(node: Node, scope: Scope) -> KnownFailure:
    entries = dict(values.mapping(node))
    reason, device = entries.pop("reason", None), entries.pop("device", None)
    if "match" in entries and not scope.is_scalar("match"):
        entries |= values.mapping(entries.pop("match"))
    match = read_match(replace(node, value=entries), scope)
    if reason is None:
        raise node.problem("`reason` is missing", "say why this is known to fail")
    kind = device and values.choice("device", ("cpu", "cuda"))(device)
    return KnownFailure(match=match, reason=values.text(reason), device=kind)


def read_probes(node: Node) -> ProbeChoice:
    patterns = values.each(_probe_pattern)
    if values.is_flag(node):
        return ProbeChoice(only=None if values.flag(node) else [])
    if isinstance(node.value, dict):
        return ProbeChoice(**values.fields(node, {"only": patterns, "skip": patterns}))
    return ProbeChoice(only=patterns(node))


def _probe_pattern(node: Node) -> str:
    pattern = values.text(node)
    family = family_of(pattern)
    if not any(fnmatchcase(known, family) for known in PROBE_FAMILIES):
        raise node.problem(f"unknown probe family `{family}`", suggest(family, PROBE_FAMILIES))
    return pattern
