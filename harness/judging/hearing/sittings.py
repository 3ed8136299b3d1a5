"""A candidate's tries at the exams, and how a hearing ends."""

from dataclasses import dataclass, replace

from harness.errors import SourceLine
from harness.inputs.assemble import Inputs
from harness.judging.exams import Exam, Recipe
from harness.judging.hearing.remote import Ask, RemoteCandidate, Results
from harness.judging.records import TriedInput, Verdict
from harness.judging.same_draws import has_same_draws
from harness.judging.syllabus import Syllabus
from harness.results.causes import Cause
from harness.results.records import FAILING, Row
from harness.trial.trial import Trial


@dataclass
class Decided(Exception):
    """Ends a hearing."""

    verdict: Verdict
    cause: str
    reason: str
    line: SourceLine | str | None = None
    input: TriedInput | None = None


@dataclass
class Sitting:
    """How a candidate did on one exam."""

    recipe: Recipe
    exam: Exam
    remote: RemoteCandidate
    rows: list[Row]
    results: Results

    @property
    def inputs(self) -> Inputs:
        return self.exam.prepared_for(self.recipe.config).inputs

    @property
    def failure(self) -> Row | None:
        failing = [row for row in self.rows if row.status in FAILING]
        # The row against float64 has the cause and the line, and a broken contract explains wrong values.
        return min(failing, key=lambda row: (bool(row.against), row.against != "host"), default=None)

    @property
    def has_passed(self) -> bool:
        given = self.exam.tensors
        compared = (row for row in self.rows if row.compared_values and row.against != "unrounded")
        return not self.failure and any(row.tensor not in given for row in compared)

    @property
    def skip(self) -> Row:
        return next((row for row in self.rows if row.status == "skip"), self.rows[0])

    @property
    def has_launched(self) -> bool:
        return bool(self.remote.first and self.remote.first.launches)

    @property
    def config_count(self) -> int:
        """The most configs that one of its autotuned kernels has."""
        return max(map(len, self.remote.first.configs), default=0) if self.remote.first else 0


class Examiner:
    """Sets one candidate its exams, and keeps its sittings and the notes on it."""

    def __init__(self, syllabus: Syllabus, ask: Ask) -> None:
        self.syllabus, self._ask = syllabus, ask
        self.sittings: list[Sitting] = []
        self.notes: list[str] = []

    def sit(self, recipe: Recipe) -> Sitting | None:
        """Returns None for an exam that the reference does not take."""
        if not (exam := self.syllabus.exam(recipe)):
            return None
        remote = RemoteCandidate(self._ask, exam.instance.calling, exam.model)
        prepared = replace(exam.prepared_for(recipe.config), remote=remote)
        trial = Trial(prepared.point, self.syllabus.device)
        rows = trial.result(prepared).rows
        for row in rows:
            if row.status == "error" and row.cause in (Cause.REFERENCE, Cause.CASE, Cause.INTERNAL):
                raise Decided("unjudged", row.cause, row.reason)
        sitting = Sitting(recipe, exam, remote, rows, trial.run.tensors if trial.run else {})
        self.sittings.append(sitting)
        point, expected = prepared.point, prepared.expected
        is_random = point.case.random and point.dtype == "float32" and sitting.has_passed
        if is_random and expected and has_same_draws(expected, sitting.results) and exam.on_the_same_draws:
            rows += [row for row in exam.on_the_same_draws.rows(sitting.results)[0] if row.status == "fail"]
        return sitting

    def passing(self, recipe: Recipe) -> Sitting | None:
        return sitting if (sitting := self.sit(recipe)) and sitting.has_passed else None
