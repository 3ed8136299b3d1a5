"""NVIDIA's libdevice functions, by symbol. Computed in float64, so the `fast_` ones are too accurate."""

import ctypes
from collections.abc import Callable
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
import torch
import triton.language as tl

from harness.backends.triton.interpreter.arithmetic import (
    DIRECTIONS,
    flushed,
    from_libm,
    fused_multiply_add,
    rounding,
)
from harness.backends.triton.interpreter.formats import encode, float_to_integer, numpy_type

Function = Callable[..., np.ndarray]


def _from_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Function:
    return lambda x: function(torch.from_numpy(x)).numpy()


def _round_half_away(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _norm(*parts: np.ndarray) -> np.ndarray:
    return reduce(np.hypot, (part.astype(np.longdouble) for part in parts))


def _sinpi(x: np.ndarray) -> np.ndarray:
    """Whole turns are taken off exactly, so that a whole number gives zero."""
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * np.abs(np.fmod(whole, 2)))


def _normcdf(x: np.ndarray) -> np.ndarray:
    return _from_torch(torch.special.erfc)(-x / np.sqrt(2)) / 2


def _bessel(scaled: Callable[[torch.Tensor], torch.Tensor]) -> Function:
    def function(x: np.ndarray) -> np.ndarray:
        finite = np.clip(x, -800, 800)  # far enough to overflow
        return _from_torch(scaled)(finite) * np.exp(np.abs(finite).astype(np.longdouble))

    return function


