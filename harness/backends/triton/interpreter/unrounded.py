"""The builder of an unrounded run: a float keeps its type, and its values are float64."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from harness.backends.rounding import TF32_EPS
from harness.backends.shadows import ShadowMemory, Staged, has_shadow
from harness.backends.triton.interpreter import dot, libdevice
from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.formats import FORMATS, decode, encode, numpy_type
from harness.backends.triton.interpreter.rewrite import current_line

_WIDENED = ("fp32", "fp16", "bf16")
_FLOAT64 = np.dtype(np.float64)
_COMPARISONS = (np.greater, np.greater_equal, np.less, np.less_equal, np.equal, np.not_equal)


class UnroundedBuilder(Builder):
    """Pointers keep their real addresses, and each access is turned to the staged twin of its tensor."""

    def __init__(self, memory: ShadowMemory, staged: Staged, tensors: list[torch.Tensor], *rest: Any) -> None:
        super().__init__(*rest)
        self._memory, self._rounding, self._staged, self._tensors = memory, memory.rounding, staged, tensors
        self._rounds_lines = self._rounding.everywhere or bool(self._rounding.lines)
        self._positions = {id(tensor): index for index, tensor in enumerate(tensors)}
        # Rounding to fewer bits, unlike a random move, leaves a maximum equal to what it was taken from.
        self._splitter = self._rounding.steps * 2.0 ** (52 + self._rounding.key % 2) + 1

    def numpy_type(self, dtype: tl.dtype) -> np.dtype:
        return _FLOAT64 if dtype.name in _WIDENED else numpy_type(dtype)

    def encode(self, values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
        if dtype.name not in _WIDENED and dtype.name != "fp64":
            return encode(values, dtype)
        self._note(dtype)
        values = values.astype(np.float64, copy=False)
        if self._rounding.steps:
            scaled = values * self._splitter
            return np.where(np.isfinite(scaled), scaled - (scaled - values), values)
        return _nominal(values, dtype) if self._is_rounding() else values

    def scalar(self, value: Any, dtype: tl.dtype) -> TensorHandle:
        return super().scalar(self._rounding.literal(float(value)) if dtype.is_floating() else value, dtype)

    def get_fp32(self, value: float) -> TensorHandle:
        return self.scalar(value, tl.float32)

    def get_fp16(self, value: float) -> TensorHandle:
        return self.scalar(value, tl.float16)

    def get_bf16(self, value: float) -> TensorHandle:
        return self.scalar(value, tl.bfloat16)

    def get_null_value(self, dtype: tl.dtype) -> TensorHandle:
        return TensorHandle(np.zeros(1, self.numpy_type(dtype.scalar)), dtype)

    def binary_op(self, lhs: TensorHandle, rhs: TensorHandle, op: Callable[..., np.ndarray]) -> TensorHandle:
        is_narrow = lhs.dtype.scalar.name in ("fp16", "bf16")
        if (
            self._rounding.thresholds
            and is_narrow
            and op in _COMPARISONS
            and any(map(_is_uniform, (lhs, rhs)))
        ):
            lhs, rhs = (
                TensorHandle(_nominal(each.data, each.dtype.scalar), each.dtype) for each in (lhs, rhs)
            )
        return super().binary_op(lhs, rhs, op)

    def create_fabs(self, operand: TensorHandle) -> TensorHandle:
        return self.unary_op(operand, np.abs)

    def create_fp_to_fp(self, source: TensorHandle, target: tl.dtype, rounding: Any) -> TensorHandle:
        self._note(target.scalar)
        if target.scalar.name in _WIDENED and not self._is_rounding():
            return self.cast_impl(source, target)
        return super().create_fp_to_fp(source, target, rounding)

    def create_bitcast(self, source: TensorHandle, target: tl.dtype) -> TensorHandle:
        if source.dtype.scalar == target.scalar:
            return source
        bits = self._own_bits(source).view(numpy_type(target.scalar))
        if target.scalar.name in _WIDENED:
            bits = decode(bits, target.scalar).astype(np.float64)
        return TensorHandle(bits, target.scalar)

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, args: list[TensorHandle], result: tl.dtype, pure: bool
    ) -> TensorHandle:
        if libdevice.is_bitwise(symbol):
            args = [TensorHandle(self._own_bits(arg), arg.dtype) for arg in args]
        elif result.scalar.name in _WIDENED:
            wide = super().create_extern_elementwise(library, path, symbol, args, tl.float64, pure)
            return self.rounded(wide.data, result)
        return self.rounded(
            super().create_extern_elementwise(library, path, symbol, args, result, pure).data, result
        )

    def create_dot(
        self, a: TensorHandle, b: TensorHandle, total: TensorHandle, precision: Any, *_: Any
    ) -> Any:
        dtype = a.dtype.scalar
        if dtype.is_int():
            return super().create_dot(a, b, total, precision)
        self._staged.has_product = True
        operands = [decode(operand.data, operand.dtype.scalar) for operand in (a, b)]
        is_tf32 = dtype.is_fp32() and precision.name == "TF32"
        if is_tf32:
            self._memory.computed_in.add("tf32")
        if self._is_rounding():
            narrow = (
                [decode(encode(operand, dtype), dtype) for operand in operands]
                if dtype.name in _WIDENED
                else operands
            )
            return self.rounded(
                dot.product(narrow[0], narrow[1], dtype, precision.name) + total.data, total.dtype
            )
        if (
            dtype.name in _WIDENED
            and (TF32_EPS if is_tf32 else FORMATS[dtype.name].eps) <= self._rounding.operands
        ):
            operands = [_nominal(operand, dtype) for operand in operands]
            operands = (
                [dot.truncate_to_tf32(each.astype(np.float32)) for each in operands] if is_tf32 else operands
            )
        left, right = (np.ascontiguousarray(operand, np.float64) for operand in operands)
        product = left @ right
        if self._rounding.sums:
            product += self._rounding.error_of_partial_sums(product, np.square(left) @ np.square(right))
        return self.rounded(product + total.data, total.dtype)

    def create_dot_scaled(self, *_: Any) -> Any:
        raise self._memory.refuse("it uses a block-scaled product", current_line())

    def _checked(
        self, kind: Any, pointers: TensorHandle, active: np.ndarray, undefined: bool = False
    ) -> np.ndarray:
        addresses, dtype = super()._checked(kind, pointers, active), pointers.get_element_ty()
        twins = np.empty_like(addresses)
        for tensor, lanes in self._addresses.owners(pointers.data[active]):
            twins[lanes] = self._backing(kind, tensor, dtype, addresses[lanes], active.shape)
        return twins

    def _backing(
        self, kind: str, tensor: Any, dtype: tl.dtype, addresses: np.ndarray, block: tuple[int, ...]
    ) -> np.ndarray:
        if tensor is None or id(tensor) not in self._positions:
            raise self._memory.refuse("it makes a pointer from an integer", current_line())
        is_wide = dtype.name in _WIDENED
        if is_wide != has_shadow(tensor) or (
            is_wide and tensor.dtype != getattr(torch, FORMATS[dtype.name].name)
        ):
            raise self._memory.refuse("it reaches a tensor through a pointer of another type", current_line())
        position = self._positions[id(tensor)]
        for used in (self._staged.read,) * (kind != "store") + (self._staged.written,) * (kind != "load"):
            used.add(position)
        if kind == "load" and math.prod(block) > max(block, default=1):
            self._staged.read_as_tiles.add(position)
        offsets = addresses - np.uint64(tensor.untyped_storage().data_ptr())
        start = self._staged.twins[position].untyped_storage().data_ptr()
        return offsets * np.uint64(8 // tensor.itemsize if is_wide else 1) + np.uint64(start)

    def _own_bits(self, handle: TensorHandle) -> np.ndarray:
        """Returns a value as the real kernel holds it. A float has bits only if it needs no rounding."""
        dtype = handle.dtype.scalar
        if dtype.name not in _WIDENED:
            return handle.data
        bits = encode(handle.data, dtype)
        if not np.array_equal(decode(bits, dtype), handle.data, equal_nan=True):
            raise self._memory.refuse("it reads the bits of a float", current_line())
        return bits

    def _note(self, dtype: tl.dtype) -> None:
        if dtype.name in _WIDENED:
            self._memory.computed_in.add(FORMATS[dtype.name].name)

    def _is_rounding(self) -> bool:
        return self._rounds_lines and self._memory.rounds_at(current_line())


def _nominal(values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    return decode(encode(values, dtype), dtype).astype(np.float64)


def _is_uniform(handle: TensorHandle) -> bool:
    return bool((handle.data == handle.data.flat[0]).all())
