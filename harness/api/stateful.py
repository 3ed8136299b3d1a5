"""Arguments that a call may change, such as a cache object. Each call gets its own copy."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch

from harness.calling.nesting import members

DEEPEST = 6
# A generator is shared on purpose, so that each call draws on.
_SHARED = (torch.Tensor, Enum, ModuleType, random.Random)


def is_stateful(value: object) -> bool:
    if isinstance(value, np.ndarray | set | bytearray):
        return True
    has_state = hasattr(value, "__dict__") or bool(getattr(value, "__slots__", ()))
    return has_state and not callable(value) and not isinstance(value, _SHARED)


def tensors_inside(path: str, value: Any, depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif depth < DEEPEST:
        held = members(value) or (getattr(value, "__dict__", {}).items() if is_stateful(value) else ())
        for key, item in held:
            yield from tensors_inside(f"{path} {key}", item, depth + 1)


def own_copies(objects: Sequence[object], tensors: Mapping[int, torch.Tensor]) -> dict[int, Any]:
    """Returns a copy of each object by its id, holding `tensors` in place of those with their ids."""
    copies: dict[int, Any] = {}
    for each in objects:
        with suppress(Exception):  # one that cannot be copied, such as a process group, is shared
            copies[id(each)] = deepcopy(each, {**tensors, **copies})
    return copies
