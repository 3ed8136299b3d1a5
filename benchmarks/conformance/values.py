"""The operands of a program: edge values and seeded draws, the same on every machine."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import TypeVar

import torch

from harness.dtypes import FLOATS

T = TypeVar("T")

LANES = 128
ARITHMETIC = ("float16", "bfloat16", "float32", "float64")
WIDE = ("float32", "float64")
FP8 = ("float8_e4m3fn", "float8_e5m2")
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
NUMBERS = (*ARITHMETIC, *INTEGERS)
DTYPES = (*ARITHMETIC, *FP8, *INTEGERS, "bool")
WORDS = {"int": "int32", "uint": "uint32", "ll": "int64", "ull": "uint64"}  # as intrinsics name them

_TIES = (0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 0.5 - 2**-25, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 2**-25)
# Each is just past a tie, and comes out wrong if it is rounded in two steps.
_NEAR_TIES = (1 + 2**-8 + 2**-30, 1 + 2**-11 + 2**-30, 1 + 2**-4 + 2**-20, 1 + 2**-3 + 2**-20)
_INTEGER_NEAR_TIES = (257, 2049, 2**24 + 1, 2**24 + 2**16 + 1, 2**53 + 1, 2**60 + 2**36 + 1)
_RANGE_ENDS = (127.5, 128, -129, 255.5, 256, 448, 465, 32768, -32769, 57344, 61440, 65504, 65520, 65536)
_WIDE_RANGE_ENDS = (2**31, -(2**31) - 256, 2**32, 2**63, -(2**63), 2**64, 1.5 * 2**126, 1e39, 1e-40, -1e-46)
_EXPONENTS = (11.5, -17, 88.5, 89, -87.5, -100, -130, -150, 710, -740)


@dataclass(frozen=True)
class Operand:
    dtype: str
    draw: str = "edges"  # or a key of _DRAWS

    def __str__(self) -> str:
        return self.dtype if self.draw == "edges" else f"{self.draw} {self.dtype}"


def bits_of(dtype: str) -> int:
    return 8 * getattr(torch, dtype).itemsize


def drawn(operands: tuple[Operand, ...], seed: str) -> list[list[float]]:
    """Returns each operand's values. With several operands, every two special values meet in some lane."""
    random, columns = Random(seed), []
    for position, operand in enumerate(operands):
        dtype = operand.dtype
        if operand.draw != "edges":
            values = [_DRAWS[operand.draw](random, dtype) for _ in range(LANES)]
        else:
            values = [*_special(dtype), *_edges(dtype)]
            if len(operands) > 1:
                places = [(lane, lane // 8, lane + lane // 8)[position] % 8 for lane in range(64)]
                values = [values[place] for place in places] + [pick(random, values) for _ in range(24)]
            values += [(_any, _moderate)[lane % 2](random, dtype) for lane in range(len(values), LANES)]
        columns.append([_held(value, dtype) for value in values])
    return columns


def as_tensor(values: list[float], dtype: str) -> torch.Tensor:
    if dtype not in FLOATS:
        return torch.tensor(values, dtype=getattr(torch, dtype))
    exact = torch.tensor(values, dtype=torch.float64)
    tensor, bits = exact.to(getattr(torch, dtype)), bits_of(dtype)
    tensor.view(getattr(torch, f"int{bits}"))[exact.isnan()] = 2 ** (bits - 1) - 1  # torch's NaN varies
    return tensor


def _held(value: float, dtype: str) -> float:
    """Returns a value near this one that the dtype holds exactly."""
    if dtype == "bool":
        return int(value) % 2
    if dtype not in FLOATS:
        limits = torch.iinfo(getattr(torch, dtype))
        return (int(value) - limits.min) % 2**limits.bits + limits.min
    form = FLOATS[dtype]
    if math.isnan(value) or (math.isinf(value) and form.has_infinity):
        return value
    size = min(abs(value), form.largest)
    spacing = math.ldexp(form.eps, max(math.frexp(size)[1] - 1, form.min_exponent))
    return math.copysign(size // spacing * spacing, value)


@cache
def _special(dtype: str) -> tuple[float, ...]:
    if dtype in FLOATS:
        form = FLOATS[dtype]
        return 0.0, -0.0, math.inf, -math.inf, math.nan, 2.0 ** (form.min_exponent - 2), form.largest, -1.0
    top = 2 ** (bits_of(dtype) - 1)
    return 0, 1, -1, 2, top, top - 1, top + 1, -7


@cache
def _edges(dtype: str) -> tuple[float, ...]:
    if dtype not in FLOATS:
        ends = (int(end) + step for end in (*_RANGE_ENDS, 2**31, 2**32) for step in (0, -1))
        return *ends, *_INTEGER_NEAR_TIES, *(-value for value in _INTEGER_NEAR_TIES)
    form = FLOATS[dtype]
    normal = 2.0**form.min_exponent
    sizes = (normal * form.eps, normal * (1 - form.eps), normal, 1 + form.eps, 1 - form.eps / 2, math.pi)
    either_sign = (sign * size for size in sizes for sign in (1, -1))
    listed = (*_TIES, *_NEAR_TIES, *_RANGE_ENDS, *_WIDE_RANGE_ENDS, *_EXPONENTS)
    return 1, 2, -2, 3, -form.largest, *either_sign, *listed


# Only `random()` is promised to give the same numbers in every Python.
def _below(random: Random, count: int) -> int:
    return int(random.random() * count)


def pick(random: Random, choices: Sequence[T]) -> T:
    return choices[_below(random, len(choices))]


def _any(random: Random, dtype: str) -> float:
    if dtype not in FLOATS:
        return _below(random, 2**32) << 32 | _below(random, 2**32)
    least = FLOATS[dtype].min_exponent
    return math.ldexp(2 * random.random() - 1, least + _below(random, 2 - 2 * least))


def _moderate(random: Random, dtype: str) -> float:
    if dtype not in FLOATS:
        return _below(random, 200) - 100
    return math.ldexp(2 * random.random() - 1, _below(random, 4))


def _whole(random: Random, dtype: str) -> float:
    return _below(random, 5) - 2


def _spiked(random: Random, dtype: str) -> float:
    """Whole numbers, whose sums are exact in any order, and now and then an infinity or a NaN."""
    if dtype not in FLOATS:
        return _any(random, dtype)
    return pick(random, _special(dtype)[:5]) if random.random() < 0.05 else _whole(random, dtype)


_DRAWS: dict[str, Callable[[Random, str], float]] = {
    "moderate": _moderate,
    "whole": _whole,
    "spiked": _spiked,
    "any": _any,
    "finite": lambda random, dtype: pick(random, (_any(random, dtype), _moderate(random, dtype), 0)),
    "subnormal": lambda random, dtype: math.ldexp(_whole(random, dtype), FLOATS[dtype].min_exponent - 2),
    "count": lambda random, dtype: _below(random, 72) - 2,  # of a shift, up to past the widest type
    "index": lambda random, dtype: _below(random, 16),
}
