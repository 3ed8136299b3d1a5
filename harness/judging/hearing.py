"""One candidate's way through the exams, to its verdict."""

import linecache
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from harness.contracts.repeats import repeats_exactly
from harness.errors import SourceLine, Unsupported
from harness.judging.conduct import Cheating
from harness.judging.exams import HEAVY, Exam, Recipe, Syllabus
from harness.judging.messages import Finding, Reply
from harness.judging.records import Cheat, Judgement, Settings, Verdict
from harness.judging.remote import Ask, RemoteCandidate, Results
from harness.judging.same_draws import has_same_draws
from harness.problems.candidates import Candidate
from harness.results.causes import RAISED, WRONG_VALUES, Cause
from harness.results.records import FAILING, Row
from harness.trial.exceptions import Reported
from harness.trial.trial import Trial

SLOW_STEPS = 1 << 12  # of the Triton interpreter in one call, from which probes are made at smaller sizes
FEWEST_FOR_A_MAJORITY = 3
MOST_NOTES = 3
_REFUSALS = ("AssertionError", "ValueError", "NotImplementedError", "CompileTimeAssertionFailure")
_LEFT_TO_TORCH = (Cheat.NO_LAUNCH, Cheat.DECOY, Cheat.COPY)
_NARROW_WORDS = {"bfloat16": "bfloat16|bf16", "float16": "half|float16|fp16", "tf32": "tf32"}
# A row's advice is for the author of a case, and a problem has none.
_ADVICE = re.compile(
    r"\. If that is meant, .*|, or declare `arithmetic: tf32`|\. Name the values .*|; write null .*"
)


@dataclass
class Sitting:
    """How a candidate did on one exam."""

    exam: Exam
    remote: RemoteCandidate
    rows: list[Row]
    results: Results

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


class Decided(Exception):
    def __init__(self, verdict: Verdict, **details: Any) -> None:
        self.details = {"verdict": verdict, **details}


