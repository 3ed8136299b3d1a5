"""What a program is, and what it answers."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any, Literal

import numpy as np
import torch

from benchmarks.conformance.values import Operand, as_tensor, drawn, pick

Language = Literal["Triton", "CUDA"]


@dataclass(frozen=True)
class Error:
    """How far a GPU may be from the true value: `ulps`, and an amount that depends on the operands."""

    ulps: float = 0
    more_ulps: Callable[..., Any] = lambda *operands: 0
    absolute: Callable[..., Any] = lambda *operands: 0


EXACT = Error()


@dataclass(frozen=True)
class Program:
    """Statements over the blocks `x`, `y` and `z`, separated by "; ". The last is the answer."""

    language: Language
    family: str
    text: str
    operands: tuple[Operand, ...]
    error: Error = EXACT

    def __str__(self) -> str:
        return f"{self.language}: {self.text} [{', '.join(map(str, self.operands))}]"

    @cached_property
    def values(self) -> list[list[float]]:
        return drawn(self.operands, str(self))

    @cached_property
    def key(self) -> str:
        """Changes with the text and with any value, so that no answer outlives its question."""
        return hashlib.sha256(f"{self} {self.values}".encode()).hexdigest()[:16]

    def floats(self) -> list[np.ndarray]:
        return [np.array(values, np.float64) for values in self.values]

    def tensors(self, device: str) -> list[torch.Tensor]:
        pairs = zip(self.values, self.operands, strict=True)
        return [as_tensor(values, operand.dtype).to(device) for values, operand in pairs]


def program_maker(language: Language, family: str) -> Callable[..., Program]:
    """Returns a short way to write a family's programs. An operand is a dtype, or a draw and a dtype."""

    def make(text: str, *operands: str, error: Error = EXACT) -> Program:
        parsed = tuple(Operand(*reversed(operand.split())) for operand in operands)
        return Program(language, family, text, parsed, error)

    return make


def random_expression(random: Random, forms: Sequence[str], conversions: Sequence[str], depth: int) -> str:
    """Returns a tree of forms such as `({} + {})` over x, y and z. A fifth of its nodes convert a type."""
    if not depth:
        return pick(random, "xyz")
    form = pick(random, conversions if random.random() < 0.2 else forms)
    return form.format(
        *(random_expression(random, forms, conversions, depth - 1) for _ in form.split("{}")[1:])
    )


@dataclass(frozen=True)
class Answer:
    dtype: str
    data: bytes

    def __str__(self) -> str:
        return f"{len(self.numbers())} elements of {self.dtype}"

    def numbers(self) -> np.ndarray:
        """Floats come as float64, and integers as they are."""
        tensor = torch.frombuffer(bytearray(self.data), dtype=getattr(torch, self.dtype))
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


@dataclass(frozen=True)
class Refusal:
    """The program did not compile, or did not finish."""

    reason: str

    def __str__(self) -> str:
        return self.reason


Outcome = Answer | Refusal
