"""Warnings on what is valid, but unlikely to be meant."""

from harness.case.schema import Case
from harness.casefile.read import values
from harness.casefile.read.scope import Scope
from harness.casefile.uses import unused_inputs


def warn_of_slips(case: Case, scope: Scope) -> None:
    for _, tier in scope.tiers:
        for key in ("max_rel_rms", "rtol"):
            node = tier.entries.get(key)
            if node and (number := values.numeric(node)) is not None and number >= 1:
                message = f"`{key}: {node.text}` allows an error of {number * 100:g}%, so zeros would pass"
                node.place.warn(message, f"write `{node.text}%` for a percentage")
    for name in unused_inputs(case):
        if scope.is_own(node := scope.inputs[name]):
            advice = "add it to the kernel and the reference, or remove it"
            node.key_place.warn(f"no function takes the input `{name}`", advice)
