"""Rows that share a cause, told once: what went wrong, under which condition, and the smallest example."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from harness.report.conditions import Condition, Traits, candidates, explain
from harness.report.text import counted, without_numbers
from harness.results.records import SEVERITY, PointResult, Row, Status

# One fault trips several of these rules, depending on the size and the values.
_WRONG_VALUES = frozenset({"tolerance", "bound", "cluster", "non-finite", "all-zero"})
_TOLD_BY_MESSAGE = frozenset({"exception", "crash", "case", "internal", "reference", ""})
_MAX_EVIDENCE = 5000  # distinct points of one case; past it no condition is claimed
_MAX_CONDITIONS = 4  # per symptom
_NEARLY_EVERYWHERE = 0.8


class Symptom(NamedTuple):
    status: Status
    cause: str
    message: str  # with its numbers blanked, where the cause alone says too little
    tensor: str


@dataclass(frozen=True)
class Example:
    size: tuple[float, bool]  # smaller reads better: few elements, then declared before derived
    id: str
    seed: int
    rerun: str
    tensor: str
    reason: str
    detail: str

    @property
    def told(self) -> str:
        """The reason, led by the tensor's name unless it opens with that already."""
        return self.reason if self.reason.startswith(self.tensor) else f"{self.tensor}: {self.reason}"


@dataclass(frozen=True)
class Finding:
    case: str
    file: str
    line: int
    status: Status
    cause: str
    tensors: tuple[str, ...]
    condition: str  # `whenever hidden is odd`; empty where the evidence supports none
    points: int
    examples: tuple[Example, ...]  # the smallest point of each tensor; the first is the one to rerun

    @property
    def headline(self) -> str:
        tensors = ", ".join(self.tensors)
        if self.cause == "values":
            what = f"{tensors} {'doubtful' if self.status == 'warn' else 'wrong'}"
        else:
            what = (self.cause or self.status) + (f" ({tensors})" if tensors else "")
        return f"{what} {self.condition}".strip() + f" ({counted(self.points, 'point')})"


@dataclass
class _Sighting:
    """One point, over all its seeds."""

    count: int = 0
    judged: set[str] = field(default_factory=set)  # tensors with elements to compare
    symptoms: dict[Symptom, Example] = field(default_factory=dict)