def _fast_divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The reciprocal of a divisor above 2^126 is flushed to zero."""
    return np.where(np.abs(y) > 2.0**126, x * np.copysign(0, y), x / y)


def _of_whole_numbers(function: Callable[..., int]) -> Function:
    return lambda *args: np.vectorize(lambda *lane: function(*map(int, lane)) % 2**64, [np.uint64])(*args)


def _low_24(x: np.ndarray) -> np.ndarray:
    return x << 8 >> 8


def _byte_perm(x: int, y: int, selector: int) -> int:
    source = (y << 32 | x % 2**32).to_bytes(8, "little", signed=True)
    return int.from_bytes([source[selector >> 4 * place & 7] for place in range(4)], "little")


def _per_integer(function: Callable[[int, int], int]) -> Function:
    """`function` takes the bits of an integer and how many there are."""

    return lambda x: _of_whole_numbers(lambda n: function(n % 256**x.itemsize, 8 * x.itemsize))(x)


_NAMED_ALIKE = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh exp exp2 expm1 fabs floor fmod "
    "hypot isfinite isinf isnan ldexp log log10 log1p log2 pow rint signbit sin sinh sqrt tan tanh trunc"
)
_SPECIAL = {
    "erf": torch.special.erf,
    "erfc": torch.special.erfc,
    "erfcx": torch.special.erfcx,
    "erfinv": torch.special.erfinv,
    "lgamma": torch.special.gammaln,
    "normcdfinv": torch.special.ndtri,
    "erfcinv": lambda x: -torch.special.ndtri(x / 2) / 2**0.5,
}
_ROUNDINGS = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}

_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _NAMED_ALIKE.split()},
    **{name: _from_torch(function) for name, function in _SPECIAL.items()},
    **{f"{kind}{name}_rn": function for kind in "fd" for name, function in _ARITHMETIC.items()},
    **{
        f"{source}2{target}_{mode}": function
        for source in ("float", "double")
        for target in ("int", "uint", "ll", "ull")
        for mode, function in _ROUNDINGS.items()
    },
    **{
        f"{source}2{target}_rn": np.asarray
        for source in ("int", "uint", "ll", "ull", "double")
        for target in ("float", "double")
    },
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round_half_away),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), fused_multiply_add),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    "finite": np.isfinite,
    "fast_fdivide": _fast_divide,
    "fast_pow": lambda x, y: np.exp2(y * np.log2(x)),  # NaN for a negative x
    "powi": np.pow,
    "scalbn": np.ldexp,
    "exp10": lambda x: 10.0**x,
    "cbrt": lambda x: np.cbrt(x.astype(np.longdouble)),
    "rcbrt": lambda x: 1 / np.cbrt(x.astype(np.longdouble)),
    "sinpi": _sinpi,
    "cospi": lambda x: _sinpi(0.5 - np.abs(np.fmod(x, 2))),
    "normcdf": _normcdf,
    "cyl_bessel_i0": _bessel(torch.special.i0e),
    "cyl_bessel_i1": _bessel(torch.special.i1e),
    **{name: from_libm(name) for name in ("tgamma", "logb")},
    **{name: from_libm(name, 2) for name in ("fdim", "remainder")},
    "ilogb": from_libm("ilogb", returns=ctypes.c_int),
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "double2loint": lambda x: x.view(np.int64),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    **dict.fromkeys(("mulhi", "umulhi"), _of_whole_numbers(lambda x, y: x * y >> 32)),
    **dict.fromkeys(("mul64hi", "umul64hi"), _of_whole_numbers(lambda x, y: x * y >> 64)),
    **dict.fromkeys(("mul24", "umul24"), lambda x, y: _low_24(x) * _low_24(y)),
    **dict.fromkeys(("hadd", "uhadd"), _of_whole_numbers(lambda x, y: x + y >> 1)),
    **dict.fromkeys(("rhadd", "urhadd"), _of_whole_numbers(lambda x, y: x + y + 1 >> 1)),
    "byte_perm": _of_whole_numbers(_byte_perm),
    "popc": _per_integer(lambda bits, width: bits.bit_count()),
    "clz": _per_integer(lambda bits, width: width - bits.bit_length()),
    "ffs": _per_integer(lambda bits, width: (bits & -bits).bit_length()),
    "brev": _per_integer(lambda bits, width: int(f"{bits:0{width}b}"[::-1], 2)),
}
# Triton builds libdevice to flush float32 subnormals, in operands and results. These do not.
_KEEPS_SUBNORMALS = "log log2 log10 exp exp10 erfc erfinv normcdf tgamma copysign fdim"


def is_bitwise(symbol: str) -> bool:
    return "_as_" in symbol or "nextafter" in symbol


def evaluate(symbol: str, args: list[np.ndarray], dtype: tl.dtype, flushes: bool) -> np.ndarray | None:
    """Returns a function's values, or None if it is not modelled."""
    if not symbol.startswith("__nv_"):
        return None
    name = symbol.removeprefix("__nv_")
    if "_as_" in name:
        return args[0].view(numpy_type(dtype))
    if name.startswith("nextafter"):
        return np.nextafter(*args)
    if (known := _known_name(name)) is None:
        if name[-2:] not in DIRECTIONS:
            return None
        with rounding(name[-2:]):
            return evaluate(f"{symbol[:-2]}rn", args, dtype, flushes)
    flush = flushed if flushes and (known not in _KEEPS_SUBNORMALS.split() or "fast_" in name) else np.asarray
    result = _FUNCTIONS[known](*(flush(a).astype(np.float64) if a.dtype.kind == "f" else a for a in args))
    if dtype.is_int() and result.dtype.kind == "f":
        # Triton declares the result of `float2uint` signed, though it saturates as an unsigned one.
        limits = tl.dtype(f"uint{dtype.int_bitwidth}") if "2u" in name else dtype
        result = float_to_integer(result.astype(args[0].dtype), limits)
    return flush(encode(result, dtype))


@cache
def _known_name(name: str) -> str | None:
    """A suffix gives the operands' type, as in `tanhf`, `isnand` and `clzll`."""
    spellings = product((name, name.removeprefix("fast_")), ("", "f", "d", "ll"))
    return next((stem for whole, end in spellings if (stem := whole.removesuffix(end)) in _FUNCTIONS), None)
