"""The errors that NVIDIA documents, in the CUDA C++ Programming Guide and the PTX manual."""

import numpy as np

from benchmarks.conformance.programs import EXACT, Error
from harness.dtypes import FLOATS

# In ulps, for float32 and for float64.
_ULPS = {
    **dict.fromkeys(("expm1", "log", "log2", "log1p", "cbrt", "rcbrt"), (1, 1)),
    **dict.fromkeys(("exp", "exp2", "exp10", "log10", "cosh", "tanh", "rsqrt", "rhypot", "rnorm3d"), (2, 1)),
    **dict.fromkeys(("sin", "cos", "asin", "acos", "atan", "erf"), (2, 2)),
    **dict.fromkeys(("atan2", "sinh", "atanh", "hypot", "norm3d"), (3, 2)),
    **dict.fromkeys(("sinpi", "cospi"), (1, 2)),
    **dict.fromkeys(("tan", "pow"), (4, 2)),
    "asinh": (3, 3),
    "acosh": (4, 3),
    "erfc": (4, 5),
    "erfinv": (2, 5),
    "erfcinv": (4, 6),
    "erfcx": (4, 4),
    "normcdf": (5, 5),
    "normcdfinv": (5, 8),
    "lgamma": (6, 4),
    "tgamma": (5, 10),
    "cyl_bessel_i0": (6, 6),
    "cyl_bessel_i1": (6, 6),
}
_ARITY = {
    **dict.fromkeys(("atan2", "pow", "hypot", "rhypot", "fmod", "remainder", "fdim", "copysign"), 2),
    **dict.fromkeys(("nextafter", "fmin", "fmax", "fdivide", "add", "sub", "mul", "div"), 2),
    **dict.fromkeys(("fma", "norm3d", "rnorm3d"), 3),
}
APPROXIMATED = tuple(_ULPS)
ROUNDINGS = ("rn", "rz", "rd", "ru")


def _of_an_angle(x: np.ndarray) -> np.ndarray:
    """The bound is for angles up to pi. Past that, the angle itself is only good to an ulp."""
    return 2**-21.19 + np.where(np.abs(x) > np.pi, np.abs(x) * 2**-22, 0)


def _of_a_logarithm(ulps: int, near_one: float) -> Error:
    return Error(ulps, absolute=lambda x: np.where((x >= 0.5) & (x <= 2), near_one, 0))


# `__expf` and its kin. `__tanf` is a sine over a cosine, and `__powf` is exp2(y * log2(x)).
FAST = {
    "exp": Error(2, lambda x: np.floor(np.abs(1.173 * x))),
    "exp10": Error(2, lambda x: np.floor(np.abs(2.97 * x))),
    "log": _of_a_logarithm(3, 2**-21.41),
    "log2": _of_a_logarithm(2, 2**-22),
    "log10": _of_a_logarithm(3, 2**-24),
    "sin": Error(absolute=_of_an_angle),
    "cos": Error(absolute=_of_an_angle),
    "tan": Error(2, absolute=lambda x: 2 * _of_an_angle(x) / np.cos(x) ** 2),
    "pow": Error(2, lambda x, y: 4 * np.abs(y) * (1 + np.abs(np.log2(np.abs(x))))),
}
FAST_DIVISION = Error(2)
FAST_ROOT = Error(1)


def of_function(name: str, dtype: str) -> Error:
    if name not in _ULPS:
        return EXACT
    ulps = _ULPS[name][dtype == "float64"]
    if name == "lgamma":  # its zeros on the negative axis have no relative bound
        return Error(ulps, absolute=lambda x: np.where(x < -2.2637, ulps * FLOATS[dtype].eps, 0))
    return Error(ulps)


def of_fusing(dtype: str) -> Error:
    """The compiler may leave the product in `x * y + z` unrounded."""
    return Error(1, absolute=lambda x, y, z: np.abs(x * y) * FLOATS[dtype].eps / 2)


def of_sum(dtype: str, terms: int) -> Error:
    """A sum may take any order, and each step may lose an ulp of the largest partial sum."""
    return Error(absolute=lambda *factors: FLOATS[dtype].eps * terms * np.prod(np.abs(factors).max(axis=1)))


def call(name: str, function: str, dtype: str) -> tuple[str, ...]:
    """Returns the text of a call to the function of this name, and then its operands."""
    arity = _ARITY.get(name, 1)
    return f"{function}({', '.join('xyz'[:arity])})", *[dtype] * arity
