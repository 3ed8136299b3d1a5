"""`tl.dot` with the operand precision of an H100's tensor cores. The order of the sum is NumPy's."""

import numpy as np
import triton.language as tl

from harness.backends.triton.interpreter.formats import decode, encode

_TF32_BITS = np.uint32(0xFFFFE000)
_TF32_HALF_ULP = np.uint32(0x1000)
_BFLOAT16_PARTS = {"BF16x3": 2, "BF16x6": 3}


def product(a: np.ndarray, b: np.ndarray, dtype: tl.dtype, precision: str) -> np.ndarray:
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)  # the order of the sum follows the strides
    if dtype.is_int():  # exact, and much faster than NumPy's integer product
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    if dtype.is_fp64() or (dtype.is_fp32() and precision == "IEEE"):
        return a @ b
    if not dtype.is_fp32():
        return a.astype(np.float32, copy=False) @ b.astype(np.float32, copy=False)
    if precision == "TF32":
        return truncate_to_tf32(a) @ truncate_to_tf32(b)
    if precision == "TF32x3":
        return _product_of_parts(_tf32_parts(a), _tf32_parts(b))
    count = _BFLOAT16_PARTS[precision]
    return _product_of_parts(_bfloat16_parts(a, count), _bfloat16_parts(b, count))


def truncate_to_tf32(values: np.ndarray) -> np.ndarray:
    """Triton hands float32 registers to the tensor cores, which ignore the low 13 bits."""
    return (values.view(np.uint32) & _TF32_BITS).view(np.float32)


def _tf32_parts(values: np.ndarray) -> list[np.ndarray]:
    nearest = truncate_to_tf32((values.view(np.uint32) + _TF32_HALF_ULP).view(np.float32))
    nearest = np.where(np.isnan(values), values, nearest)
    return [nearest, truncate_to_tf32(values - nearest)]


def _bfloat16_parts(values: np.ndarray, count: int) -> list[np.ndarray]:
    nearest = decode(encode(values, tl.bfloat16), tl.bfloat16)
    return [nearest, *(_bfloat16_parts(values - nearest, count - 1) if count > 1 else [])]


def _product_of_parts(a: list[np.ndarray], b: list[np.ndarray]) -> np.ndarray:
    """The products of the smallest parts are left out."""
    corrections = sum(a[i] @ b[j] for i in range(len(a)) for j in range(len(a) - i) if i + j)
    # The low part of an infinity is NaN, which must not spread.
    return a[0] @ b[0] + np.where(np.isnan(corrections), np.float32(0), corrections)
