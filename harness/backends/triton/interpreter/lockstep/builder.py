"""The builder of a pass. A value's first axis has an entry for each program, or one for them all."""

import re
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.lockstep.memory import LockstepMemory, with_rank
from harness.backends.triton.interpreter.lockstep.signals import Diverged, OneAtATime
from harness.backends.triton.interpreter.unrounded import UnroundedBuilder

_NOT_IN_LOCKSTEP = re.compile(
    "create_.*(atomic|descriptor|tensor_pointer|block_ptr|advance|int_to_ptr|dot_scaled|histogram|print)"
)


class LockstepBuilder(LockstepMemory):
    leading_axes = 1

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.widest = 1  # the most lanes that a program has had in a block

    def agreed(self, scalars: np.ndarray) -> Any:
        if scalars.size == 1 or (scalars == scalars.flat[0]).all():
            return scalars.item(0)
        raise Diverged(scalars) if scalars.ndim == 1 else OneAtATime

    def create_get_program_id(self, axis: int) -> TensorHandle:
        indices = np.unravel_index(self.programs, self.grid_dim, order="F")
        return TensorHandle(indices[axis].astype(np.int32), tl.int32)

    def create_make_range(self, block: Any, start: int, stop: int) -> TensorHandle:
        return TensorHandle(np.arange(start, stop, dtype=np.int32)[None], tl.int32)

    def create_splat(self, block: tl.block_type, scalar: TensorHandle) -> TensorHandle:
        if scalar.data.ndim > 1:  # a function of scalars has been given whole arrays
            raise OneAtATime
        dtype = scalar.dtype.scalar
        column = with_rank(scalar.data.astype(self.numpy_type(dtype), copy=False), len(block.shape) + 1)
        return self.create_broadcast(TensorHandle(column, dtype), block.shape)

    def create_unsplat(self, block: TensorHandle) -> TensorHandle:
        return _like(block, block.data.reshape(len(block.data)))

    def create_broadcast(self, block: TensorHandle, shape: Any) -> TensorHandle:
        data = np.broadcast_to(block.data, (len(block.data), *shape))
        self.widest = max(self.widest, data.size // len(data))
        return _like(block, data)

    def create_expand_dims(self, block: TensorHandle, axis: int) -> TensorHandle:
        return _like(block, np.expand_dims(block.data, axis + 1))

    def create_reshape(self, block: TensorHandle, shape: Any, allow_reorder: bool) -> TensorHandle:
        return _like(block, block.data.reshape(len(block.data), *shape))

    def create_trans(self, block: TensorHandle, order: Any) -> TensorHandle:
        return _like(block, block.data.transpose(0, *(axis + 1 for axis in order)))

    def create_cat(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        count = max(len(lhs.data), len(rhs.data))
        return _like(lhs, np.concatenate([_for_each(lhs.data, count), _for_each(rhs.data, count)], 1))

    def create_join(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return _like(lhs, np.stack(np.broadcast_arrays(lhs.data, rhs.data), -1))

    def create_gather(self, source: TensorHandle, indices: TensorHandle, axis: int) -> TensorHandle:
        return super().create_gather(source, indices, axis % (source.data.ndim - 1) + 1)

    def create_select(self, condition: TensorHandle, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return super().create_select(_like(condition, with_rank(condition.data, lhs.data.ndim)), lhs, rhs)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise OneAtATime


for _name in filter(_NOT_IN_LOCKSTEP.match, dir(Builder)):
    setattr(LockstepBuilder, _name, _refuse)


class UnroundedLockstepBuilder(LockstepBuilder, UnroundedBuilder):
    pass


def _like(handle: TensorHandle, data: np.ndarray) -> TensorHandle:
    return TensorHandle(data, handle.dtype.scalar)


def _for_each(values: np.ndarray, count: int) -> np.ndarray:
    return np.broadcast_to(values, (count, *values.shape[1:]))
