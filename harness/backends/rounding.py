"""How a run of a kernel in float64 departs from exact arithmetic, if at all."""

from dataclasses import dataclass

from harness.errors import SourceLine


@dataclass(frozen=True)
class Rounding:
    """The default is the unrounded run itself."""

    # Each literal and scalar argument that `is_inexact` moves by up to half this share of itself, and so
    # does each operation's result by `steps`. Equal values move alike, in a way that `key` chooses.
    literals: float = 0.0
    steps: float = 0.0
    key: int = 0
    lines: frozenset[SourceLine] = frozenset()  # these round as the real kernel does


class NoUnroundedForm(Exception):
    """Says what a kernel does that has no honest meaning in float64."""

    def __init__(self, what: str, line: SourceLine | None = None) -> None:
        super().__init__(f"{what}, at {line}" if line else what)
        self.line = line


def is_inexact(number: float) -> bool:
    """Whether a constant may stand for another: it is no whole number, and has more than 12 significant bits."""
    import math

    return math.isfinite(number) and number != round(number) and not (math.frexp(number)[0] * 4096).is_integer()
