"""The labels in labels.yaml."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from harness.mutate.records import Mutant


@dataclass(frozen=True)
class Label:
    file: str
    label: str
    kind: str
    lines: list[int]
    after: str = ""  # part of the mutated statement, where a line has other mutants of the kind

    def covers(self, mutant: Mutant) -> bool:
        is_here = Path(mutant.file).name == self.file and mutant.line in self.lines
        return is_here and mutant.kind == self.kind and self.after in mutant.after


@cache
def _labels() -> list[Label]:
    groups = yaml.safe_load(Path(__file__).with_name("labels.yaml").read_text())
    return [
        Label(file, group.get("label", "equivalent"), *place)
        for group in groups
        for file, *place in group["mutants"]
    ]


def label_of(mutant: Mutant) -> str:
    """Returns `equivalent`, `rounding` or `size`, as the file explains them, or nothing."""
    return next((each.label for each in _labels() if each.covers(mutant)), "")
