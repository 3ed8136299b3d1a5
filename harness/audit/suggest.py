"""Tiers that fit what was measured, as YAML. No torch."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context

from harness.audit.records import Accuracy, Suggestion
from harness.case.point import Point
from harness.case.schema import Case
from harness.report.text import counted, one_line
from harness.results.records import FAILING, PointResult

MARGIN = 2
MOST_REL_RMS = 0.5  # all zeros score 1

Run = tuple[Point, PointResult, list[Accuracy]]


def suggest(case: Case, runs: Sequence[Run], skipped: int) -> Suggestion:
    measured: dict[tuple[str, str], list[Accuracy]] = defaultdict(list)
    for point, _, tensors in runs:
        for tensor in tensors:
            measured[tensor.name, point.dtype].append(tensor)
    notes = [f"{counted(skipped, 'point')} cannot run here, and may need more."] if skipped else []
    broken = [result for _, result, tensors in runs if not tensors and result.status in FAILING]
    notes += [f"Not measured: {result.id}: {one_line(result.rows[0].reason)}" for result in broken[:1]]
    if not measured:
        return Suggestion(_comments([f"{case.name}: nothing was measured.", *notes]), complete=False)
    if any("same_as" in tier.against for tier in case.tolerances):
        notes.append("Keep the case's tiers against same_as beside these.")
    seeds = len({point.seed for point, _, _ in runs})
    heading = f"{case.name}: measured in {counted(len(runs), 'run')}, over {counted(seeds, 'seed')}."
    if all(run.needs_no_tolerance for tensor in measured.values() for run in tensor):
        verdict, tiers = "The automatic bound holds for every tensor.", ["- {auto: true}"]
    else:
        caveat = "They take that error as meant: a fault would be fitted too."
        verdict = f"Limits are {MARGIN} times the worst error seen. {caveat}"
        tiers = [line for key, tensor in measured.items() for line in _tiers(case, *key, tensor)]
    listed = any(tier.startswith("-") for tier in tiers)
    lines = [_comments([heading, verdict, *notes]), *(["tolerances:"] if listed else [])]
    complete = not broken and all(tier.startswith("-") for tier in tiers)
    return Suggestion("\n".join([*lines, *(f"  {tier}" for tier in tiers)]), complete)


def _tiers(case: Case, name: str, dtype: str, runs: list[Accuracy]) -> list[str]:
    has_other_dtypes = len(case.dtypes) > 1 or any("dtype" in row for row in case.shapes)
    selectors = f"for: {name}" + (f", when: {{dtype: {dtype}}}" if has_other_dtypes else "")
    if all(run.needs_no_tolerance for run in runs):
        return [f"- {{{selectors}, auto: true}}"] if runs[0].is_float else []
    rel_rms, max_abs = max(run.rel_rms for run in runs), max(run.max_abs for run in runs)
    if MARGIN * rel_rms > MOST_REL_RMS:
        return [f"# No tier fits {name} in {dtype}: its relative RMS error reaches {rel_rms:.2g}."]
    errors = {"max_rel_rms": rel_rms, "atol": max_abs}
    return [f"- {{{selectors}, against: host, {key}: {_limit(error)}}}" for key, error in errors.items()]


def _limit(error: float) -> str:
    """Returns the limit for this error as text: with the margin, and rounded up to two digits."""
    return f"{Context(2, ROUND_CEILING).create_decimal(MARGIN * error):f}"


def _comments(lines: list[str]) -> str:
    return "\n".join(f"# {line}" for line in lines)
