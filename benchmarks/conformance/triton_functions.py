"""The device functions that Triton programs call."""

import triton
import triton.language as tl

from benchmarks.conformance.triton_elementwise import in_triton
from benchmarks.conformance.values import DTYPES

_KINDS = tuple(getattr(tl, in_triton(dtype).removeprefix("tl.")).name for dtype in DTYPES)


@triton.constexpr_function
def _kind(dtype: tl.dtype, kinds: tuple[str, ...] = _KINDS) -> int:
    return kinds.index(dtype.name)


@triton.jit
def answer(value: tl.tensor, out: tl.tensor, form: tl.tensor) -> None:
    """Stores a value in its own type, and in `form` that type and how many elements it has."""
    if len(value.shape) == 0:
        value = value[None]
    tl.store(out.to(tl.pointer_type(value.dtype)) + tl.arange(0, value.numel), tl.ravel(value))
    tl.store(form, _kind(value.dtype))
    tl.store(form + 1, value.numel)


@triton.jit
def tile(source: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """The rows repeat after four, which keeps the record of a product small."""
    return tl.load(source + tl.arange(0, ROWS)[:, None] % 4 * 32 + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a > b, a, b)


@triton.jit
def affine(a1: tl.tensor, b1: tl.tensor, a2: tl.tensor, b2: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return a1 * a2, b1 * a2 + b2


@triton.jit
def tenth() -> float:
    return 0.1


@triton.jit
def summed(x: tl.tensor, start: tl.tensor, end: tl.tensor, STEP: tl.constexpr) -> tl.tensor:
    for index in range(start, end, STEP):
        x += tl.cast(index, x.dtype)
    return x
