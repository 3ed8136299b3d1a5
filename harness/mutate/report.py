"""What a mutation run found: the survivors on the terminal, and every mutant in JSON."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from harness.mutate.records import CaseMutants, Fate, Outcome, score, tally
from harness.report.terminal import aligned, print_lines
from harness.report.text import counted, one_line
from harness.results.coverage import spans
from harness.results.files import replacing
from harness.results.records import SEVERITY
from harness.trial.result import shown

FORMAT_VERSION = 1
_CONTEXT = 24  # characters shown on each side of what a mutant changes


def print_case(case: CaseMutants, console: Console) -> None:
    print_lines([*_case_lines(case), Text()], console)


def print_summary(cases: Sequence[CaseMutants], min_score: float, console: Console) -> None:
    fates = tally(outcome for case in cases for outcome in case.outcomes)
    if failing := sum(case.failure is not None for case in cases):
        line = Text.assemble(("FAILED", "bold red"), f"  {counted(failing, 'case')} with no mutant in it")
    elif (percent := score(fates)) is None:
        line = Text.assemble(("NO MUTANTS", "bold red"), "  there is nothing to score")
    else:
        below = f", which is below {min_score:g}%" if percent < min_score else ""
        # Rounded down, so that a score never reads as the minimum that it misses.
        line = Text(f"Score {int(percent * 10) / 10:g}%{below}", "bold red" if below else "bold")
        line.append(f": {_in_words(fates)}", "not bold default")
    print_lines([line], console)


def write_json(cases: Sequence[CaseMutants], path: Path) -> None:
    everything = {
        "format": FORMAT_VERSION,
        **_counts([outcome for case in cases for outcome in case.outcomes]),
        "cases": [
            {"name": case.name, "points": case.points, "fails_unmutated": case.failure and case.failure.id}
            | _counts(case.outcomes)
            for case in cases
        ],
        "mutants": [{"case": case.name} | as_json(outcome) for case in cases for outcome in case.outcomes],
    }
    with replacing(path) as file:
        file.write(json.dumps(everything, indent=1) + "\n")


def as_json(outcome: Outcome) -> dict[str, Any]:
    mutant = outcome.mutant
    return {
        "file": shown(mutant.file),
        **{name: getattr(mutant, name) for name in ("line", "function", "kind", "before", "after")},
        **{name: getattr(outcome, name) for name in ("fate", "reached", "point", "cause", "tried")},
    }


def _counts(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    fates = tally(outcomes)
    names: tuple[Fate, ...] = ("killed", "survived", "equivalent", "not-compiled")
    return {fate.replace("-", "_"): fates[fate] for fate in names} | {"score": score(fates)}


def _case_lines(case: CaseMutants) -> Iterator[Text]:
    name = (one_line(case.name), "bold")
    if case.failure:
        gravest = max(case.failure.rows, key=lambda row: SEVERITY[row.status])
        yield Text.assemble(name, "  fails with no mutant in it, so none was tried")
        yield Text(one_line(f"  at {case.failure.id}: {gravest.reason}"))
    elif not case.outcomes:
        why = "it launched no kernel whose source can be mutated" if case.points else "no point of it ran"
        yield Text.assemble(name, f"  has no mutants: {why}")
    else:
        yield Text.assemble(
            name, f"  {_in_words(tally(case.outcomes))}, over {counted(case.points, 'point')}"
        )
    survivors = (outcome for outcome in case.outcomes if outcome.fate == "survived")
    for file, outcomes in groupby(survivors, key=lambda outcome: outcome.mutant.file):
        yield Text(f"  {one_line(shown(file))}", "cyan")
        yield from _survivor_lines(list(outcomes))


def _survivor_lines(survivors: Sequence[Outcome]) -> Iterator[Text]:
    rows = [
        ("", str(mutant.line), mutant.kind, "  ->  ".join(_around_the_change(mutant.before, mutant.after)))
        for mutant in (outcome.mutant for outcome in survivors if outcome.reached)
    ]
    yield from aligned([[Text(one_line(cell)) for cell in row] for row in rows], range(1, 2))
    if lines := [outcome.mutant.line for outcome in survivors if not outcome.reached]:
        yield Text(f"    {len(lines)} on lines that no point reached: {', '.join(spans(lines))}")


def _around_the_change(before: str, after: str) -> list[str]:
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    start, cut = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    return [
        "..." * bool(start) + text[start : len(text) - cut] + "..." * bool(cut) for text in (before, after)
    ]


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _in_words(fates: Counter[Fate]) -> str:
    uncounted: dict[Fate, str] = {"equivalent": "equivalent", "not-compiled": "did not compile"}
    others = ", ".join(f"{fates[fate]} {words}" for fate, words in uncounted.items() if fates[fate])
    return f"{fates['killed']} killed, {fates['survived']} survived" + f" ({others})" * bool(others)
