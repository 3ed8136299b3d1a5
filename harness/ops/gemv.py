"""Matrix-vector products, and the quantiser of their int8 form."""

import torch
from torch import Tensor

from harness.reference.rounding import round_to


def gemv(matrix: Tensor, x: Tensor, transposed: bool = False) -> Tensor:
    """A matrix with no batch axis serves the whole batch."""
    weights = (matrix if transposed else matrix.mT).float()
    return (x.float()[:, None] @ weights)[:, 0].to(x.dtype)


def gemv_int8(matrix: Tensor, x: Tensor) -> Tensor:
    (matrix_codes, matrix_scales), (x_codes, x_scales) = quantize_rows(matrix), quantize_rows(x)
    sums = x_codes.float() @ matrix_codes.float().mT
    return (sums * matrix_scales * x_scales[:, None]).to(x.dtype)


def quantize_rows(x: Tensor, by_column: bool = False) -> tuple[Tensor, Tensor]:
    axis = -2 if by_column else -1
    scales = round_to(x.float().abs().amax(axis, keepdim=True) / 127, torch.float16)
    codes = (x.float() / scales.masked_fill(scales == 0, 1)).round().clamp(-127, 127)
    return codes.to(torch.int8), scales.squeeze(axis).to(x.dtype)
