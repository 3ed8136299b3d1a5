"""Errors with a place in a file, gathered so that one run shows them all."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.case import limits
from harness.errors import CaseWarning, UsageError

_EXCERPT_WIDTH = 120


class CaseError(UsageError):
    """Every problem of every file that was loaded together."""


@dataclass(frozen=True, eq=False)
class Source:
    path: Path  # absolute
    lines: list[str]
    problems: "Problems"


@dataclass(frozen=True, slots=True)
class Place:
    source: Source
    line: int = 1
    column: int = 1
    width: int = 1
    keys: str = ""  # in place of a line, for data that was never text: `tolerances[0].atol`

    def __str__(self) -> str:
        if self.keys:
            return f"{self.source.path.name}: {self.keys}"
        path, here = self.source.path, Path.cwd()
        return f"{path.relative_to(here) if path.is_relative_to(here) else path}:{self.line}:{self.column}"

    def report(self, message: str, advice: str = "") -> None:
        """Records a problem after which reading can go on."""
        self.source.problems.add(Problem(message, advice, self))

    def warn(self, message: str, advice: str = "") -> None:
        """Records a likely slip, which leaves the case valid."""
        self.source.problems.slips.append(Problem(message, advice, self).told("warning"))

    def excerpt(self) -> list[str]:
        if self.line > len(self.source.lines):
            return []
        start = max(0, self.column - _EXCERPT_WIDTH + 30)
        text = _printable(self.source.lines[self.line - 1][start : start + _EXCERPT_WIDTH])
        indent = self.column - 1 - start
        carets = "^" * max(1, min(self.width, len(text) - indent))
        return [f" {self.line} | {text}".rstrip(), f" {' ' * len(str(self.line))} | {' ' * indent}{carets}"]


class Problem(Exception):
    """Raised to give up on one value; `Problems.gathering` records it and goes on with the next."""

    def __init__(self, message: str, advice: str = "", place: Place | None = None) -> None:
        super().__init__(message)
        self.message, self.advice, self.place = message, advice, place

    def __str__(self) -> str:
        return self.told("error")

    def told(self, level: str) -> str:
        message = _printable(_shortened(self.message))
        lines = [f"{self.place}: {level}: {message}", *self.place.excerpt()] if self.place else [message]
        return "\n".join([*lines, f"  help: {_printable(self.advice)}"] if self.advice else lines)


class Problems:
    def __init__(self) -> None:
        self._found: dict[str, Problem] = {}  # by text: an alias or an op file repeats its problems
        self.count = 0  # with repeats, so that a rise always means that something was refused
        self.slips: list[str] = []

    def add(self, problem: Problem) -> None:
        self.count += 1
        self._found.setdefault(str(problem), problem)
        if len(self._found) >= limits.PROBLEMS or self.count >= 10 * limits.PROBLEMS:
            self.raise_any("stopped after {} errors")

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.add(problem)

    def raise_any(self, closing: str = "{} errors") -> None:
        if self._found:
            total = f"\n\n{closing.format(len(self._found))}" if len(self._found) > 1 else ""
            error = CaseError(self._text() + total)
            error.is_labelled = any(problem.place for problem in self._found.values())
            raise error

    def warn_of_any(self) -> None:
        for slip in dict.fromkeys(self.slips):
            warnings.warn(slip, CaseWarning, stacklevel=1)

    def _text(self) -> str:
        def position(text: str) -> tuple[str, int, int]:
            place = self._found[text].place
            return (str(place.source.path), place.line, place.column) if place else ("", 0, 0)

        return "\n\n".join(sorted(self._found, key=position))


def _shortened(message: str) -> str:
    """Cuts the middle from a long message: a long value usually comes before what is wrong with it."""
    return message if len(message) <= 400 else f"{message[:150]} ... {message[-150:]}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
