"""A plain Triton kernel with a program for each row, which Triton's own interpreter can run too."""

import torch
import triton
import triton.language as tl


@triton.jit
def _softmax_kernel(x: tl.tensor, out: tl.tensor, width: tl.tensor, COLS: tl.constexpr) -> None:
    cols = tl.arange(0, COLS)
    offsets, inside = tl.program_id(0) * width + cols, cols < width
    row = tl.load(x + offsets, inside, other=-float("inf"))
    terms = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, terms / tl.sum(terms, 0), inside)


def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    _softmax_kernel[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out
