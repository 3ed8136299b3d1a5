"""Rows that share a cause, told once: what went wrong, under which condition, and the smallest example."""

import math
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from harness.case.ids import probe_parts
from harness.report.conditions import Condition, Explainer, Traits, members
from harness.report.text import blamed_code, counted, without_numbers
from harness.results.causes import RAISED, WRONG_VALUES, Cause
from harness.results.records import SEVERITY, Excerpt, PointResult, Row, Status

_TOLD_BY_MESSAGE = (*RAISED, Cause.CRASH, Cause.CASE, Cause.INTERNAL, Cause.REFERENCE, Cause.NONE)
IN_WORDS: dict[str, str] = {
    Cause.CASE: "bad case",
    Cause.MEMORY: "out of memory",
    Cause.INTERNAL: "fault in the harness",
    Cause.FIXED: "known failure that passes",
}
_GRAD_LABELS = {"grad": "true", "nograd": "false"}
_VALUES = "values"  # stands for every cause of wrong values, which one fault moves between
_MAX_SOURCES = 3
_MAX_EVIDENCE = 5000  # distinct points of one case; past it no condition is claimed


class Trouble(NamedTuple):
    status: Status
    cause: str
    message: str  # with its numbers blanked, where the cause alone says too little


@dataclass(frozen=True)
class Example:
    size: tuple[bool, float, int]  # smaller reads better: one move at most, few elements, few moves
    id: str
    seed: int
    rerun: str
    tensor: str
    reason: str
    detail: str

    @property
    def told(self) -> str:
        """The reason, led by the tensor's name unless it opens with that already."""
        is_named = self.reason.lstrip("`").startswith(self.tensor)
        return self.reason if is_named else f"{self.tensor}: {self.reason}"


@dataclass(frozen=True)
class Finding:
    case: str
    file: str
    line: int
    status: Status
    cause: str
    tensors: tuple[str, ...]  # those that show it at every one of its points
    occasional: tuple[str, ...]  # those that show it at some
    condition: str  # `whenever hidden is odd`; empty where the evidence supports none
    points: int
    examples: tuple[Example, ...]  # the smallest point of each tensor; the first is the one to rerun
    causes: tuple[Cause, ...]  # of its rows, where the headline says only that values are wrong
    sources: dict[str, Excerpt | None]  # the lines that its rows blame most often

    @property
    def blame(self) -> list[str]:
        """Lines that name its causes, and the code that is blamed."""
        lines = [f"cause: {', '.join(self.causes)}"] if self.causes else []
        for source, excerpt in self.sources.items():
            lines.append(f"source: {source}" + (f": {code}" if (code := blamed_code(excerpt)) else ""))
        return lines

    @property
    def headline(self) -> str:
        tensors = ", ".join(self.tensors) or " or ".join(self.occasional)
        if self.cause == _VALUES:
            what = f"{tensors} {'doubtful' if self.status == 'warn' else 'wrong'}"
        else:
            what = IN_WORDS.get(self.cause, self.cause or self.status) + (f" ({tensors})" if tensors else "")
        others = f"; at some, {', '.join(self.occasional)} too" if self.tensors and self.occasional else ""
        return f"{what} {self.condition}".strip() + f" ({counted(self.points, 'point')}{others})"


@dataclass
class _Sighting:
    """One point, over all its seeds."""

    judged: set[str] = field(default_factory=set)  # tensors with elements to compare
    counts: Counter[Trouble] = field(default_factory=Counter)
    examples: dict[Trouble, dict[str, Example]] = field(default_factory=dict)  # by tensor
    origins: dict[tuple[Trouble, Cause, str], Excerpt | None] = field(default_factory=dict)  # with a source


