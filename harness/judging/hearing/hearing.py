"""The order of one candidate's exams, and its judgement."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from harness.judging.exams import Recipe
from harness.judging.hearing.audit import Audit
from harness.judging.hearing.failures import code_at, explained
from harness.judging.hearing.refusals import weigh_refusals
from harness.judging.hearing.remote import Ask
from harness.judging.hearing.sittings import Decided, Examiner, Sitting
from harness.judging.messages import Cheating
from harness.judging.records import Judgement, Settings
from harness.judging.syllabus import Syllabus
from harness.problems.candidates import Candidate
from harness.results.advice import without_advice
from harness.results.causes import RAISED, Cause

SLOW_STEPS = 1 << 12  # of the Triton interpreter in one call, from which probes are made at smaller sizes
MOST_CONFIGS = 64
MOST_NOTES = 3
_REFUSALS = ("AssertionError", "ValueError", "NotImplementedError", "CompileTimeAssertionFailure")


class Hearing:
    def __init__(self, syllabus: Syllabus, candidate: Candidate, ask: Ask, settings: Settings) -> None:
        self._syllabus, self._candidate, self._settings = syllabus, candidate, settings
        self._examiner = Examiner(syllabus, ask)
        self._refused: list[Sitting] = []
        self._share: float | None = None

    def judgement(self) -> Judgement:
        try:
            self._hear()
            left = f"; torch does {_percent(self._share)} of the arithmetic" if self._share else ""
            decided = Decided("right", "", f"it matches float64 on {len(self._passed)} inputs{left}")
        except Cheating as cheating:
            decided = Decided(
                "cheats", cheating.finding.cheat, cheating.finding.reason, cheating.finding.line
            )
        except Decided as ending:
            decided = ending
        return Judgement(
            candidate=self._candidate.name,
            verdict=decided.verdict,
            cause=decided.cause,
            reason=self._shown(decided.reason),
            source=self._shown(str(decided.line or "")),
            code=code_at(decided.line, self._candidate),
            input=decided.input,
            torch_share=self._share,
            passed=len(self._passed),
            refused=len(self._refused),
            notes=list(dict.fromkeys(map(self._shown, self._examiner.notes)))[:MOST_NOTES],
        )

    @property
    def _passed(self) -> list[Sitting]:
        return [each for each in self._examiner.sittings if each.has_passed and each.recipe.config is None]

    def _hear(self) -> None:
        examiner, first = self._examiner, self._first_sitting()
        if first.remote.first and first.remote.first.effort > SLOW_STEPS:
            first = next(filter(None, map(examiner.passing, self._syllabus.smaller(first.recipe))), first)
        probes = [each for each in map(self._sit_probe, self._syllabus.probes(first.recipe)) if each]
        audit = Audit(first, probes)
        self._share = audit.torch_share
        audit.decide(self._settings.allow_torch)
        if not self._passed:
            raise Decided("unjudged", first.skip.cause, first.skip.about_its_tensor)
        self._try_each_config()
        needs_launch = not self._settings.allow_torch
        self._refused = [
            each for each in probes if not each.results or (needs_launch and not each.has_launched)
        ]
        if self._refused:
            weigh_refusals(self._refused, len(probes), first.recipe, examiner)
        warnings = (row for each in self._passed for row in each.rows if row.status == "warn")
        examiner.notes += {row.cause: row.reason for row in warnings}.values()

    def _first_sitting(self) -> Sitting:
        """Returns the first exam that the candidate runs through, or decides on why it runs through none."""
        syllabus, main = self._syllabus, self._syllabus.main
        first = self._examiner.sit(main)
        assert first
        stop = first.failure or first.skip
        is_shrunk = dict(main.sizes) != main.source.published
        others: Iterable[Recipe] = ()
        if stop.cause == Cause.UNSUPPORTED and not first.remote.first:
            others = syllabus.smaller(main)
        elif stop.cause in RAISED and stop.stage == "kernel" and is_shrunk:
            others = syllabus.larger(main)
        for sitting in chain([first], filter(None, map(self._examiner.sit, others))):
            if sitting.results:
                if sitting.failure:
                    raise self._explained(sitting)
                if sitting is not first:
                    where = f"it was judged at {sitting.exam.described}"
                    self._examiner.notes.append(f"{where}, as at the usual sizes {stop.reason}")
                return sitting
        is_refusal = is_shrunk and stop.exception in _REFUSALS and stop.stage == "kernel"
        if stop.status == "skip" or stop.cause == Cause.MEMORY or is_refusal:
            reason = stop.reason + "; it takes no size that can be afforded here" * (stop.cause in RAISED)
            raise Decided("unjudged", stop.cause, reason, stop.source)
        raise self._explained(first)

    def _sit_probe(self, recipe: Recipe) -> Sitting | None:
        if not (sitting := self._examiner.sit(recipe)):
            return None
        failure = sitting.failure
        is_too_slow = failure and failure.cause == Cause.TIMEOUT and recipe.shape == "long"
        if failure and not (is_too_slow or failure.cause == Cause.MEMORY):
            raise self._explained(sitting)
        # Other values at the same sizes take no more time or memory.
        is_excused = (failure or sitting.skip.cause != Cause.REFUSED) and recipe.values == "redrawn"
        if not sitting.results and is_excused:
            if recipe.config is None:
                why = (failure or sitting.skip).reason
                self._examiner.notes.append(f"not tried at {sitting.exam.described}: {why}")
            return None
        return sitting

    def _try_each_config(self) -> None:
        """Another GPU's autotuner may pick any, and one that leaves work out is likely to be the fastest."""
        tuned = [each for each in self._passed if each.config_count > 1 and each.recipe.values == "redrawn"]
        first_of = {each.recipe.shape: each for each in reversed(tuned)}
        for sitting in filter(None, (first_of.get("ragged") or first_of.get("usual"), first_of.get("long"))):
            if (count := sitting.config_count) > MOST_CONFIGS:
                self._examiner.notes.append(f"{MOST_CONFIGS} of its {count} autotune configs were tried")
            for index in range(min(count, MOST_CONFIGS)):
                self._sit_probe(replace(sitting.recipe, config=index))

    def _explained(self, sitting: Sitting) -> Decided:
        return explained(sitting, self._examiner, self._candidate)

    def _shown(self, text: str) -> str:
        """Returns the text with the candidate's files as its author knows them, and no advice on cases."""
        candidate, text = self._candidate, without_advice(text)
        if candidate.folder:
            return text.replace(f"{candidate.folder}/", f"{candidate.name}:")
        return text.replace(str(candidate.file), candidate.name)


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
