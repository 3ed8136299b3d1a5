"""The tensors inside whatever a module takes or returns, and copies of that with other tensors."""

from collections.abc import Callable
from copy import copy
from enum import Enum
from types import ModuleType
from typing import Any

import torch

MOST_DEPTH = 8


def rebuilt(
    value: Any, change: Callable[[str, torch.Tensor], torch.Tensor], path: str = "", depth: int = 0
) -> Any:
    """Returns a copy with `change(path, tensor)` for each tensor. Objects, such as caches, are copied too."""
    if isinstance(value, torch.Tensor):
        return change(path, value)

    def inner(key: Any, item: Any) -> Any:
        return rebuilt(item, change, f"{path}.{key}" if path else str(key), depth + 1)

    if depth > MOST_DEPTH or callable(value) or isinstance(value, ModuleType | Enum | torch.Size):
        return value
    if isinstance(value, tuple):
        items = [inner(*pair) for pair in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, list | dict):
        held = copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            held[key] = inner(key, item)
        return held
    if not getattr(value, "__dict__", None):
        return value
    vars(held := copy(value)).update({key: inner(key, item) for key, item in vars(value).items()})
    return held


def tensors_in(value: Any) -> dict[str, torch.Tensor]:
    """Returns them by path, which is empty for a tensor alone."""
    found: dict[str, torch.Tensor] = {}
    rebuilt(value, found.setdefault)
    return found


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def is_plain(tensor: torch.Tensor) -> bool:
    return is_dense(tensor) and type(tensor) in (torch.Tensor, torch.nn.Parameter)
