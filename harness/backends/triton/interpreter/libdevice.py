"""NVIDIA's libdevice functions, by symbol. Computed in float64, so the `fast_` ones are too accurate."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
import triton.language as tl

from harness.backends.triton.interpreter.formats import encode, float_to_integer, numpy_type

Function = Callable[..., np.ndarray]


def _from_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Function:
    return lambda x: function(torch.from_numpy(x)).numpy()


def _round_half_away(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _norm(*parts: np.ndarray) -> np.ndarray:
    return reduce(np.hypot, parts)


def _per_integer(function: Callable[[int, int], int]) -> Function:
    """`function` takes the bits of an integer and how many there are."""

    def apply(x: np.ndarray) -> np.ndarray:
        width = 8 * x.itemsize
        return np.vectorize(lambda n: function(int(n) % 2**width, width), otypes=[np.uint64])(x)

    return apply


_NAMED_ALIKE = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod "
    "hypot isfinite isinf isnan ldexp log log10 log1p log2 pow rint signbit sin sinh sqrt tan tanh trunc"
)
_SPECIAL = {
    "erf": torch.special.erf,
    "erfc": torch.special.erfc,
    "erfcx": torch.special.erfcx,
    "erfinv": torch.special.erfinv,
    "lgamma": torch.special.gammaln,
    "normcdf": torch.special.ndtr,
    "normcdfinv": torch.special.ndtri,
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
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
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), lambda x, y, z: x * y + z),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *parts: 1 / _norm(*parts)),
    "finite": np.isfinite,
    "fdivide": np.divide,
    "powi": np.pow,
    "scalbn": np.ldexp,
    "exp10": lambda x: 10.0**x,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "sinpi": lambda x: np.sin(np.pi * np.fmod(x, 2)),
    "cospi": lambda x: np.cos(np.pi * np.fmod(x, 2)),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "remainder": lambda x, y: x - y * np.rint(x / y),
    "popc": _per_integer(lambda bits, width: bits.bit_count()),
    "clz": _per_integer(lambda bits, width: width - bits.bit_length()),
    "ffs": _per_integer(lambda bits, width: (bits & -bits).bit_length()),
    "brev": _per_integer(lambda bits, width: int(f"{bits:0{width}b}"[::-1], 2)),
}


def is_bitwise(symbol: str) -> bool:
    return "_as_" in symbol or "nextafter" in symbol


def evaluate(symbol: str, args: list[np.ndarray], dtype: tl.dtype) -> np.ndarray | None:
    """Returns a function's values, or None if it is not modelled."""
    if not symbol.startswith("__nv_"):
        return None
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if "_as_" in name:
        return args[0].view(numpy_type(dtype))
    if name.startswith("nextafter"):
        return np.nextafter(*args)
    # A suffix gives the operands' type, as in `tanhf`, `isnand` and `clzll`.
    stems = (name.removesuffix(suffix) for suffix in ("", "f", "d", "ll"))
    function = next((_FUNCTIONS[stem] for stem in stems if stem in _FUNCTIONS), None)
    if function is None:
        return None
    result = function(*(arg.astype(np.float64) if arg.dtype.kind == "f" else arg for arg in args))
    if dtype.is_int() and result.dtype.kind == "f":
        return float_to_integer(result.astype(args[0].dtype), dtype)
    return encode(result, dtype)
