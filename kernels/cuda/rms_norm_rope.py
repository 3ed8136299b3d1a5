"""RMSNorm over the last axis fused with an interleaved rotary embedding. Forward only."""

import torch
from torch import Tensor

from .launch import THREADS, expect, kernel

MAX_WIDTH = 32768  # a row is staged in shared memory


def rms_norm_rope(
    x: Tensor,
    weight: Tensor | None,
    cos: Tensor,
    sin: Tensor,
    eps: float = 1e-6,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    expect("x", x, dtypes=[torch.bfloat16])
    width = x.shape[-1]
    if width % 2 or width > MAX_WIDTH:
        raise ValueError(f"x has width {width}; expected an even one of at most {MAX_WIDTH}")
    expect("cos", cos, x.shape, [x.dtype])
    expect("sin", sin, x.shape, [x.dtype])
    if weight is not None:
        expect("weight", weight, (width,), [x.dtype])
    out = x.new_empty(x.shape, dtype=out_dtype)
    expect("the output", out, dtypes=[torch.bfloat16, torch.float8_e4m3fn])

    rows = x.shape[:-1].numel()
    x_rows, cos_rows, sin_rows, out_rows = (each.reshape(rows, width, 1) for each in (x, cos, sin, out))
    kernel("rms_norm_rope.cu", "rms_norm_rope", x.dtype, out_dtype).launch(
        rows, (1, THREADS), [x_rows, weight, cos_rows, sin_rows, eps, out_rows], width * x.element_size()
    )
    return out
