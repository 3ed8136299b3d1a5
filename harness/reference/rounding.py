"""`harness.round_to`: rounding that a reference means, and that survives widening."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.codes import rounded
from harness.dtypes import DTYPES, FLOATS, dtype_name


@dataclass
class RoundingSwitch:
    """For the unrounded run, whose kernel skips the same roundings. Those to float8 stay on both sides."""

    is_on: bool = True
    calls: int = 0

    @contextmanager
    def off(self) -> Iterator[None]:
        before, self.is_on = self.is_on, False
        try:
            yield
        finally:
            self.is_on = before


MEANT_ROUNDING = RoundingSwitch()
_ROUNDED_TO = [*FLOATS, "float4_e2m1fn_x2"]


def round_to(x: Any, dtype: torch.dtype | str) -> Any:
    """`x` rounded to the nearest `dtype` value, ties to even, but kept in its own type.

    It takes a tensor, a NumPy array or a number. float8 and fp4 saturate. Gradients pass straight through.
    """
    name = dtype_name(dtype)
    if name not in _ROUNDED_TO:
        raise ValueError(f"round_to cannot round to {dtype!r}; it takes {', '.join(_ROUNDED_TO)}")
    if DTYPES[name].is_arithmetic:
        MEANT_ROUNDING.calls += 1
        name = name if MEANT_ROUNDING.is_on else "float64"
    if isinstance(x, torch.Tensor):
        return _Rounded.apply(x, name)
    array = np.asarray(x)
    wide = nearest(torch.from_numpy(array.astype(np.float64)), name).numpy()
    return wide.astype(array.dtype if array.dtype.kind == "f" else np.float64)[()]


def nearest(values: torch.Tensor, name: str) -> torch.Tensor:
    """Rounds to a dtype in one step. Torch casts float64 to 16 bits through float32, which rounds twice."""
    number = DTYPES[name]
    if number.bits == 64:
        return values.clone()
    with _disable_current_modes():
        return rounded(values, number).to(values.dtype)


class _Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, name: str) -> torch.Tensor:
        return nearest(values, name)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None
