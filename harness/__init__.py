"""Differential numerics for GPU kernels. Importing this package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.checking import check
    from harness.api.judging import judge
    from harness.api.running import run
    from harness.api.verdicts import KernelWarning
    from harness.codes import dequantize
    from harness.errors import UsageError
    from harness.models.comparing import compare_models
    from harness.reference.rounding import round_to

__all__ = ["KernelWarning", "UsageError", "check", "compare_models", "dequantize", "judge", "round_to", "run"]
__version__ = "0.1.0"

_HOMES = {
    "KernelWarning": "harness.api.verdicts",
    "UsageError": "harness.errors",
    "check": "harness.api.checking",
    "compare_models": "harness.models.comparing",
    "dequantize": "harness.codes",
    "judge": "harness.api.judging",
    "round_to": "harness.reference.rounding",
    "run": "harness.api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
