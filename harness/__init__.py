"""Differential numerics for GPU kernels. Importing this package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.oracle.rounding import round_to

__all__ = ["round_to"]
__version__ = "0.1.0"

_HOMES = {"round_to": "harness.oracle.rounding"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
