"""Puts names to what a kernel or a reference returned."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from harness.calling.decoding import as_declared, declared_format, scaled_values
from harness.calling.nesting import LABELS, attributes, by_position, is_record, leaves, members
from harness.calling.signatures import call_by_name
from harness.calling.targets import resolve
from harness.case.expression import Names
from harness.case.roles import is_gradient, is_within, owner_of, root_of
from harness.case.schema import Case, Output
from harness.case.spelling import suggest
from harness.case.values import Target
from harness.dtypes import BLOCK_SCALED, NumberFormat, number_format
from harness.errors import UsageError
from harness.results.advice import Advice

Declared = Sequence[tuple[str, Output] | None]
_UNDECLARED = Output()


def name_outputs(
    returned: Any, declared: Declared, names: Names, label: Target, written: bool = False
) -> dict[str, Any]:
    """Returns the outputs by name. With `written`, buffers and in-place results always come from `names`."""
    named = dict(filter(None, declared))
    holders = {
        name: spec.source or name for name, spec in named.items() if spec.source or spec.shape is not None
    }
    in_place = {name: names[holder] for name, holder in holders.items() if holder in names}
    if written and named and len(in_place) == len(named):
        found = {}
    elif named or (declared and not is_record(returned)):
        found = _as_declared(returned, declared, in_place, label)
    else:
        found = default_outputs(returned, label)
    if written:
        found |= in_place
    else:
        found |= {name: value for name, value in in_place.items() if found.get(name) is None}
    ordered: dict[str, Any] = {}
    for name in named or found:
        inside = {path: value for path, value in found.items() if is_within(path, name)}
        if not inside and not written and named[name].compare:
            given = ", ".join(default_outputs(returned, label)) or "nothing"
            raise UsageError(f"{label} returned nothing for `{name}`. It returns {given}")
        ordered |= inside or {name: None}
    return {
        name: None
        if _is_opaque(value) and not spec_of(name, declared).compare
        else _tensor(name, value, label)
        for name, value in ordered.items()
    }


def spec_of(name: str, declared: Declared) -> Output:
    """Returns an output's settings: its own, or else those of the nearest container that has some."""
    holders = [entry for entry in declared if entry and is_within(name, entry[0])]
    return max(holders, key=lambda entry: len(entry[0]))[1] if holders else _UNDECLARED


def compared_outputs(outputs: Names, case: Case, names: Names) -> dict[str, Any]:
    """The outputs after `canonicalize` and decoding, less those with `compare: false`."""
    outputs = canonical_outputs(outputs, case, names)

    def with_format(name: str) -> tuple[Any, NumberFormat]:
        tensor = _tensor(name, outputs.get(name), "canonicalize")
        return tensor, declared_format(spec_of(name, case.outputs), names)

    def decoded(name: str) -> torch.Tensor:
        if scales := spec_of(name, case.outputs).scaled_by:
            return scaled_values(name, with_format(name), with_format(scales))
        return as_declared(*with_format(name))

    return {
        name: None if value is None else decoded(name)
        for name, value in outputs.items()
        if spec_of(name, case.outputs).compare
    }


def canonical_outputs(outputs: Names, case: Case, names: Names) -> Names:
    """The outputs after `canonicalize`."""
    kept = [name for name in outputs if spec_of(name, case.outputs).compare]
    if not case.canonicalize or any(outputs[name] is None for name in kept):
        return outputs
    function = resolve(case.canonicalize)
    returned = call_by_name(function, {**names, **outputs}, case.canonicalize, list(outputs))
    values = by_position(returned)
    if is_record(returned):
        return default_outputs(returned, case.canonicalize)
    if len(values) in (len(outputs), len(kept)):
        return dict(zip(outputs if len(values) == len(outputs) else kept, values, strict=True))
    if len(values) == 1:
        return {kept[0]: values[0]}
    found = f"{len(values)} values for {', '.join(outputs)}"
    raise UsageError(f"{case.canonicalize} returned {found}; return a dict to rename them")


def result_format(name: str, tensor: torch.Tensor, case: Case) -> NumberFormat:
    """Returns the format of a compared tensor, or that of what it was decoded from."""
    return BLOCK_SCALED if spec_of(name, case.outputs).scaled_by else number_format(tensor.dtype)


