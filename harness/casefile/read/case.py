"""Reading one case: its names first, then every key against them."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from harness.case.expand import most_points
from harness.case.roles import is_gradient
from harness.case.schema import FORMAT_VERSION, Case
from harness.case.spelling import canonical_dtype
from harness.casefile.read import values
from harness.casefile.read.calls import CALL_KEYS, read_backward, read_call, read_same_as
from harness.casefile.read.checks import check_names, check_points, fits_the_limit
from harness.casefile.read.op_files import tidied, with_op
from harness.casefile.read.rows import (
    declare_scalars,
    read_dim_limits,
    read_domains,
    read_params,
    read_shapes,
)
from harness.casefile.read.rules import (
    read_approximation,
    read_exclusion,
    read_known_failure,
    read_probes,
    read_tier,
)
from harness.casefile.read.scope import Scope, target
from harness.casefile.read.slips import warn_of_slips
from harness.casefile.read.tensors import output_entries, read_accepted, read_inputs, with_accepted_layouts
from harness.casefile.text.node import Node
from harness.text import encodable


class ReadCase(NamedTuple):
    case: Case
    most_points: int  # 0 if it cannot be expanded
    check_points: Callable[[], None]  # takes time for each, so it waits until the run's size is known


def read_case(written: Node) -> ReadCase:
    """Reads one case. Its problems are recorded with the node's source, and it is sound only with none."""
    if not isinstance(written.value, dict):
        raise written.expected("a case: a mapping with `op`, `kernel` and `shapes`")
    if "version" in written.entries:
        _version(written.entries["version"])  # a later format's keys would all be unknown
    written = tidied(written)
    op, node = None, written
    with written.gathering():
        op, node = with_op(written)
    entries = {key: value for key, value in node.entries.items() if value.value is not None}
    scope = _scope(entries, written, has_op=op is not None)
    call = read_call(replace(node, value={key: entries[key] for key in CALL_KEYS if key in entries}), scope)
    inputs = read_inputs(scope)
    readers: dict[str, values.Reader[Any]] = {
        "same_as": lambda item: read_same_as(item, scope),
        "backward": lambda item: read_backward(item, scope),
        "dims": lambda item: read_dim_limits(item, scope),
        "domains": lambda item: read_domains(item, scope),
        **dict.fromkeys(("name", "description"), values.text),
        **dict.fromkeys(("reference", "host_reference", "setup", "canonicalize"), target),
        "tolerances": values.each(lambda item: read_tier(item, scope)),
        "arithmetic": _arithmetic,
        "approximates": read_approximation,
        **dict.fromkeys(("deterministic", "must_launch", "pose", "random"), values.flag),
        "seeds": values.whole(1),
        "exclude": values.each(lambda item: read_exclusion(item, scope)),
        "known_failures": values.each(lambda item: read_known_failure(item, scope)),
        "requires": values.requires,
        "probes": read_probes,
        "accepts": read_accepted,
    }
    fields = _read(node, readers)
    grid, grid_is_sound = _read_grid(node, scope)
    fields["name"] = re.sub(
        r"[\s\[\]@()]+", "_", encodable(fields.get("name", written.place.source.path.stem))
    )
    case = Case(**dict(call), **fields, **grid, op=op or fields["name"], inputs=inputs)
    case = with_accepted_layouts(case)
    if scope.is_whole:
        check_names(case, node, scope)
        warn_of_slips(case, scope)
    can_expand = scope.is_whole and grid_is_sound and not scope.undefined and fits_the_limit(case, node)

    def check() -> None:
        if can_expand:
            with node.gathering():
                check_points(case, node, scope)

    return ReadCase(case, most_points(case) if can_expand else 0, check)


def _read(node: Node, readers: dict[str, values.Reader[Any]]) -> dict[str, Any]:
    entries = {key: node.entries[key] for key in readers if key in node.entries}
    return values.fields(replace(node, value=entries), readers)


def _read_grid(node: Node, scope: Scope) -> tuple[dict[str, Any], bool]:
    """Reads params, shapes and dtypes, last: a `dtype` key elsewhere decides whether a param holds dtypes."""
    problems = scope.source.problems
    before, uses = problems.count, list(scope.uses)
    readers: dict[str, values.Reader[Any]] = {
        "params": lambda item: read_params(item, scope),
        "shapes": lambda item: read_shapes(item, scope),
        "dtypes": values.alternatives(values.dtype),
    }
    grid = _read(node, readers)
    # An expression here holds for one choice in one row, and expansion itself computes it.
    scope.uses = uses
    grid["params"] = {name: grid.get("params", {}).get(name, [None]) for name in scope.params}
    return grid, problems.count == before


def _scope(entries: dict[str, Node], written: Node, has_op: bool) -> Scope:
    scope = Scope(written, has_op, "setup" in entries, "canonicalize" in entries)
    for name, node in entries["inputs"].entries.items() if "inputs" in entries else ():
        scope.declare(scope.inputs, name, node)
    rows = entries["shapes"].items if "shapes" in entries else []
    scope.is_whole &= all(isinstance(row.value, dict) for row in rows)
    declare_scalars(entries.get("params"), rows, scope)
    for name, node in filter(None, output_entries(entries["outputs"]) if "outputs" in entries else ()):
        is_path = "." in name and not is_gradient(name) and all(map(_is_key, name.split(".")))
        if is_path or name in scope.outputs or (name in scope.inputs and "from" in node.entries):
            scope.outputs[name] = node
        else:
            scope.declare(scope.outputs, name, node)
    return scope


def _is_key(part: str) -> bool:
    return part.isidentifier() or part.isdecimal()


def _version(node: Node) -> None:
    if values.numeric(node) != FORMAT_VERSION:
        advice = "a later version needs a newer kernel-harness"
        raise node.problem(f"this harness reads version {FORMAT_VERSION}, not {node.shown}", advice)


def _arithmetic(node: Node) -> str:
    if (dtype := canonical_dtype(node.text)) in ("float16", "bfloat16"):
        return str(dtype)
    return values.choice("`tf32`, `float16` or `bfloat16`", ("tf32", "float16", "bfloat16"))(node)
