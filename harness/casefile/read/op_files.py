"""Laying a case over its op file."""

from dataclasses import replace
from pathlib import Path

from harness.case.schema import Case
from harness.case.spelling import nearest
from harness.casefile.read import values
from harness.casefile.text.files import SUFFIXES, read_source
from harness.casefile.text.node import Node
from harness.casefile.text.parse import parse
from harness.casefile.text.problems import Place, Problem, Problems
from harness.ops.catalogue import NEVER_A_LABEL, op_names, op_path

_REFERENCE_KEYS = ("reference", "host_reference", "same_as")
_HOMES = {
    **dict.fromkeys(("atol", "rtol", "max_mismatch", "max_rel_rms"), "in a tier under `tolerances`"),
    **dict.fromkeys(("grid", "block", "template"), "under `kernel`, beside `triton` or `cuda`"),
    **dict.fromkeys(("layout", "init", "requires_grad"), "to one of the `inputs`"),
}


def read_op_file(path: Path, problems: Problems) -> Node:
    source = read_source(path, problems)
    documents = parse(source)
    if len(documents) != 1:
        raise Problem(f"an op file holds one mapping, not {len(documents)}", place=Place(source))
    return tidied(documents[0])


def tidied(case: Node) -> Node:
    """Drops unknown keys, and writes `x: [rows]` as `x: {shape: [rows]}` so that both forms merge alike."""
    entries = values.known_entries(case, Case.model_fields, _HOMES)
    if inputs := entries.get("inputs"):
        with inputs.gathering():
            shaped = {
                name: node if isinstance(node.value, dict | None) else replace(node, value={"shape": node})
                for name, node in values.mapping(inputs).items()
            }
            entries["inputs"] = replace(inputs, value=shaped)
    return replace(case, value=entries)


def with_op(case: Node) -> tuple[str, Node]:
    """The op's name, and the case merged with the op's file if there is one."""
    node = case.entries.get("op")
    complete = "inputs" in case.entries and any(key in case.entries for key in _REFERENCE_KEYS)
    if node is None or node.value is None:
        if "inputs" in case.entries:
            return "", case
        raise case.problem("`op` is missing", "`harness ops` lists the catalogue")
    name = values.text(node)
    if name.lower().endswith(SUFFIXES):
        path = values.existing_file(node)
    elif name in NEVER_A_LABEL or (name in op_names() and not (complete and _shapes_every_input(case))):
        path = op_path(name)
    elif complete or ("inputs" in case.entries and not nearest(name, op_names())):
        return name, case
    else:
        advice = "an op outside the catalogue (`harness ops`) needs `inputs`"
        if match := nearest(name, op_names()):
            advice = f"did you mean `{match}`? If not, {advice} and a `reference`, which may be null"
        raise node.problem(f"unknown op {node.shown}", advice)
    op = read_op_file(path, node.place.source.problems)
    inherited = {key: value for key, value in op.entries.items() if key not in ("name", "description")}
    return path.stem, _merged(replace(op, value=inherited), case)


def _shapes_every_input(case: Node) -> bool:
    inputs = case.entries["inputs"].value
    return isinstance(inputs, dict) and all(
        isinstance(node.value, dict) and "shape" in node.value for node in inputs.values()
    )


def _merged(under: Node, over: Node, null_removes: bool = True) -> Node:
    if not (isinstance(under.value, dict) and isinstance(over.value, dict)):
        return over
    entries = dict(under.entries)
    for key, node in over.entries.items():
        if key not in entries:
            entries[key] = node
        elif node.value is not None:
            # In `outputs`, a name with nothing after it is an output with no settings.
            entries[key] = _merged(entries[key], node, null_removes=key != "outputs")
        elif null_removes:
            del entries[key]
    return replace(over, value=entries)
