import torch
from torch import Tensor

from .launch import expect, kernel, over_columns


def quantize_rows(x: Tensor, by_column: bool = False) -> tuple[Tensor, Tensor]:
    """int8 codes for x of (batch, rows, columns), and a scale of absmax / 127 for each row or column."""
    expect("x", x, (None, None, None), [torch.float16])
    codes = x.new_empty(x.shape, dtype=torch.int8)
    columns, code_columns = (x, codes) if by_column else (x.mT, codes.mT)
    if columns.shape[1] == 0:
        raise ValueError(f"x of shape {tuple(x.shape)} has nothing to take the largest value of")
    scales = x.new_empty((x.shape[0], 1, columns.shape[2]))
    over_columns(kernel("quantize.cu", "quantize_columns"), columns, [columns, code_columns, scales])
    return codes, scales[:, 0]
