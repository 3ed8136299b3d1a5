"""Operations on arrays where an H100's answer is not NumPy's."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

Binary = Callable[[np.ndarray, np.ndarray], np.ndarray]

_LIBM = ctypes.CDLL("libm.so.6")
# As <fenv.h> has them, on the two processors that Triton is built for.
DIRECTIONS = (
    {"rd": 0x400, "ru": 0x800, "rz": 0xC00}
    if platform.machine() == "x86_64"
    else {"rd": 0x800000, "ru": 0x400000, "rz": 0xC00000}
)
_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def flushed(values: np.ndarray) -> np.ndarray:
    """Turns float32 subnormals into zeros of their sign, as an `.ftz` instruction does."""
    return values * (np.abs(values) >= _SMALLEST_NORMAL) if values.dtype == np.float32 else values


def flushing_add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A float32 atomic's addition."""
    return flushed(flushed(a) + flushed(b))


def from_libm(name: str, arity: int = 1, returns: Any = ctypes.c_double) -> Callable[..., np.ndarray]:
    """The C library's function of doubles, lane by lane, for one that NumPy lacks."""
    function = ctypes.CFUNCTYPE(returns, *[ctypes.c_double] * arity)((name, _LIBM))
    return np.vectorize(function, otypes=[np.dtype(returns)])


fused_multiply_add = from_libm("fma", 3)


@contextmanager
def rounding(direction: str) -> Iterator[None]:
    """Makes this thread's arithmetic round down, up or toward zero."""
    before = _LIBM.fegetround()
    _LIBM.fesetround(DIRECTIONS[direction])
    try:
        yield
    finally:
        _LIBM.fesetround(before)


def _ordering_zeros(extreme: Binary, of_zeros: Binary) -> Binary:
    """A GPU takes -0.0 for less than 0.0, where NumPy returns either."""

    def ordered(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = extreme(a, b)
        return result if result.all() else np.where((a == 0) & (b == 0), of_zeros(a, b), result)

    return ordered


larger, larger_or_nan = (_ordering_zeros(extreme, np.add) for extreme in (np.fmax, np.maximum))
smaller, smaller_or_nan = (
    _ordering_zeros(extreme, lambda a, b: -(-a - b)) for extreme in (np.fmin, np.minimum)
)


def quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of integers, toward zero."""
    return _ones_where_undefined((a - np.fmod(a, b)) // b, a, b)


def remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _ones_where_undefined(np.fmod(a, b), a, b)


def _ones_where_undefined(result: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Dividing by zero sets every bit. A 64-bit division of numbers that fit 32 bits is made in 32."""
    if b.all():
        return result
    ones = ~np.zeros_like(result)
    if a.itemsize == 8:
        ones = np.where(a >> 32, ones, 2**32 - 1)
    return np.where(b, result, ones)
