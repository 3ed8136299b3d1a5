"""How a run differs from a baseline. The gate works it out, and the reports show it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, get_args

Regression = Literal["broken", "worse", "loosened", "skipped", "gone", "case changed"]
ChangeKind = Regression | Literal["fixed", "better", "tightened", "new"]
REGRESSIONS: tuple[ChangeKind, ...] = get_args(Regression)
KINDS: tuple[ChangeKind, ...] = (*REGRESSIONS, "fixed", "better", "tightened", "new")


@dataclass(frozen=True, slots=True)
class Change:
    kind: ChangeKind
    id: str
    seed: int
    before: str
    after: str
    tensor: str = ""  # empty where the whole point changed
    against: str = ""
    file: str = ""
    line: int = 0
    growth: float = float(
        "inf"
    )  # of an error, as a multiple of what was allowed; infinite where none applies

    @property
    def point(self) -> str:
        return f"{self.id} seed {self.seed}" if self.seed else self.id

    @property
    def subject(self) -> str:
        return f"{self.tensor} vs {self.against}" if self.against else self.tensor

    @property
    def told(self) -> str:
        return f"{self.point} {self.subject}".rstrip() + f": {self.before} -> {self.after}"


@dataclass
class Changes:
    baseline: str
    items: list[Change] = field(default_factory=list)
    unchanged: int = 0  # points
    incomplete: str = ""  # why, if the run is not whole
    compared: bool = False  # whether the run compared any point that the baseline has figures for
    notes: list[str] = field(default_factory=list)

    @property
    def tripped(self) -> bool:
        return bool(self.incomplete) or any(change.kind in REGRESSIONS for change in self.items)

    @property
    def held(self) -> bool:
        return self.compared and not self.tripped

    @property
    def verdict(self) -> str:
        if self.tripped:
            return "GATE TRIPPED"
        return "GATE HELD" if self.compared else "NOTHING TO GATE"

    @property
    def totals(self) -> str:
        counts = Counter(change.kind for change in self.items)
        parts = [f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind]]
        unchanged = f"{self.unchanged:,} point{'' if self.unchanged == 1 else 's'} unchanged"
        return ", ".join([*(["incomplete run"] if self.incomplete else []), *parts, unchanged])

    def of(self, kind: ChangeKind) -> list[Change]:
        return [change for change in self.items if change.kind == kind]
