"""Mutants, and what became of them. No torch."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from harness.results.causes import Cause
from harness.results.records import PointResult

Kind = Literal["mask", "bound", "stride", "operator", "constant", "cast", "barrier", "atomic"]
Fate = Literal["killed", "survived", "equivalent", "not-compiled"]
# A mutant's code against the original's, in one build. `dead`: the compiler leaves that place out.
Likeness = Literal["differs", "same", "dead"]


class Edit(NamedTuple):
    """Replaces a span of a text, and keeps the lines after it where they were."""

    start: int
    end: int
    replacement: str

    def applied(self, text: str) -> str:
        padding = "\n" * (text.count("\n", self.start, self.end) - self.replacement.count("\n"))
        return text[: self.start] + self.replacement + padding + text[self.end :]


@dataclass(frozen=True, order=True)
class Mutant:
    file: str
    line: int
    edit: Edit  # of a Triton function's source, or of a CUDA file
    function: str
    kind: Kind
    before: str
    after: str
    definition: int | None = None  # the line at which a Triton function starts


@dataclass(frozen=True)
class Survey:
    """What the original kernel did at one point."""

    builds: dict[str, list[Mutant]] = field(default_factory=dict)  # the mutants of each that it launched
    digest: str = ""  # of its results


@dataclass(frozen=True)
class Attempt:
    """One mutant at one point, as a worker is told of it."""

    mutant: Mutant
    unproven: frozenset[str]  # builds in which its code may yet turn out to be the original's
    has_run: bool  # at another point, so it is known to compile
    digest: str  # of the original's results
    most_seconds: float  # of a processor's time
    scratch: Path  # for what compilers write


@dataclass(frozen=True)
class Outcome:
    mutant: Mutant
    fate: Fate
    reached: bool = True  # False for a survivor that no point ran
    point: str = ""  # the id of the one that killed it
    cause: Cause = Cause.NONE
    tried: int = 0  # points


@dataclass(frozen=True)
class CaseMutants:
    name: str
    points: int = 0  # that the kernel passes, and so its mutants were held to
    outcomes: list[Outcome] = field(default_factory=list)
    failure: PointResult | None = None  # of the kernel as it is, which leaves nothing to learn from mutants


def another(value: float) -> float:
    """Returns a constant's stand-in: a whole number's successor; a tenth more than any other."""
    is_whole = isinstance(value, int) or (abs(value) < 2**24 and value.is_integer())
    return value + 1 if is_whole else float(f"{value * 1.1:.6g}")


def tally(outcomes: Iterable[Outcome]) -> Counter[Fate]:
    return Counter(outcome.fate for outcome in outcomes)


def score(fates: Counter[Fate]) -> float | None:
    """The percentage that was killed, of the mutants that compile and are not provably equivalent."""
    counted = fates["killed"] + fates["survived"]
    return 100 * fates["killed"] / counted if counted else None
