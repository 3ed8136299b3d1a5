"""Elementwise arithmetic on x of (batch, features, positions).

The other operands broadcast: (batch, 1, positions) is one value a column, and (features, 1) one a feature.
"""

from torch import Tensor

from .launch import expect
from .pointwise import Pointwise


def scale(x: Tensor, factor: float) -> Tensor:
    return Pointwise.apply("multiply", x, factor)


def add(x: Tensor, y: Tensor) -> Tensor:
    return _broadcast("add", x, y=y)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    return _broadcast("multiply", x, y=y)


def divide(x: Tensor, y: Tensor) -> Tensor:
    return _broadcast("divide", x, y=y)


def multiply_add(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return _broadcast("multiply_add", x, y=y, z=z)


def subtract_divide(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return _broadcast("subtract_divide", x, y=y, z=z)


def _broadcast(formula: str, x: Tensor, **others: Tensor) -> Tensor:
    for name, other in others.items():
        expect(name, other, dtypes=[x.dtype])
        sizes = zip(reversed(other.shape), reversed(x.shape), strict=False)
        if other.dim() > x.dim() or any(size not in (1, full) for size, full in sizes):
            raise ValueError(f"{name} of shape {tuple(other.shape)} does not broadcast to {tuple(x.shape)}")
    return Pointwise.apply(formula, x, *others.values())