class Evidence:
    """Collects the points of one case."""

    def __init__(self, first: PointResult) -> None:
        self._case, self._file, self._line = first.case, first.file, first.line
        self._sightings: dict[Traits, _Sighting] = defaultdict(_Sighting)
        self._overflowed = False

    def add(self, result: PointResult) -> None:
        traits = _traits(result)
        symptoms = _symptoms(result)
        if traits not in self._sightings and len(self._sightings) >= _MAX_EVIDENCE:
            self._overflowed = True
            traits = Traits((), (), ";".join(sorted(map(str, symptoms))))
        sighting = self._sightings[traits]
        sighting.count += bool(symptoms)
        sighting.judged.update(row.tensor for row in result.rows if row.stats and row.stats.elements)
        for symptom, row in symptoms.items():
            sighting.symptoms.setdefault(symptom, _example(result, row))

    def findings(self) -> list[Finding]:
        sightings = list(self._sightings.values())
        symptoms = dict.fromkeys(symptom for sighting in sightings for symptom in sighting.symptoms)
        conditions = candidates(list(self._sightings)) if symptoms and not self._overflowed else []
        # Tensors that go wrong in the same way under the same condition make one finding.
        groups: dict[tuple[Symptom, str, str], dict[Symptom, int]] = defaultdict(dict)
        for symptom in symptoms:
            for condition, family, points in self._partition(symptom, conditions):
                groups[symptom._replace(tensor=""), condition, family][symptom] = points
        found = [self._finding(condition, members) for (_, condition, _), members in groups.items()]
        return sorted(found, key=lambda finding: (-SEVERITY[finding.status], -finding.points))

    def _partition(self, symptom: Symptom, conditions: list[Condition]) -> Iterator[tuple[str, str, int]]:
        """Splits a symptom's points by condition, and those that none explains by probe family."""
        failing, passing = self._sides(symptom)
        if not passing and not self._overflowed:
            yield "at every point" if failing.bit_count() > 1 else "", "", failing
            return
        if self._overflowed or failing.bit_count() >= _NEARLY_EVERYWHERE * (failing | passing).bit_count():
            whole = explain(conditions, failing, passing)
            yield _whenever(whole) if whole and not failing & ~whole.points else "", "", failing
            return
        for _ in range(_MAX_CONDITIONS):
            condition = explain(conditions, failing, passing)
            if condition is None or 4 * (condition.points & failing).bit_count() < failing.bit_count():
                break
            yield _whenever(condition), "", failing & condition.points
            failing &= ~condition.points
        families: dict[str, int] = defaultdict(int)
        declared = any(failing >> index & 1 and not each.probe for index, each in enumerate(self._sightings))
        for index, traits in enumerate(self._sightings):
            if failing >> index & 1:
                families["" if declared else traits.probe.partition(":")[0]] |= 1 << index
        for family, points in families.items():
            yield "", family, points

    def _sides(self, symptom: Symptom) -> tuple[int, int]:
        """The points with the symptom, and those that could have shown it and did not."""
        compared = any(symptom.tensor in sighting.judged for sighting in self._sightings.values())
        failing = passing = 0
        for index, sighting in enumerate(self._sightings.values()):
            if symptom in sighting.symptoms:
                failing |= 1 << index
            elif symptom.tensor in sighting.judged if compared else sighting.judged:
                passing |= 1 << index
        return failing, passing

    def _finding(self, condition: str, members: dict[Symptom, int]) -> Finding:
        sightings = list(self._sightings.values())
        examples = []
        indices: set[int] = set()
        for symptom, points in members.items():
            own = [index for index in range(len(sightings)) if points >> index & 1]
            examples.append(min((sightings[index].symptoms[symptom] for index in own), key=lambda e: e.size))
            indices.update(own)
        examples.sort(key=lambda example: example.size)
        # A traceback that several tensors share is shown once.
        examples[1:] = [replace(example, detail="") for example in examples[1:]]
        symptom = next(iter(members))
        return Finding(
            case=self._case,
            file=self._file,
            line=self._line,
            status=symptom.status,
            cause=symptom.cause,
            tensors=tuple(member.tensor for member in members if member.tensor),
            condition=condition,
            points=sum(sightings[index].count for index in indices),
            examples=tuple(examples),
        )


def _whenever(condition: Condition) -> str:
    dtype = re.fullmatch(r"dtype is (\w+)", condition.text)
    return f"in {dtype[1]} only" if dtype else f"whenever {condition.text}"


def _symptoms(result: PointResult) -> dict[Symptom, Row]:
    found: dict[Symptom, Row] = {}
    # Host rows first: where both references disagree with a tensor, float64's reason says more.
    for row in sorted(result.rows, key=lambda row: row.against != "host"):
        if SEVERITY[row.status] >= SEVERITY["warn"]:
            cause = "values" if row.cause in _WRONG_VALUES else row.cause
            message = without_numbers(row.reason.partition("\n")[0]) if cause in _TOLD_BY_MESSAGE else ""
            found.setdefault(Symptom(row.status, cause, message, row.tensor), row)
    return found


def _traits(result: PointResult) -> Traits:
    dims = result.extents
    # Layouts and absent inputs are known only from the id: `name[dtype-rows=7-x=transposed]`.
    inside = result.id.removesuffix(f"@{result.probe}").removeprefix(result.case)
    labels = dict(re.findall(r"([A-Za-z_][\w.]*)=(.*?)(?=-[A-Za-z_][\w.]*=|\]$)", inside))
    settings = {"dtype": result.dtype} | labels | {name: str(value) for name, value in result.params.items()}
    return Traits(
        tuple(dims.items()),
        tuple((name, value) for name, value in settings.items() if name not in dims),
        result.probe,
    )


def _example(result: PointResult, row: Row) -> Example:
    size = (math.prod(result.extents.values()) or math.inf, bool(result.probe))
    return Example(size, result.id, result.seed, result.rerun, row.tensor, row.reason, sys.intern(row.detail))
