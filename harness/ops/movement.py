"""Ops that move values and compute nothing."""

from torch import Tensor


def mask(x: Tensor, keep: Tensor, fill: float) -> Tensor:
    return x.masked_fill(~keep[:, None], fill)


def transpose(x: Tensor) -> Tensor:
    return x.mT.contiguous()
