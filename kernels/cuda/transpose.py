"""Swaps the last two axes of (batch, n, m), into dense memory."""

import math
from typing import Any

import torch
from torch import Tensor

from .launch import THREADS, expect, kernel

_TILE = 32


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        expect("x", x, (None, None, None))
        batch, n, m = x.shape
        out = x.new_empty((batch, m, n))
        tiles = batch * math.ceil(n / _TILE) * math.ceil(m / _TILE)
        kernel("transpose.cu", "transpose", x.dtype).launch(tiles, (_TILE, THREADS // _TILE), [x, out])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return transpose(grad)


def transpose(x: Tensor) -> Tensor:
    return _Transpose.apply(x)
