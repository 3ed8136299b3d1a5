"""Sums of broadcast products that the compiler turns into a TF32 `tl.dot`, as Triton 3.6 does."""

from collections.abc import Collection
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import TensorHandle

from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.rewrite import current_lines

_LEAST_TERMS = 8  # that a tensor core adds up. Fewer are repeated to fill it, so the sum is too large.


class ProductSums:
    """`lines` are those where the compiler made one."""

    def __init__(self, builder: Builder, lines: Collection[int]) -> None:
        self._builder, self._lines = builder, frozenset(lines)

    def note_product(self, product: tl.tensor, lhs: tl.tensor, rhs: Any) -> None:
        """Keeps the matrices of a float32 `a[:, :, None] * b[None, :, :]` with its result."""
        if not (isinstance(rhs, tl.tensor) and lhs.dtype == rhs.dtype == tl.float32):
            return
        a, b = lhs.handle.data, rhs.handle.data
        if a.ndim == b.ndim == 3 and _repeats(a, axis=2) and _repeats(b, axis=0):
            product.matrices = a[:, :, 0], b[0]

    def as_compiled(self, total: tl.tensor, terms: Any) -> tl.tensor:
        """Returns the `total` of `terms`, or the product that stands for it, whichever axis was summed."""
        if not hasattr(terms, "matrices") or self._lines.isdisjoint(current_lines()):
            return total
        left, right = terms.matrices
        times = max(_LEAST_TERMS // len(right), 1)
        a, b = (TensorHandle(each, tl.float32) for each in (np.tile(left, times), np.tile(right, (times, 1))))
        zeros = TensorHandle(np.zeros((len(a.data), b.data.shape[1]), a.data.dtype), tl.float32)
        if zeros.data.size != total.handle.data.size:
            return total
        product = self._builder.create_dot(a, b, zeros, ir.INPUT_PRECISION.TF32)
        return tl.tensor(TensorHandle(product.data.reshape(total.handle.data.shape), tl.float32), total.type)


def _repeats(values: np.ndarray, axis: int) -> bool:
    return np.array_equal(values, np.broadcast_to(values.take([0], axis), values.shape), equal_nan=True)
