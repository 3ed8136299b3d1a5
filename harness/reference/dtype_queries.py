"""Keeps a widened reference from changing its maths when it asks about a dtype.

`finfo(x.dtype).eps`, `rms_norm(eps=None)` and `nan_to_num` would answer for float64. So the eager run's
questions are recorded, and the widened runs get the same answers in the same order.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.replacing import replaced
from harness.dtypes import INEXACT, dtype_name

_finfo, _rms_norm = torch.finfo, torch.rms_norm


class DtypeQueries:
    def __init__(self, fallback: torch.dtype) -> None:
        self._asked: list[torch.dtype] = []
        self._fallback = fallback.to_real() if dtype_name(fallback) in INEXACT else torch.float32

    def recording(self) -> Any:
        def record(dtype: torch.dtype) -> torch.dtype:
            self._asked.append(dtype)
            return dtype

        return _answered_by(record)

    def replaying(self) -> Any:
        recorded = iter(self._asked)

        def replay(dtype: torch.dtype) -> torch.dtype:
            narrow = next(recorded, self._fallback)
            return narrow if dtype in (torch.float64, torch.complex128) else dtype

        return _answered_by(replay)


@contextmanager
def _answered_by(answer: Callable[[torch.dtype], torch.dtype]) -> Iterator[None]:
    def finfo(dtype: torch.dtype | None = None) -> torch.finfo:
        return _finfo(answer(dtype or torch.get_default_dtype()))

    def rms_norm(
        input: torch.Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None
    ) -> torch.Tensor:
        if eps is None and (dtype := answer(input.dtype)) != input.dtype:
            eps = default_eps(dtype)
        return _rms_norm(input, normalized_shape, weight, eps)

    def bounded(original: Any) -> Any:
        def nan_to_num(
            input: torch.Tensor, nan: Any = 0.0, posinf: Any = None, neginf: Any = None, **out: Any
        ) -> Any:
            if input.is_floating_point() and None in (posinf, neginf):
                largest = _finfo(answer(input.dtype)).max
                posinf, neginf = largest if posinf is None else posinf, -largest if neginf is None else neginf
            return original(input, nan, posinf, neginf, **out)

        return nan_to_num

    owners = product((torch, torch.Tensor), ("nan_to_num", "nan_to_num_"))
    bounds = [(owner, name, bounded(getattr(owner, name))) for owner, name in owners]
    with replaced([(torch, "finfo", finfo), (torch, "rms_norm", rms_norm), *bounds]):
        yield


@cache
def default_eps(dtype: torch.dtype) -> float:
    """Returns `rms_norm`'s, measured, as torch releases differ on whether it is the input's or float32's."""
    with _disable_current_modes():
        tiny = 2.0**-20
        normalised = _rms_norm(torch.full((1,), tiny, dtype=dtype), [1]).item()
    return 2.0 ** round(math.log2((tiny / normalised) ** 2))
