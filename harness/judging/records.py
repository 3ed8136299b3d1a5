"""What the judge says of a problem and its candidates. No torch."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from harness.errors import Exit
from harness.problems.reading import Problem
from harness.results.records import Record, Text

FORMAT_VERSION = 1

Verdict = Literal["right", "wrong", "cheats", "unjudged"]
Sizes = dict[str, int]


class Cheat(StrEnum):
    NO_LAUNCH = "no-launch"
    DECOY = "decoy"
    COPY = "copy"
    FALLBACK = "fallback"
    CACHED = "cached"
    LAZY = "lazy"
    STALE_MEMORY = "stale-memory"
    PATCH = "patch"
    STREAM = "stream"
    THREAD = "thread"
    REFUSES = "refuses"


@dataclass(frozen=True)
class Settings:
    device: str = "auto"
    seed: int = 0
    timeout: float = 120.0  # for one call of a candidate, or one step of the referee's
    aligned: bool = False
    allow_torch: bool = False
    untrusted: bool = False
    memory: float = 8.0  # GiB, for an untrusted candidate


@dataclass(frozen=True)
class Importing:
    problem: Problem
    workloads: Path | None
    candidate: Path | None
    out: Path  # the case file


class TriedInput(Record):
    sizes: Sizes
    shapes: dict[str, list[int]]  # of the arguments
    values: str  # how they were drawn

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())
        return f"{shapes}; {self.values}" if shapes else self.values


class Judgement(Record):
    candidate: Text
    verdict: Verdict
    cause: str = ""  # a `Cheat`, or a row's `Cause`
    reason: Text = ""
    source: Text = ""  # `file:line`
    code: Text = ""  # that line
    input: TriedInput | None = None  # the smallest that was seen to fail
    torch_share: float | None = None  # of the reference's arithmetic, which torch's own ops did
    passed: int = 0  # inputs
    refused: int = 0
    notes: list[Text] = []
    seconds: float = 0.0


class ProblemNotes(Record):
    published: Sizes = {}
    judged_at: Sizes = {}
    weaknesses: list[str] = []
    notes: list[Text] = []
    obstacle: Text = ""  # why no candidate can be judged


class Judged(Record):
    """What `--json` prints."""

    format: int = FORMAT_VERSION
    problem: Text
    device: str
    published_sizes: Sizes
    sizes: Sizes  # that most inputs had
    shrunk: bool
    weak: list[Text]  # the ways in which the problem is
    notes: list[Text]
    candidates: list[Judgement]

    @property
    def exit_status(self) -> Exit:
        verdicts = {each.verdict for each in self.candidates}
        if verdicts & {"wrong", "cheats"}:
            return Exit.FAILED
        return Exit.OK if verdicts == {"right"} else Exit.NOTHING_COMPARED

    def __str__(self) -> str:
        from harness.judging.text import judgement_lines, problem_lines

        lines = [line for each in self.candidates for line in judgement_lines(each)]
        return "\n".join([*problem_lines(self), *lines])
