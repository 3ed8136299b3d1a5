"""Matrix-vector products for decoding: x of (batch, inputs) gives (batch, outputs). Forward only.

The matrix is (batch, outputs, inputs), or (outputs, inputs) where one serves the whole batch.
"""

import torch
from torch import Tensor

from .launch import expect, kernel, over_columns, three_axes
from .quantize import quantize_rows


def gemv(matrix: Tensor, x: Tensor, transposed: bool = False, light: bool = False) -> Tensor:
    """`transposed` swaps the matrix's last two axes. `light` accumulates in float16."""
    columns, out = _columns_and_output(matrix.mT if transposed else matrix, x)
    if light:
        expect("x", x, dtypes=[torch.float16])
    function = kernel("gemv.cu", "gemv_light") if light else kernel("gemv.cu", "gemv", x.dtype)
    over_columns(function, columns, [columns, x, out])
    return out[:, 0]


def gemv_int8(matrix: Tensor, x: Tensor) -> Tensor:
    """Quantises each row of both float16 operands, and multiplies the codes."""
    columns, out = _columns_and_output(matrix, x)
    matrix_codes, matrix_scales = quantize_rows(three_axes(matrix))
    x_codes, x_scales = quantize_rows(x[None])
    code_columns = matrix_codes.mT.expand(columns.shape)
    args = [code_columns, matrix_scales.expand(len(x), -1), x_codes[0], x_scales[0], out]
    over_columns(kernel("gemv.cu", "gemv_int8"), code_columns, args)
    return out[:, 0]


def _columns_and_output(matrix: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    expect("x", x, (None, None))
    batch, inputs = x.shape
    expect("matrix", matrix, (None, inputs) if matrix.dim() == 2 else (batch, None, inputs), [x.dtype])
    outputs = matrix.shape[-2]
    return matrix.mT.expand(batch, inputs, outputs), x.new_empty((batch, 1, outputs))
