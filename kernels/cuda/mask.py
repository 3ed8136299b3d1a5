"""Keeps x of (batch, n, m) where `keep` of (batch, m) is true, and puts `fill` elsewhere."""

import torch
from torch import Tensor

from .launch import expect
from .pointwise import Pointwise, overwrite


def mask(x: Tensor, keep: Tensor, fill: float) -> Tensor:
    return Pointwise.apply("mask", x, _over_rows(x, keep), fill)


def mask_(x: Tensor, keep: Tensor, fill: float) -> Tensor:
    return overwrite("mask", x, _over_rows(x, keep), fill)


def _over_rows(x: Tensor, keep: Tensor) -> Tensor:
    expect("x", x, (None, None, None))
    expect("keep", keep, (x.shape[0], x.shape[2]), [torch.bool])
    return keep[:, None]
