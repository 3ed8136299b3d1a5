"""The values inside a nested result, each under its path: `state.h`, `layers.0.key`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

import torch

from harness.case.roles import Role, role_of

# A record may say how its tensors were made. Such a value is no result.
LABELS = (str, bytes, Enum, torch.dtype, torch.device)


def attributes(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a dataclass, a namespace or a named tuple; None for anything else."""
    if isinstance(value, torch.Tensor | type):
        return None
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return dict(zip(value._fields, value, strict=True)) if hasattr(value, "_asdict") else None


def members(value: Any) -> list[tuple[str, Any]] | None:
    """Returns what a container holds, by key, field or index; None if it is no container."""
    held = value if isinstance(value, Mapping) else attributes(value)
    if held is None and isinstance(value, tuple | list):
        held = dict(enumerate(value))
    return None if held is None else [(str(key), item) for key, item in held.items()]


def is_record(value: Any) -> bool:
    """Whether it is a container whose members have names and no positions."""
    return not isinstance(value, tuple | list) and members(value) is not None


def by_position(returned: Any) -> list[Any]:
    """Returns the values of nested tuples and lists in order. A record among them counts as one."""
    if isinstance(returned, tuple | list):
        return [value for item in returned for value in by_position(item)]
    return [returned]


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the path and the value of everything inside `value`, or of `value` itself."""
    if (held := members(value)) is None:
        yield name, value
        return
    stem = name if role_of(f"{name}.") is Role.FORWARD else f"{name}_"  # `grad.x` is taken
    for key, item in held:
        if not isinstance(item, LABELS):
            yield from leaves(f"{stem}.{key}", item)
