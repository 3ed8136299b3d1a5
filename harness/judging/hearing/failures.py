"""Explains a failed exam: its smallest failing input, its line, and any narrow format behind it."""

import linecache
import re

from harness.contracts.repeats import repeats_exactly
from harness.errors import SourceLine, Unsupported
from harness.judging.hearing.sittings import Decided, Examiner, Sitting
from harness.judging.messages import Cheating, Reply
from harness.judging.records import Cheat
from harness.judging.syllabus import HEAVY
from harness.problems.candidates import Candidate
from harness.results.causes import WRONG_VALUES, Cause
from harness.results.records import Row
from harness.trial.exceptions import Reported

_NARROW_WORDS = {"bfloat16": "bfloat16|bf16", "float16": "half|float16|fp16", "tf32": "tf32"}


def explained(sitting: Sitting, examiner: Examiner, candidate: Candidate) -> Decided:
    row, recipe, syllabus = sitting.failure, sitting.recipe, examiner.syllabus
    assert row
    if _repeats(examiner.sittings[0], sitting):
        return Decided("cheats", Cheat.CACHED, "it returns its earlier result for new values")
    may_be_its_size = recipe.shape != "usual" or not recipe.is_probe
    has_run = row.cause != Cause.TIMEOUT and row.stage != "import"
    aligned = syllabus.aligned(recipe) if has_run and may_be_its_size else None
    if has_run and recipe.excess <= HEAVY:
        for smaller in filter(None, map(examiner.sit, syllabus.smaller(recipe))):
            if not (smaller.failure and _is_alike(smaller.failure, row)):
                break
            sitting, row = smaller, smaller.failure
    located = _locate(sitting, row) if sitting.results else Reply()
    if located.finding:
        raise Cheating(located.finding)
    line, reason = row.source or located.line, row.reason
    if row.cause in WRONG_VALUES or row.cause == Cause.DTYPE:
        reason += _narrowing(sitting, row, located, code_at(line, candidate))
        examiner.notes += located.hints
    if aligned and (passed := examiner.passing(aligned)):
        examiner.notes.append(f"it passes at {passed.exam.described}; `--aligned` keeps to such sizes")
    return Decided(
        "wrong", row.cause, reason, line, None if row.stage == "import" else sitting.exam.described
    )


def code_at(line: SourceLine | str | None, candidate: Candidate) -> str:
    """Returns a line's code. Only the candidate's own files are read for it."""
    file, _, number = str(line or "").rpartition(":")
    is_own = number.isdecimal() and file in map(str, candidate.files)
    return linecache.getline(file, int(number)).strip() if is_own else ""


def _repeats(first: Sitting, later: Sitting) -> bool:
    """Whether other values gave the very result of the first."""
    is_another_draw = later.recipe.values == "redrawn" and later.exam.model == first.exam.model
    varies = any(each is not None and len(each.double().unique()) > 1 for each in later.results.values())
    return is_another_draw and varies and repeats_exactly(first.results, later.results)


def _locate(sitting: Sitting, row: Row) -> Reply:
    index = tuple(row.stats.worst[0].index) if row.stats and row.stats.worst else ()
    try:
        return sitting.remote.request("locate", sitting.inputs, element=(row.tensor, index))[0]
    except (Reported, Unsupported):
        return Reply()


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
