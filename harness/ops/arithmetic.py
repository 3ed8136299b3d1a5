"""Elementwise arithmetic with broadcasting, in float32 and rounded once."""

import torch.nn.functional as F
from torch import Tensor


def scale(x: Tensor, factor: float) -> Tensor:
    return x * factor


def add(x: Tensor, y: Tensor) -> Tensor:
    return (x.float() + y.float()).to(x.dtype)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    return (x.float() * y.float()).to(x.dtype)


def divide(x: Tensor, y: Tensor) -> Tensor:
    return (x.float() / y.float()).to(x.dtype)


def multiply_add(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return (x.float() * y.float() + z.float()).to(x.dtype)


def subtract_divide(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return ((x.float() - y.float()) / z.float()).to(x.dtype)


def dropout(x: Tensor, p: float) -> Tensor:
    return F.dropout(x.float(), p).to(x.dtype)
