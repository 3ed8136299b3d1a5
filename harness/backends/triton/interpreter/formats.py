"""Conversions between number formats, rounding as an H100 does.

NumPy has no bfloat16 or fp8, so Triton's interpreter keeps their bits in unsigned integers.
"""

from functools import cache

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import _get_np_dtype

from harness.dtypes import FLOATS, NumberFormat

TRITON_FLOATS = {name: getattr(tl, number.triton) for name, number in FLOATS.items() if number.triton}
FORMATS = {dtype.name: FLOATS[name] for name, dtype in TRITON_FLOATS.items()}
_FP8_VALUES = {
    dtype.name: torch.from_numpy(np.arange(256, dtype=np.uint8)).view(getattr(torch, name)).float().numpy()
    for name, dtype in TRITON_FLOATS.items()
    if dtype.is_fp8()
}
_FP8_NAN = 0x7F
_BFLOAT16_NAN = 0x7FFF


def numpy_type(dtype: tl.dtype) -> np.dtype:
    return np.dtype(np.uint64) if dtype.is_ptr() else _scalar_numpy_type(dtype.name)


@cache
def _scalar_numpy_type(name: str) -> np.dtype:
    return _get_np_dtype(tl.dtype(name))


def decode(stored: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    """The numbers that `stored` stands for, in a type that NumPy can compute with."""
    if dtype.name == "bf16" and stored.dtype.kind == "u":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    if dtype.name in _FP8_VALUES:
        return _FP8_VALUES[dtype.name][stored]
    return stored


def encode(values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    """The nearest values of `dtype`, ties to even. fp8 saturates, and integers wrap."""
    if dtype.name == "bf16":
        return _to_bfloat16(values)
    if dtype.name in _FP8_VALUES:
        return _to_fp8(values, dtype)
    return values.astype(numpy_type(dtype), copy=False)


def round_toward_zero(values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    form = FORMATS[dtype.name]
    rounded = np.clip(_round(values, form, np.trunc), -form.largest, form.largest)
    return np.where(np.isfinite(values), rounded, values)


def float_to_integer(values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    """PTX's `cvt.rzi` saturates, but at no fewer than 16 bits: 8-bit results wrap from there."""
    bits = max(16, dtype.int_bitwidth)
    limits = np.iinfo(f"{'int' if dtype.is_int_signed() else 'uint'}{bits}")
    from_nan = 1 << (bits - 1) if bits == 64 or values.dtype == np.float64 else 0
    values = values.astype(np.float64)
    result = np.maximum(values, limits.min).astype(limits.dtype)
    result[values >= limits.max] = limits.max
    result[np.isnan(values)] = np.uint64(from_nan).astype(limits.dtype)
    return encode(result, dtype)


def _round(values: np.ndarray, form: NumberFormat, to_integer: np.ufunc) -> np.ndarray:
    values = values.astype(np.float64)
    _, exponent = np.frexp(values)
    spacing = np.ldexp(form.eps, np.maximum(exponent - 1, form.min_exponent))
    return to_integer(values / spacing) * spacing


def _to_bfloat16(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.float32:  # going through float32 would round twice
        values = _round(values, FLOATS["bfloat16"], np.rint).astype(np.float32)
    bits = values.view(np.uint32)
    rounded = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    rounded[np.isnan(values)] = _BFLOAT16_NAN
    return rounded


def _to_fp8(values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
    form = FORMATS[dtype.name]
    magnitudes = np.minimum(np.abs(_round(values, form, np.rint)), form.largest)
    codes = np.searchsorted(_FP8_VALUES[dtype.name][:128], magnitudes) | (np.signbit(values) << 7)
    return np.where(np.isnan(values), _FP8_NAN, codes).astype(np.uint8)
