"""`harness.round_to`: rounding that a reference means, and that survives widening."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.dtypes import FLOATS, dtype_name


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


def round_to(x: Any, dtype: torch.dtype | str) -> Any:
    """`x` rounded to the nearest `dtype` value, ties to even, but kept in its own type.

    It takes a tensor, a NumPy array or a number. float8 saturates. The gradient passes straight through.
    """
    name = dtype_name(dtype)
    if name not in FLOATS:
        raise ValueError(f"round_to cannot round to {dtype!r}; it takes {', '.join(FLOATS)}")
    if FLOATS[name].is_arithmetic:
        MEANT_ROUNDING.calls += 1
        name = name if MEANT_ROUNDING.is_on else "float64"
    if isinstance(x, torch.Tensor):
        return _Rounded.apply(x, name)
    array = np.asarray(x)
    rounded = nearest(torch.from_numpy(array.astype(np.float64)), name).numpy()
    return rounded.astype(array.dtype if array.dtype.kind == "f" else np.float64)[()]


def nearest(values: torch.Tensor, name: str) -> torch.Tensor:
    """Rounds to a dtype in one step. Torch casts float64 to 16 bits through float32, which rounds twice."""
    number = FLOATS[name]
    if number.bits == 64:
        return values.clone()
    with _disable_current_modes():
        wide = values.double()
        exponent = ((wide.view(torch.int64) >> 52) & 0x7FF).clamp_(min=1023 + number.min_exponent)
        step = ((exponent - number.mantissa_bits) << 52).view(torch.float64)
        rounded = (wide / step).round_().mul_(step)
        if number.is_storage_only:
            rounded.clamp_(-number.largest, number.largest)
        else:
            rounded = torch.where(rounded.abs() > number.largest, rounded * torch.inf, rounded)
        return rounded.to(values.dtype)


class _Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, name: str) -> torch.Tensor:
        return nearest(values, name)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None