def check_selectors(case: Case, returned: Collection[str]) -> None:
    """Refuses a tier's `for` that names no output, where only running the reference could tell."""
    known = {"forward", "backward", *(entry[0] for entry in case.outputs if entry)}
    for name in (name for tier in case.tolerances for name in tier.tensors if not case.canonicalize):
        is_usual = name in known or is_gradient(name) or name.rstrip("0123456789") == "out"
        if not is_usual and not any(is_within(path, name) for path in returned):
            raise UsageError(f"`for: {name}` selects nothing; {suggest(name, list(returned))}")


def default_outputs(returned: Any, label: Target) -> dict[str, Any]:
    """Names a record's values after their keys, and any others `out`, or `out0`, `out1` and so on."""
    if is_record(returned):
        return _paths([pair for pair in members(returned) or () if not isinstance(pair[1], LABELS)], label)
    values = by_position(returned)
    while len(values) > 1 and values[-1] is None:
        values.pop()
    names = ["out"] if len(values) == 1 else [f"out{index}" for index in range(len(values))]
    return _paths(zip(names, values, strict=True), label)


def _as_declared(returned: Any, declared: Declared, in_place: Names, label: Target) -> dict[str, Any]:
    """Pairs the declared names with the returned values: a record's by key, a tuple's by position."""
    wanted = [entry[0] for entry in declared if entry]
    if (
        not is_record(returned)
        and (pairs := _in_order(by_position(returned), declared, in_place)) is not None
    ):
        return _paths(pairs, label)
    own = default_outputs(returned, label)
    if isinstance(returned, tuple) and (fields := attributes(returned)):
        own |= _paths(fields.items(), label)
    by_key = {path: value for name in wanted for path, value in _picked(name, own).items()}
    unfound = [name for name in wanted if name not in in_place and not _picked(name, own)]
    if not unfound or (is_record(returned) and by_key) or isinstance(returned, Mapping):
        return by_key
    # What has no key among the names is taken in order.
    keyed = {name for name in wanted if name not in unfound}
    rest = [
        value
        for path, value in default_outputs(returned, label).items()
        if not any(_picked(name, {path: value}) for name in keyed)
    ]
    others = [entry for entry in declared if not (entry and entry[0] in keyed)]
    if (pairs := _in_order(rest, others, in_place)) is not None:
        return by_key | _paths(pairs, label)
    listed = ", ".join(entry[0] if entry else "null" for entry in declared)
    found = (
        f"{label} returned {len(rest) + len(by_key)} values, but `outputs` lists {len(declared)}: {listed}"
    )
    raise UsageError(f"{found}. Write null for one to ignore")


def _picked(name: str, own: Names) -> dict[str, Any]:
    """Returns the values that a declared name stands for: those at that path, or under that one inner key."""
    inside = {path: value for path, value in own.items() if is_within(path, name)}
    if inside or is_gradient(name):
        return inside or ({name: own[owner_of(name)]} if owner_of(name) in own else {})
    ends = [value for path, value in own.items() if path.endswith(f".{name}")]
    return {name: ends[0]} if len(ends) == 1 else {}


def _in_order(values: list[Any], declared: Declared, in_place: Names) -> list[tuple[str, Any]] | None:
    """Pairs values with names, if some reading of `outputs` has as many. Paths into one value count once."""
    every: list[str | None] = []
    for root in (entry and root_of(entry[0]) for entry in declared):
        every += [root] if root is None or root not in every else []
    compared = {root_of(entry[0]) for entry in declared if entry and entry[1].compare}
    readings: list[Sequence[str | None]] = [
        every,
        [name for name in every if name not in in_place],
        [name for name in every if name],
        [name for name in every if name in compared],
    ]
    while True:
        for reading in readings:
            if len(reading) == len(values):
                return [(name, value) for name, value in zip(reading, values, strict=True) if name]
        if not values or values[-1] is not None:
            return None
        values = values[:-1]


def _paths(pairs: Iterable[tuple[str, Any]], label: Target) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for path, value in (leaf for name, held in pairs for leaf in leaves(name, held)):
        if path in found:
            raise UsageError(f"{label} returned two values that would both be named `{path}`")
        found[path] = value
    return found


def _is_opaque(value: Any) -> bool:
    return not isinstance(value, torch.Tensor | bool | int | float | complex | np.ndarray | np.generic)


def _tensor(name: str, value: Any, label: Target) -> torch.Tensor | None:
    if value is None or isinstance(value, torch.Tensor):
        return value
    if not _is_opaque(value):
        return torch.from_numpy(np.array(value))
    advice = Advice.IGNORE_MEMBER if "." in owner_of(name) else Advice.IGNORE_OUTPUT
    raise UsageError(f"{label} returned a {type(value).__name__} as the output `{name}`{advice}")
