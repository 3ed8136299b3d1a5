"""Triton's NumPy builder, mended where it computes otherwise than an H100."""

from collections.abc import Callable, Mapping
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import TensorHandle

from harness.backends.triton.interpreter import arithmetic, dot, libdevice
from harness.backends.triton.interpreter.addresses import AddressSpace, untagged
from harness.backends.triton.interpreter.formats import (
    TRITON_FLOATS,
    decode,
    float_to_integer,
    round_toward_zero,
)
from harness.backends.triton.interpreter.memory import MemoryBuilder
from harness.backends.triton.interpreter.rewrite import current_place
from harness.errors import KernelFault, Unsupported


class NeedsTrueScalars(Exception):
    """A function of scalars, run on whole arrays, branched on a value or made a block of it."""


def _values(handle: TensorHandle) -> np.ndarray:
    return decode(handle.data, handle.dtype.scalar)


def _unsupported(what: str) -> NoReturn:
    raise Unsupported(f"Triton's interpreter cannot run {what}, at {current_place()}")


class Builder(MemoryBuilder):
    leading_axes = 0  # of a block's data, before the block's own

    def __init__(
        self, addresses: AddressSpace, options: Any, codegen_fns: Any, refused: Mapping[str, str]
    ) -> None:
        super().__init__(addresses)
        self.options = options
        self.codegen_fns = codegen_fns
        self._refused = {str(TRITON_FLOATS.get(name, name)): reason for name, reason in refused.items()}

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("create_"):
            _unsupported(f"the operation `{name.removeprefix('create_')}`")
        raise AttributeError(name)

    def admit(self, dtype: tl.dtype) -> tl.dtype:
        if dtype.name in self._refused:
            raise Unsupported(self._refused[dtype.name])
        return dtype

    def agreed(self, scalars: np.ndarray) -> Any:
        """Returns the number that decides a branch or a loop."""
        if scalars.size > 1:
            raise NeedsTrueScalars
        return scalars.item()

    def rounded(self, values: np.ndarray, dtype: tl.dtype) -> TensorHandle:
        return TensorHandle(self.encode(values, dtype.scalar), dtype.scalar)

    def scalar(self, value: Any, dtype: tl.dtype) -> TensorHandle:
        return self.rounded(np.array([value]), dtype)

    # Casts

    def get_bf16(self, value: float) -> TensorHandle:
        # Triton builds the constant from text with six decimals, so that 1e-7 is 0.
        return self.rounded(np.array([float(f"{np.float32(value):.6f}")]), tl.bfloat16)

    def get_fp16(self, value: float) -> TensorHandle:
        return self.rounded(np.array([value], np.float32), tl.float16)

    def get_all_ones_value(self, dtype: tl.dtype) -> TensorHandle:
        return self.scalar(-1, dtype)

    def get_fp8e4nv(self, value: float) -> TensorHandle:
        return self.rounded(np.array([value], np.float32), tl.float8e4nv)

    def get_fp8e5(self, value: float) -> TensorHandle:
        return self.rounded(np.array([value], np.float32), tl.float8e5)

    def cast_impl(self, source: TensorHandle, target: tl.dtype) -> TensorHandle:
        if source.dtype.scalar.is_floating() and target.scalar.is_int():
            return TensorHandle(float_to_integer(_values(source), target.scalar), target.scalar)
        return self.rounded(_values(source), target)

    def create_fp_to_fp(self, source: TensorHandle, target: tl.dtype, rounding: Any) -> TensorHandle:
        if rounding == ir.ROUNDING_MODE.RTZ:
            return self.rounded(round_toward_zero(_values(source), target.scalar), target)
        return self.cast_impl(source, target)

    def create_ptr_to_int(self, pointer: TensorHandle, target: tl.dtype) -> TensorHandle:
        return self.rounded(untagged(pointer.data), target)

    def create_int_to_ptr(self, address: TensorHandle, target: tl.dtype) -> TensorHandle:
        return TensorHandle(self._addresses.tagged(address.data.astype(np.uint64)), target.scalar)

    # Arithmetic

    def unary_op(self, operand: TensorHandle, op: Callable[..., np.ndarray]) -> TensorHandle:
        return self.rounded(op(_values(operand)), operand.dtype)

    def binary_op(self, lhs: TensorHandle, rhs: TensorHandle, op: Callable[..., np.ndarray]) -> TensorHandle:
        if lhs.data.dtype == bool:  # one-bit integers wrap, where NumPy's saturate
            return self.rounded(op(lhs.data.astype(np.int8), rhs.data.astype(np.int8)) & 1, tl.int1)
        result = op(_values(lhs), _values(rhs))
        return TensorHandle(result, tl.int1) if result.dtype == bool else self.rounded(result, lhs.dtype)

    def create_minnumf(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.smaller)

    def create_maxnumf(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.larger)

    def create_minimumf(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.smaller_or_nan)

    def create_maximumf(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.larger_or_nan)

    def create_clampf(
        self, x: TensorHandle, low: TensorHandle, high: TensorHandle, nans: Any
    ) -> TensorHandle:
        if nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(x, low), high)
        return self.create_minimumf(self.create_maximumf(x, low), high)

    def create_fma(self, x: TensorHandle, y: TensorHandle, z: TensorHandle) -> TensorHandle:
        if z.dtype.scalar.is_fp64():
            return self.rounded(arithmetic.fused_multiply_add(x.data, y.data, z.data), z.dtype)
        wide = np.longdouble if z.data.dtype == np.float64 else np.float64
        return self.rounded(_values(x).astype(wide) * _values(y) + _values(z), z.dtype)

    def create_frem(self, x: TensorHandle, y: TensorHandle) -> TensorHandle:
        """Not the exact `fmod`: a GPU subtracts the rounded quotient's multiple."""
        times = self.unary_op(self.create_fdiv(x, y), lambda quotient: -np.trunc(quotient))
        return self.rounded(np.where(np.isinf(y.data), x.data, self.create_fma(times, y, x).data), x.dtype)

    def create_idiv(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.quotient)

    def create_srem(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        return self.binary_op(lhs, rhs, arithmetic.remainder)

    create_urem = create_srem

    def create_select(self, condition: TensorHandle, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        # The IR's integers have no sign, and NumPy would make a float of an int64 and a uint64.
        otherwise = rhs.data.astype(lhs.data.dtype, copy=False)
        return TensorHandle(np.where(condition.data, lhs.data, otherwise), lhs.dtype.scalar)

    def create_umulhi(self, lhs: TensorHandle, rhs: TensorHandle) -> TensorHandle:
        bits = 8 * lhs.data.itemsize
        x, y = (h.data.view(f"uint{bits}").astype(np.uint64 if bits < 64 else object) for h in (lhs, rhs))
        return self.rounded(((x * y) >> bits).astype(np.uint64), lhs.dtype)

    def _through_libdevice(self, name: str, operand: TensorHandle) -> TensorHandle:
        return self.create_extern_elementwise("", "", f"__nv_{name}", [operand], operand.dtype, True)

    create_ceil = partialmethod(_through_libdevice, "ceil")
    create_erf = partialmethod(_through_libdevice, "erf")
    create_exp2 = partialmethod(_through_libdevice, "exp2")
    create_floor = partialmethod(_through_libdevice, "floor")
    create_log = partialmethod(_through_libdevice, "log")  # NumPy's own float32 is 2 ulps off on some CPUs
    create_log2 = partialmethod(_through_libdevice, "log2")
    create_rsqrt = partialmethod(_through_libdevice, "rsqrt")
    create_sin = partialmethod(_through_libdevice, "sin")
    create_sqrt = partialmethod(_through_libdevice, "sqrt")

    def create_dot(
        self, a: TensorHandle, b: TensorHandle, total: TensorHandle, precision: Any, *_: Any
    ) -> Any:
        product = dot.product(_values(a), _values(b), a.dtype.scalar, precision.name)
        return self.rounded(product + total.data, total.dtype)

    def create_histogram(self, values: TensorHandle, bins: int, mask: TensorHandle | None) -> TensorHandle:
        counted = (values.data >= 0) & (values.data < bins) & (True if mask is None else mask.data)
        return self.rounded(np.bincount(values.data[counted].astype(np.int64), minlength=bins), tl.int32)

    def create_gather(self, source: TensorHandle, indices: TensorHandle, axis: int) -> TensorHandle:
        """A lane whose index is outside the block is undefined, which is harmless unless it is used."""
        inside = (indices.data >= 0) & (indices.data < source.data.shape[axis])
        taken = np.take_along_axis(source.data, np.where(inside, indices.data, 0), axis)
        if not inside.all() and taken.dtype != bool:
            taken = np.where(inside, taken, self._poison(taken.shape, source.dtype.scalar))
        return TensorHandle(taken, source.dtype.scalar)

    def create_splat(self, block: tl.block_type, scalar: TensorHandle) -> TensorHandle:
        if scalar.data.size > 1:
            raise NeedsTrueScalars
        dtype = scalar.dtype.scalar
        return TensorHandle(np.full(block.shape, scalar.data, self.numpy_type(dtype)), dtype)

    def create_unsplat(self, block: TensorHandle) -> TensorHandle:
        return TensorHandle(block.data.reshape(1), block.dtype.scalar)

    # The rest

    def create_extern_elementwise(
        self, library: str, path: str, symbol: str, args: list[TensorHandle], result: tl.dtype, pure: bool
    ) -> TensorHandle:
        operands = list(np.broadcast_arrays(*(arg.data for arg in args)))
        values = libdevice.evaluate(symbol, operands, result.scalar, self.options.enable_reflect_ftz)
        if values is None:
            _unsupported(f"the external function `{symbol}`")
        return TensorHandle(values, result.scalar)

    def create_inline_asm(self, *_: Any) -> NoReturn:
        _unsupported("inline PTX")

    def create_assert(self, condition: TensorHandle, message: str) -> None:
        if not condition.data.all():
            raise KernelFault(f"device assertion failed ({message}) at {current_place()}")
