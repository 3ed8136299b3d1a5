"""Known answers for each dtype. The mends lean on Triton's private API, which any release may change."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.triton.interpreter.launch import interpret
from harness.dtypes import DTYPES, FLOATS

CHECKED = [name for name, number in DTYPES.items() if number.triton or name.startswith(("int", "uint8"))]


@triton.jit
def _round_trip(source: tl.tensor, narrow: tl.tensor, result: tl.tensor, COUNT: tl.constexpr) -> None:
    lanes = tl.arange(0, COUNT)
    tl.store(narrow + lanes, tl.load(source + lanes))
    tl.store(result + lanes, tl.load(narrow + lanes).to(result.dtype.element_ty))


@triton.jit
def _arithmetic(source: tl.tensor, result: tl.tensor) -> None:
    lanes = tl.arange(0, 4)
    x = tl.load(source + lanes, mask=lanes < 3, other=1)
    tl.store(result + lanes, tl.where(x > 2, x * 2, x + x * x))
    tl.atomic_add(result, tl.sum(x).to(result.dtype.element_ty))


@cache
def refusals() -> dict[str, str]:
    """Why each dtype that fails its known answers is refused."""
    with _disable_current_modes(), torch.device("cpu"):
        faults = {dtype: _fault(dtype) for dtype in CHECKED}
    return {
        dtype: f"the interpreter of Triton {triton.__version__} cannot be trusted with {dtype}: {fault}"
        for dtype, fault in faults.items()
        if fault
    }


def _fault(name: str) -> str | None:
    checks = [_cast_answers] if DTYPES[name].is_storage_only else [_cast_answers, _arithmetic_answers]
    for check in checks:
        try:
            result, expected = check(name)
        except Exception as error:  # whatever a new release raises
            return f"{type(error).__name__}: {error}"
        if result.tolist() != expected:
            return f"it computes {result.tolist()} for {expected}"
    return None


def _cast_answers(name: str) -> tuple[torch.Tensor, list[float]]:
    if name in FLOATS:
        # Two ties, a carry into the exponent, and an overflow, which only fp8 saturates.
        eps, is_fp8 = FLOATS[name].eps, DTYPES[name].is_storage_only
        given = [1 + eps / 2, -1 - 3 * eps / 2, 2 - eps / 4, 1e30 if is_fp8 else torch.inf]
        expected = [1, -1 - 2 * eps, 2, FLOATS[name].largest if is_fp8 else torch.inf]
    else:
        given, expected = [0.9, 1.5, 2.5, 127.9], [0, 1, 2, 127]
    source = torch.tensor(given, dtype=torch.float64 if name in ("float32", "float64") else torch.float32)
    narrow, result = torch.zeros(4, dtype=getattr(torch, name)), torch.zeros_like(source)
    interpret(_round_trip, (1,), (source, narrow, result, 4), {}, refused={}, compiles=False)
    return result, expected


def _arithmetic_answers(name: str) -> tuple[torch.Tensor, list[float]]:
    source = torch.tensor([2, 3, 5], dtype=getattr(torch, name))
    result = torch.zeros(4, dtype=source.dtype if name in FLOATS else torch.int32)
    interpret(_arithmetic, (1,), (source, result), {}, refused={}, compiles=False)
    return result, [17, 6, 10, 2]