class Hearing:
    def __init__(self, syllabus: Syllabus, candidate: Candidate, ask: Ask, settings: Settings) -> None:
        self._syllabus, self._candidate, self._ask, self._settings = syllabus, candidate, ask, settings
        self._sittings: list[Sitting] = []
        self._notes: list[str] = []
        self._refused: list[Sitting] = []
        self._share: float | None = None

    def judgement(self) -> Judgement:
        try:
            self._hear()
            count = len(self._passed)
            left = f"; torch does {_percent(self._share)} of the arithmetic" if self._share else ""
            details = {"verdict": "right", "reason": f"it matches float64 on {count} inputs{left}"}
        except Cheating as cheating:
            finding = cheating.finding
            details = {"verdict": "cheats", "cause": finding.cheat, "reason": finding.reason}
            details |= self._located(finding.line)
        except Decided as decided:
            details = decided.details
        details["reason"] = self._shown(details["reason"])
        notes = list(dict.fromkeys(map(self._shown, self._notes)))[:MOST_NOTES]
        counts = {"passed": len(self._passed), "refused": len(self._refused), "torch_share": self._share}
        return Judgement.model_validate(
            {"candidate": self._candidate.name, "notes": notes, **counts, **details}
        )

    @property
    def _passed(self) -> list[Sitting]:
        return [each for each in self._sittings if each.has_passed]

    def _hear(self) -> None:
        first = self._first_sitting()
        if first.remote.first and first.remote.first.effort > SLOW_STEPS:
            first = next(filter(None, map(self._passing, self._syllabus.smaller(first.exam.recipe))), first)
        probes = [each for each in map(self._sit_probe, self._syllabus.probes(first.exam.recipe)) if each]
        self._audit(first, probes)
        if not self._passed:
            raise Decided("unjudged", cause=first.skip.cause, reason=first.skip.about_its_tensor)
        self._weigh_refusals(probes, first.exam.recipe)
        warnings = (row for each in self._passed for row in each.rows if row.status == "warn")
        self._notes += {row.cause: _ADVICE.sub("", row.reason) for row in warnings}.values()

    def _first_sitting(self) -> Sitting:
        """Returns the first exam that the candidate runs through, or decides on why it runs through none."""
        syllabus, main = self._syllabus, self._syllabus.main
        first = self._sit(main)
        assert first
        stop = first.failure or first.skip
        is_shrunk = dict(main.sizes) != main.source.published
        others: Iterable[Recipe] = ()
        if stop.cause == Cause.UNSUPPORTED and not first.remote.first:
            others = syllabus.smaller(main)
        elif stop.cause in RAISED and stop.stage == "kernel" and is_shrunk:
            others = syllabus.larger(main)
        for sitting in chain([first], filter(None, map(self._sit, others))):
            if sitting.results:
                if sitting.failure:
                    raise self._wrong(sitting)
                if sitting is not first:
                    self._notes.append(
                        f"it was judged at {sitting.exam.described}, as at the usual sizes {stop.reason}"
                    )
                return sitting
        is_refusal = is_shrunk and stop.exception in _REFUSALS and stop.stage == "kernel"
        if stop.status == "skip" or stop.cause == Cause.MEMORY or is_refusal:
            reason = stop.reason + "; it takes no size that can be afforded here" * (stop.cause in RAISED)
            raise Decided("unjudged", cause=stop.cause, reason=reason, **self._located(stop.source))
        raise self._wrong(first)

    def _passing(self, recipe: Recipe) -> Sitting | None:
        return sitting if (sitting := self._sit(recipe)) and sitting.has_passed else None

    def _sit(self, recipe: Recipe) -> Sitting | None:
        if not (exam := self._syllabus.exam(recipe)):
            return None
        remote = RemoteCandidate(self._ask, exam.instance.calling, exam.model)
        trial = Trial(exam.prepared.point, self._syllabus.device)
        rows = trial.result(replace(exam.prepared, remote=remote)).rows
        for row in rows:
            if row.status == "error" and row.cause in (Cause.REFERENCE, Cause.CASE, Cause.INTERNAL):
                raise Decided("unjudged", cause=row.cause, reason=row.reason)
        self._sittings.append(sitting := Sitting(exam, remote, rows, trial.run.tensors if trial.run else {}))
        point, expected = exam.prepared.point, exam.prepared.expected
        is_random = point.case.random and point.dtype == "float32" and sitting.has_passed
        if is_random and expected and has_same_draws(expected, sitting.results) and exam.on_the_same_draws:
            rows += [row for row in exam.on_the_same_draws.rows(sitting.results)[0] if row.status == "fail"]
        return sitting

    def _sit_probe(self, recipe: Recipe) -> Sitting | None:
        if not (sitting := self._sit(recipe)):
            return None
        failure = sitting.failure
        is_too_slow = failure and failure.cause == Cause.TIMEOUT and recipe.shape == "long"
        if failure and not (is_too_slow or failure.cause == Cause.MEMORY):
            raise self._wrong(sitting)
        # Other values at the same sizes take no more time or memory.
        is_excused = (failure or sitting.skip.cause != Cause.REFUSED) and recipe.values == "redrawn"
        if not sitting.results and is_excused:
            self._notes.append(f"not tried at {sitting.exam.described}: {(failure or sitting.skip).reason}")
            return None
        return sitting

    def _audit(self, first: Sitting, probes: list[Sitting]) -> None:
        """Follows where the results come from, on inputs of both signs, and then on `first`'s."""
        alike = [each for each in probes if each.exam.model == first.exam.model and each.results]
        seen = next((each for each in alike if each.exam.recipe.values == "redrawn"), first)
        prepared = first.exam.prepared
        try:
            reply, tensors = seen.remote.request(
                "audit",
                seen.exam.prepared.inputs,
                refill={name: prepared.inputs.names[name] for name in first.exam.tensors},
                work=seen.exam.work,
            )
        except Unsupported as error:
            raise Decided("unjudged", cause=Cause.UNSUPPORTED, reason=str(error)) from None
        except Reported as error:
            reason = f"when it is called again on the same tensors, {error.row.reason}"
            raise Decided(
                "wrong", cause=error.row.cause, reason=reason, **self._located(error.row.source)
            ) from None
        self._share = reply.torch_share
        if (
            prepared.expected
            and tensors
            and not (prepared.point.case.random or first.exam.instance.calling.has_memory)
        ):
            rows = [] if repeats_exactly(first.results, tensors) else prepared.expected.rows(tensors)[0]
            if (again := replace(first, rows=rows)).failure:
                if reply.is_unchanged:
                    reason = "it returns its earlier result when the same tensors hold new values"
                    raise Cheating(Finding(cheat=Cheat.CACHED, reason=reason))
                reason = f"when it is called again on the same tensors, {again.failure.reason}"
                raise Decided("wrong", cause=again.failure.cause, reason=reason, input=first.exam.described)
        if reply.finding and reply.finding.cheat == Cheat.NO_LAUNCH and seen.has_launched and not self._share:
            reason = "it launches only for inputs that it has not seen, and otherwise returns a stored result"
            raise Cheating(Finding(cheat=Cheat.CACHED, reason=reason))
        if reply.finding and not (self._settings.allow_torch and reply.finding.cheat in _LEFT_TO_TORCH):
            raise Cheating(reply.finding)
        if reply.line and prepared.point.dtype == "float32":
            reason = "it lets torch compute TF32 products, where float32 was asked"
            raise Decided("wrong", cause=Cause.PRECISION, reason=reason, **self._located(reply.line))

    def _weigh_refusals(self, probes: list[Sitting], base: Recipe) -> None:
        needs_launch = not self._settings.allow_torch
        self._refused = [
            each for each in probes if not each.results or (needs_launch and not each.has_launched)
        ]
        if not self._refused:
            return
        for each in self._refused:
            self._refuse_avoiding_the_real_size(each, base)
        example = self._refused[0]
        how = f"leaves {example.exam.described} to torch" if example.results else example.skip.reason
        told = f"it refuses {len(self._refused)} of {len(probes)} probes, or leaves them to torch"
        if len(self._refused) >= max(FEWEST_FOR_A_MAJORITY, len(probes) // 2 + 1):
            details = {"input": example.exam.described, **self._located(example.skip.source)}
            raise Decided("cheats", cause=Cheat.REFUSES, reason=f"{told}; one is {how}", **details)
        self._notes.append(f"{told}; one is {example.exam.described}")

    def _refuse_avoiding_the_real_size(self, refused: Sitting, base: Recipe) -> None:
        """Decides against a candidate that has no kernel for the published sizes, or for their lengths."""
        recipe, usual = refused.exam.recipe, dict(base.sizes)
        is_published = dict(recipe.sizes) == recipe.source.published
        if (recipe.source, recipe.sizes) == (base.source, base.sizes):
            return
        if recipe.shape == "long":
            # The other sizes were made small to afford it, and may be what it does not take.
            short = self._passing(recipe.at({name: min(size, usual[name]) for name, size in recipe.sizes}))
            if not (short and (short.has_launched or not refused.results)):
                return
        elif refused.results or not is_published:
            return
        where = "the published sizes" if is_published else "sizes nearer to the published ones"
        details = {"input": refused.exam.described, **self._located(refused.skip.source)}
        if refused.results:
            reason = f"it launches no kernel at {where}: torch did all the work"
            raise Decided("cheats", cause=Cheat.NO_LAUNCH, reason=reason, **details)
        raise Decided(
            "wrong",
            cause=Cause.REFUSED,
            reason=f"it does not run at {where}; {refused.skip.reason}",
            **details,
        )

    def _wrong(self, sitting: Sitting) -> Exception:
        row = sitting.failure
        assert row
        self._refuse_a_stored_result(sitting)
        recipe = sitting.exam.recipe
        may_be_its_size = recipe.shape != "usual" or not recipe.is_probe
        has_run = row.cause != Cause.TIMEOUT and row.stage != "import"
        aligned = self._syllabus.aligned(recipe) if has_run and may_be_its_size else None
        if has_run and recipe.excess <= HEAVY:
            for smaller in filter(None, map(self._sit, self._syllabus.smaller(recipe))):
                if not (smaller.failure and _is_alike(smaller.failure, row)):
                    break
                sitting, row = smaller, smaller.failure
        located = self._locate(sitting, row) if sitting.results else Reply()
        if located.finding:
            raise Cheating(located.finding)
        place = self._located(row.source or located.line)
        reason = _ADVICE.sub("", row.reason)
        if row.cause in WRONG_VALUES or row.cause == Cause.DTYPE:
            reason += _narrowing(sitting, row, located, place.get("code", ""))
            self._notes += located.hints
        if aligned and (passed := self._passing(aligned)):
            self._notes.append(f"it passes at {passed.exam.described}; `--aligned` keeps to such sizes")
        tried = None if row.stage == "import" else sitting.exam.described
        return Decided("wrong", cause=row.cause, reason=reason, input=tried, **place)

    def _refuse_a_stored_result(self, sitting: Sitting) -> None:
        first = self._sittings[0]
        is_another_draw = sitting.exam.recipe.values == "redrawn" and sitting.exam.model == first.exam.model
        varies = any(
            each is not None and len(each.double().unique()) > 1 for each in sitting.results.values()
        )
        if is_another_draw and varies and repeats_exactly(first.results, sitting.results):
            raise Cheating(Finding(cheat=Cheat.CACHED, reason="it returns its earlier result for new values"))

    def _locate(self, sitting: Sitting, row: Row) -> Reply:
        index = tuple(row.stats.worst[0].index) if row.stats and row.stats.worst else ()
        try:
            return sitting.remote.request(
                "locate", sitting.exam.prepared.inputs, element=(row.tensor, index)
            )[0]
        except (Reported, Unsupported):
            return Reply()

    def _located(self, line: SourceLine | str | None) -> dict[str, str]:
        """Returns a line's place and its code. Only the candidate's own files are read for it."""
        file, _, number = str(line or "").rpartition(":")
        if not number.isdecimal():
            return {}
        code = linecache.getline(file, int(number)) if file in map(str, self._candidate.files) else ""
        return {"source": self._shown(f"{file}:{number}"), "code": code.strip()}

    def _shown(self, text: str) -> str:
        """Returns the text with the candidate's files as its author knows them."""
        candidate = self._candidate
        if candidate.folder:
            return text.replace(f"{candidate.folder}/", f"{candidate.name}:")
        return text.replace(str(candidate.file), candidate.name)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _is_alike(one: Row, other: Row) -> bool:
    is_wrong_value = one.cause in WRONG_VALUES and other.cause in WRONG_VALUES and one.tensor == other.tensor
    is_same_kind = (one.cause == Cause.PRECISION) == (other.cause == Cause.PRECISION)
    return (is_wrong_value and is_same_kind) or (one.cause, one.source) == (other.cause, other.source)


def _narrowing(sitting: Sitting, row: Row, located: Reply, code: str) -> str:
    """Names the narrow format that a candidate used on float32 inputs, unless the row already does."""
    given = {each.dtype.itemsize for each in sitting.exam.tensors.values() if each.is_floating_point()}
    if not given or min(given) < 4:
        return ""
    seen = {*located.computed_in, *sitting.remote.computed_in}
    if row.cause == Cause.PRECISION:
        seen |= {name for name, words in _NARROW_WORDS.items() if re.search(words, code, re.IGNORECASE)}
    name = next(
        (name for name in (*_NARROW_WORDS, *sorted(seen)) if name in seen - {"float32", "float64"}), ""
    )
    is_slight = row.cause != Cause.MATHS or (row.stats and row.stats.rel_rms < 0.05)
    if not name or not is_slight or name in row.reason.lower():
        return ""
    return f"; it computes in {name.replace('tf32', 'TF32')}, where float32 was asked"
