"""The tiled matrix product under bmm, swiglu_mlp and the int8 kernels. It has no autograd of its own."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .tiles import load_tile, locate, span, store_tile, tile_grid

TILE = 64
LONGEST_INT8_SUM = (2**31 - 1) // 127**2


@triton.jit
def _product_kernel(
    a: tl.tensor,
    a_strides: tl.tuple,
    b: tl.tensor,
    b_strides: tl.tuple,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    addend: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    matrix, rows, cols = locate(m, n, TILE, TILE)
    a += matrix * a_strides[0]
    b += matrix * b_strides[0]
    total = tl.zeros((TILE, TILE), tl.float32 if a_scale is None else tl.int32)
    for start in range(0, k, TILE):
        inner = span(start, TILE)
        left = load_tile(a, a_strides, rows, inner, m, k)
        right = load_tile(b, b_strides, inner, cols, k, n)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)

    result = total.to(tl.float32)
    if a_scale is not None:
        result *= tl.load(a_scale + matrix * m + rows, rows < m, other=0)[:, None]
        result *= tl.load(b_scale + matrix * n + cols, cols < n, other=0)[None, :]
    if addend is not None:
        result += load_tile(addend + matrix * m * n, (n, 1), rows, cols, m, n)
    store_tile(out + matrix * m * n, (n, 1), rows, cols, m, n, result)


def product(
    a: Tensor,
    b: Tensor,
    dtype: torch.dtype,
    scales: tuple[Tensor, Tensor] | None = None,
    addend: Tensor | None = None,
) -> Tensor:
    """a @ b + addend as `dtype`, of matrices or batches of them; a batch of one is broadcast.

    int8 operands come with `scales`, one for each row of a and one for each column of b.
    """
    shape = product_shape(a, b)
    (m, k), n = a.shape[-2:], b.shape[-1]
    batch = shape[0] if len(shape) == 3 else 1
    a, b = a.expand(batch, m, k), b.expand(batch, k, n)
    a_scale = b_scale = None
    if scales is not None:
        if k > LONGEST_INT8_SUM:
            raise ValueError(f"a sum of {k} int8 products could overflow; the limit is {LONGEST_INT8_SUM}")
        a_scale, b_scale = (scale.expand(batch, scale.shape[-1]).contiguous() for scale in scales)
    if addend is not None:
        addend = addend.expand(shape).contiguous()
    out = a.new_empty(shape, dtype=dtype)
    _product_kernel[tile_grid(m, n, (TILE, TILE), batch)](
        a, a.stride(), b, b.stride(), a_scale, b_scale, addend, out, m, n, k, TILE
    )
    return out


def product_shape(a: Tensor, b: Tensor) -> tuple[int, ...]:
    batches = {x.shape[0] for x in (a, b) if x.ndim == 3} - {1}
    if not {a.ndim, b.ndim} <= {2, 3} or a.shape[-1] != b.shape[-2] or len(batches) > 1:
        raise ValueError(f"cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
    return (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])


def gradient_factors(left: Tensor, right: Tensor, operand: Tensor) -> tuple[Tensor, Tensor]:
    """Factors whose product is the gradient of `operand`, given that left @ right is that of its broadcast.

    A shared operand's gradient is a sum over the batch, so the batch joins the contracted axis.
    """
    if operand.shape[:-2] == torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]):
        return left, right
    return left.transpose(0, 1).flatten(1), right.flatten(0, 1)
