"""Reading one case: its names first, then every key against them."""

import re
from dataclasses import replace
from typing import Any

from harness.case import values
from harness.case.node import Node
from harness.case.op_files import tidied, with_op
from harness.case.read_calls import CALL_KEYS, read_backward, read_call, read_same_as
from harness.case.read_requires import read_requires
from harness.case.read_rows import declare_scalars, read_dim_limits, read_params, read_row
from harness.case.read_rules import read_exclusion, read_known_failure, read_probes, read_tier
from harness.case.read_tensors import output_entries, read_inputs
from harness.case.schema import FORMAT_VERSION, Case
from harness.case.scope import Scope, target


def read_case(written: Node) -> Case:
    """Problems are recorded with the node's source; the case is sound only if there were none."""
    if not isinstance(written.value, dict):
        raise written.expected("a case: a mapping with `op`, `kernel` and `shapes`")
    if "version" in written.entries:
        _version(written.entries["version"])  # a later format's keys would all be unknown
    written = tidied(written)
    op, node = with_op(written)
    entries = {key: value for key, value in node.entries.items() if value.value is not None}
    scope = _scope(entries, written)
    call = read_call(replace(node, value={key: entries[key] for key in CALL_KEYS if key in entries}), scope)
    inputs = read_inputs(scope)
    # Keys that can make a param a dtype come before the keys that give params their values.
    readers: dict[str, values.Reader[Any]] = {
        "same_as": lambda item: read_same_as(item, scope),
        "backward": lambda item: read_backward(item, scope),
        "params": lambda item: read_params(item, scope),
        "shapes": values.each(lambda row: read_row(row, scope)),
        "dtypes": values.alternatives(values.dtype),
        "dims": lambda item: read_dim_limits(item, scope),
        **dict.fromkeys(("name", "description"), values.text),
        **dict.fromkeys(("reference", "host_reference", "setup", "canonicalize"), target),
        "tolerances": values.each(lambda item: read_tier(item, scope)),
        "arithmetic": _arithmetic,
        "deterministic": values.flag,
        "seeds": values.whole(1),
        "exclude": values.each(lambda item: read_exclusion(item, scope)),
        "known_failures": values.each(lambda item: read_known_failure(item, scope)),
        "requires": read_requires,
        "probes": read_probes,
    }
    fields = values.fields(
        replace(node, value={key: entries[key] for key in readers if key in entries}), readers
    )
    fields["name"] = re.sub(r"[\s\[\]@()]+", "_", fields.get("name", written.place.source.path.stem))
    for name in scope.params:  # one that only rows set
        fields.setdefault("params", {}).setdefault(name, [None])
    return Case(**dict(call), **fields, op=op or fields["name"], inputs=inputs)


def _scope(entries: dict[str, Node], written: Node) -> Scope:
    scope = Scope(written.place.source, "setup" in entries, "canonicalize" in entries)
    for name, node in entries["inputs"].entries.items() if "inputs" in entries else ():
        scope.declare(scope.inputs, name, node)
    declare_scalars(entries.get("params"), entries["shapes"].items if "shapes" in entries else [], scope)
    for name, node in filter(None, output_entries(entries["outputs"]) if "outputs" in entries else ()):
        if name in scope.outputs or (name in scope.inputs and "from" in node.entries):
            scope.outputs[name] = node
        else:
            scope.declare(scope.outputs, name, node)
    return scope


def _version(node: Node) -> None:
    if values.numeric(node) != FORMAT_VERSION:
        advice = "a later version needs a newer kernel-harness"
        raise node.problem(f"this harness reads version {FORMAT_VERSION}, not {node.shown}", advice)


def _arithmetic(node: Node) -> str:
    if node.text.lower() in ("fp16", "half", "f16", "torch.float16"):
        return "float16"
    return values.choice("`tf32` or `float16`", ("tf32", "float16"))(node)
