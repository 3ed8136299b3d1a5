"""Puts names to what a kernel or a reference returned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from harness.calling.signatures import call_by_name
from harness.calling.targets import resolve
from harness.case.expression import Names
from harness.case.roles import owner_of
from harness.case.schema import Case, Output
from harness.case.values import Target
from harness.errors import UsageError

Declared = Sequence[tuple[str, Output] | None]


def name_outputs(
    returned: Any, declared: Declared, names: Names, label: Target, written: bool = False
) -> dict[str, Any]:
    """Returns the outputs by name. With `written`, buffers and in-place results always come from `names`."""
    named = [entry for entry in declared if entry]
    holders = {name: spec.source or name for name, spec in named if spec.source or spec.shape is not None}
    in_place = {name: names[holder] for name, holder in holders.items() if holder in names}
    if isinstance(returned, Mapping):
        found = {name: returned.get(name, returned.get(owner_of(name))) for name, _ in named}
        found = found or dict(returned)
    elif written and named and len(in_place) == len(named):
        found = {}
    else:
        found = _by_position(_flatten(returned), declared, in_place, label)
    if written:
        found |= in_place
    else:
        found = in_place | {name: value for name, value in found.items() if value is not None}
    order = [name for name, _ in named] or list(found)
    return {name: _as_tensor(found.get(name), label) for name in order}


def compared_outputs(outputs: Names, case: Case, names: Names) -> dict[str, Any]:
    """The outputs after `canonicalize`, less those with `compare: false`."""
    ignored = {name for name, spec in filter(None, case.outputs) if not spec.compare}
    kept = [name for name in outputs if name not in ignored]
    if case.canonicalize and all(outputs[name] is not None for name in kept):
        function = resolve(case.canonicalize)
        returned = call_by_name(function, {**names, **outputs}, case.canonicalize, list(outputs))
        values = _flatten(returned)
        if isinstance(returned, Mapping):
            outputs = dict(returned)
        elif len(values) in (len(outputs), len(kept)):
            outputs = dict(zip(outputs if len(values) == len(outputs) else kept, values, strict=True))
        elif len(values) == 1:
            outputs = {kept[0]: values[0]}
        else:
            found = f"{len(values)} values for {', '.join(outputs)}"
            raise UsageError(f"{case.canonicalize} returned {found}; return a dict to rename them")
    return {name: _as_tensor(value, "canonicalize") for name, value in outputs.items() if name not in ignored}


def _by_position(values: list[Any], declared: Declared, in_place: Names, label: Target) -> dict[str, Any]:
    if not declared:
        while len(values) > 1 and values[-1] is None:
            values.pop()
        names = ["out"] if len(values) == 1 else [f"out{index}" for index in range(len(values))]
        return dict(zip(names, values, strict=True))
    every = [entry[0] if entry else None for entry in declared]
    readings: list[Sequence[str | None]] = [
        every,
        [name for name in every if name not in in_place],
        [name for name in every if name],
        [entry[0] for entry in declared if entry and entry[1].compare],
    ]
    while True:
        for reading in readings:
            if len(reading) == len(values):
                return {name: value for name, value in zip(reading, values, strict=True) if name}
        if not values or values[-1] is not None:
            listed = ", ".join(name or "null" for name in every)
            found = f"{label} returned {len(values)} values, but `outputs` lists {len(every)}: {listed}"
            raise UsageError(f"{found}. Write null for one to ignore")
        values.pop()


def _flatten(returned: Any) -> list[Any]:
    if isinstance(returned, tuple | list):
        return [value for item in returned for value in _flatten(item)]
    return [returned]


def _as_tensor(value: Any, label: Target) -> torch.Tensor | None:
    if value is None or isinstance(value, torch.Tensor):
        return value
    if isinstance(value, bool | int | float | np.ndarray | np.generic):
        return torch.from_numpy(np.array(value))
    advice = "write null under `outputs` to ignore it"
    raise UsageError(f"{label} returned a {type(value).__name__} as an output; {advice}")