class CaseEvidence:
    """Collects the points of one case."""

    def __init__(self, first: PointResult) -> None:
        self._case, self._file, self._line = first.case, first.file, first.line
        self._sightings: dict[Traits, _Sighting] = defaultdict(_Sighting)
        self._overflowed = False

    def add(self, result: PointResult, remarkable: list[Row]) -> None:
        """`remarkable` has all of the point's rows that did not pass."""
        traits = _traits(result)
        if traits not in self._sightings and len(self._sightings) >= _MAX_EVIDENCE:
            self._overflowed, traits = True, Traits()
        sighting = self._sightings[traits]
        # One move can hide what another would show, so a pass there rules nothing out.
        if len(probe_parts(result.probe)) == 1:
            sighting.judged |= {row.tensor for row in result.rows if row.stats and row.stats.elements}
        if not remarkable:
            return
        # Host rows first: where both references disagree with a tensor, float64's reason says more.
        rows = sorted(remarkable, key=lambda row: row.against != "host")
        troubled = [(_symptom(row), row) for row in rows if SEVERITY[row.status] >= SEVERITY["warn"]]
        sighting.counts.update({symptom for symptom, _ in troubled})
        for symptom, row in troubled:
            sighting.examples.setdefault(symptom, {}).setdefault(row.tensor, _example(result, row))
            sighting.origins.setdefault((symptom, row.cause, row.source), row.excerpt)

    def findings(self) -> list[Finding]:
        sightings = list(self._sightings.values())
        symptoms = dict.fromkeys(symptom for sighting in sightings for symptom in sighting.examples)
        explainer = Explainer(list(self._sightings)) if symptoms and not self._overflowed else None
        found = []
        for symptom in symptoms:
            failing, passing = _sides(symptom, sightings)
            for group in explainer.partition(failing, passing) if explainer else [Condition("", failing)]:
                grouped = [sightings[index] for index in members(group.points)]
                found.append(self._finding(symptom, group.text, grouped))
        return sorted(found, key=lambda finding: (-SEVERITY[finding.status], -finding.points))

    def _finding(self, symptom: Trouble, condition: str, sightings: list[_Sighting]) -> Finding:
        by_tensor: dict[str, list[Example]] = defaultdict(list)
        for sighting in sightings:
            for tensor, example in sighting.examples[symptom].items():
                by_tensor[tensor].append(example)
        smallest = (min(examples, key=attrgetter("size")) for examples in by_tensor.values())
        first, *others = sorted(smallest, key=attrgetter("size"))
        always = {tensor: len(examples) == len(sightings) for tensor, examples in by_tensor.items() if tensor}
        origins = [
            (cause, source, excerpt)
            for sighting in sightings
            for (trouble, cause, source), excerpt in sighting.origins.items()
            if trouble == symptom
        ]
        causes = Counter(cause for cause, _, _ in origins if symptom.cause == _VALUES)
        sources = Counter(source for _, source, _ in origins if source)
        excerpts = {source: excerpt for _, source, excerpt in origins}
        return Finding(
            case=self._case,
            file=self._file,
            line=self._line,
            status=symptom.status,
            cause=symptom.cause,
            tensors=tuple(tensor for tensor in always if always[tensor]),
            occasional=tuple(tensor for tensor in always if not always[tensor]),
            condition=condition,
            points=sum(sighting.counts[symptom] for sighting in sightings),
            examples=(first, *(replace(example, detail="") for example in others)),  # one traceback will do
            causes=tuple(cause for cause, _ in causes.most_common()),
            sources={source: excerpts[source] for source, _ in sources.most_common(_MAX_SOURCES)},
        )


def _sides(symptom: Trouble, sightings: list[_Sighting]) -> tuple[int, int]:
    """The points with the symptom, and those that could have shown it and did not."""
    judged = {tensor for sighting in sightings for tensor in sighting.judged}
    affected = {tensor for sighting in sightings for tensor in sighting.examples.get(symptom, ())}
    telling = affected if affected <= judged else judged
    failing = passing = 0
    for index, sighting in enumerate(sightings):
        if symptom in sighting.examples:
            failing |= 1 << index
        elif sighting.judged & telling:
            passing |= 1 << index
    return failing, passing


def _symptom(row: Row) -> Trouble:
    cause = _VALUES if row.cause in WRONG_VALUES or (row.cause == Cause.DEVICE and row.stats) else row.cause
    message = without_numbers(row.reason.partition("\n")[0]) if cause in _TOLD_BY_MESSAGE else ""
    return Trouble(row.status, cause, message)


def _traits(result: PointResult) -> Traits:
    dims = result.extents
    labels = {
        f"{name}.requires_grad" if value in _GRAD_LABELS else name: _GRAD_LABELS.get(value, value)
        for name, value in result.labels
    }
    settings = {name: str(value) for name, value in (result.params | labels).items() if name not in dims}
    return Traits(result.dtype, tuple(dims.items()), tuple(settings.items()), result.probe)


def _example(result: PointResult, row: Row) -> Example:
    moves = len(probe_parts(result.probe)) if result.probe else 0
    size = (moves > 1, math.prod(result.extents.values()) or math.inf, moves)
    return Example(size, result.id, result.seed, result.rerun, row.tensor, row.reason, sys.intern(row.detail))
