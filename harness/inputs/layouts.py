"""Lays values out in memory. The gaps that a layout leaves hold NaN, so reading them shows."""

import math
import mmap
from collections.abc import Sequence

import torch

from harness.case.schema import Layout, Strides
from harness.codes import is_inexact
from harness.dtypes import PAST_INT32, number_format
from harness.errors import UsageError

ROW_PADDING = 8  # elements; keeps rows aligned, so that only `offset` tests alignment


def lay_out(values: torch.Tensor, layout: Layout) -> torch.Tensor:
    """Returns the values in this layout. `broadcast` repeats the first slice; the rest keep every value."""
    if layout == "contiguous" or values.numel() == 0:
        return values
    if isinstance(layout, Strides):
        return _at_strides(values, layout)
    if layout == "offset":
        return _place(values, dense_strides(values.shape), offset=1)
    if values.ndim == 0:
        return values
    if layout == "broadcast":
        axis = next((axis for axis, size in enumerate(values.shape) if size > 1), 0)
        return values.narrow(axis, 0, 1).clone(memory_format=torch.contiguous_format).expand(values.shape)
    if layout == "strided":
        return _place(values, [2 * stride for stride in dense_strides(values.shape)])
    if layout == "padded":
        return _place(values, dense_strides([*values.shape[:-1], values.shape[-1] + ROW_PADDING]))
    axes = list(range(values.ndim))
    named: dict[Layout, list[int]] = {
        "transposed": [*axes[:-2], *reversed(axes[-2:])],
        "channels_last": [*axes[:1], *axes[2:], *axes[1:2]],
    }
    order = list(layout) if isinstance(layout, tuple) else named[layout]
    if sorted(order) != axes:
        raise UsageError(f"the layout order {order} does not fit a tensor of {values.ndim} axes")
    strides = dict(zip(order, dense_strides([values.shape[axis] for axis in order]), strict=True))
    return _place(values, [strides[axis] for axis in axes])


def _at_strides(values: torch.Tensor, layout: Strides) -> torch.Tensor:
    if len(layout.strides) != values.ndim:
        raise UsageError(f"the strides {list(layout.strides)} do not fit a tensor of {values.ndim} axes")
    distinct = values[tuple(slice(None if stride else 1) for stride in layout.strides)]
    strides, reach = list(layout.strides), 1
    for axis in sorted(range(values.ndim), key=lambda axis: (strides[axis], -axis)):
        if distinct.shape[axis] > 1:
            strides[axis] = max(strides[axis], reach)
            reach += (distinct.shape[axis] - 1) * strides[axis]
    return _place(distinct, strides, layout.offset).expand(values.shape)


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Elements from a tensor's first to its last, gaps included."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def far_axis(shape: Sequence[int]) -> int | None:
    """An outer axis whose offsets can pass 2^31 while its stride still fits 32 bits."""
    return next((axis for axis, size in enumerate(shape[:-1]) if size > 2), None)


def spread_past_int32(values: torch.Tensor) -> torch.Tensor:
    """The same values, with the later half of the slices more than 2^31 elements from the first."""
    axis = far_axis(values.shape)
    assert axis is not None
    one_slice = [*values.shape[:axis], 1, *values.shape[axis + 1 :]]
    strides = dense_strides(one_slice)
    apart = max(min(2 * PAST_INT32 // (values.shape[axis] - 1), PAST_INT32 - 128), math.prod(one_slice))
    strides[axis] = -(-apart // 128) * 128
    size = span(values.shape, strides)
    if values.is_cuda:
        memory = values.new_empty(size)
    else:
        # Only the pages that are touched take memory.
        flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
        memory = torch.frombuffer(mmap.mmap(-1, size * values.itemsize, flags), dtype=values.dtype)
    return memory.as_strided(values.shape, strides).copy_(values).detach()


def _place(values: torch.Tensor, strides: Sequence[int], offset: int = 0) -> torch.Tensor:
    dtype, gap = values.dtype, math.nan if is_inexact(values) else 0
    if number_format(dtype).is_coded:
        values, gap = values.view(torch.uint8), 0xFF  # NaN in e8m0; fp4 has none
    memory = values.new_full((offset + span(values.shape, strides),), gap)
    placed = memory.as_strided(values.shape, strides, offset).copy_(values)
    return placed if placed.dtype == dtype else placed.view(dtype)
