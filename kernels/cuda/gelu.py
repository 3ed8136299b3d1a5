"""GELU in its tanh form."""

from torch import Tensor

from .pointwise import Pointwise, overwrite


def gelu(x: Tensor) -> Tensor:
    return Pointwise.apply("gelu", x)


def gelu_(x: Tensor) -> Tensor:
    return overwrite("gelu", x)
