"""How a run of a kernel in float64 departs from exact arithmetic, if at all."""

import math
import random
from dataclasses import dataclass

import numpy as np

from harness.errors import SourceLine

TF32_EPS = 2.0**-10


@dataclass(frozen=True)
class Rounding:
    """The default is the unrounded run itself."""

    # Each literal and scalar argument that `is_inexact` moves by up to half this share of itself, and so
    # does each operation's result by `steps`. Equal values move alike, in a way that `key` chooses.
    literals: float = 0.0
    steps: float = 0.0
    key: int = 0
    # These lines, or all of them, round as the real kernel does.
    lines: frozenset[SourceLine] = frozenset()
    everywhere: bool = False
    # The roundings that no kernel can avoid: a product's operands, if their format's eps is at most
    # `operands`, and these of the run's stores, which are numbered in order.
    operands: float = 0.0
    stores: frozenset[int] = frozenset()
    declared: float = 0.0  # the eps of the case's `arithmetic`, at which torch's products may take float32
    # A comparison with one number is made in the real dtype, to which torch and Triton round that number.
    thresholds: bool = False
    # A product's partial sums round too, by this share of its terms. Without that, a product would cancel
    # with no error against the same sum in another order, as in attention's backward pass.
    sums: float = 0.0

    def literal(self, number: float) -> float:
        if not (self.literals and is_inexact(number)):
            return number
        offset = random.Random(f"{self.key} {abs(number)}").uniform(0.25, 0.5) * (-1) ** self.key
        return number + number * self.literals * offset

    def error_of_partial_sums(self, product: np.ndarray, sum_of_squares: np.ndarray) -> np.ndarray:
        """Returns what to add to a product, given its terms' sum of squares. Equal products move alike."""
        with np.errstate(all="ignore"):
            digits = np.frexp(product.astype(np.float32))[0].astype(np.float64) * 2.0**24
            signs = np.sign(np.sin(digits * (self.key + 1)))
            sizes = np.maximum(np.sqrt(np.abs(sum_of_squares)), np.abs(product))
            return np.nan_to_num(self.sums * signs * sizes, nan=0, posinf=0, neginf=0)


class NoUnroundedForm(Exception):
    """Says what a kernel does that has no honest meaning in float64."""

    def __init__(self, what: str, line: SourceLine | None = None) -> None:
        super().__init__(f"{what}, at {line}" if line else what)
        self.line = line


def is_inexact(number: float) -> bool:
    """Whether a constant may stand for another: it is no whole number, and has over 12 significant bits."""
    is_fraction = math.isfinite(number) and number != round(number)
    return is_fraction and not (math.frexp(number)[0] * 4096).is_integer()
