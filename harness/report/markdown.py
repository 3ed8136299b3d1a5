"""summary.md: the verdict, what changed, the findings, and a case-by-dtype matrix."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from harness.report.findings import Finding
from harness.report.summary import Summary
from harness.report.text import one_line, printable, tally
from harness.results.changes import KINDS, Changes

# GitHub drops a step's whole summary once it passes 1 MiB.
_MAX_FINDINGS = 30
_MAX_ROWS = 200
_MAX_CHANGES = 20  # of each kind
_MAX_CELL = 400
_MAX_BLOCK = 4000


def render_summary(summary: Summary, changes: Changes | None) -> str:
    lines = ["<!-- kernel-harness -->", f"## Kernel numerics: {summary.verdict}", "", summary.totals, ""]
    lines += [_escaped(summary.device), ""]
    if summary.incomplete:
        lines += [f"**Incomplete:** {summary.incomplete}.", ""]
    if changes:
        lines.append(render_changes(changes))
    for finding in summary.findings[:_MAX_FINDINGS]:
        lines.extend(_finding(finding))
    lines.extend(_rest(len(summary.findings) - _MAX_FINDINGS))
    lines.extend(_matrix(summary))
    notes = [(case.name, note) for case in summary.cases for note in case.notes]
    lines.extend(_table(("Case", "Note"), notes, _MAX_ROWS))
    excuses = [(each.status, each.extent, each.reason) for each in summary.excuses]
    lines.extend(_table(("Status", "Where", "Reason"), excuses, _MAX_CHANGES))
    return "\n".join(lines)


def render_changes(changes: Changes) -> str:
    lines = [f"### {changes.verdict}", "", _escaped(f"Against {changes.baseline}: {changes.totals}"), ""]
    for note in filter(None, [changes.incomplete, *changes.notes]):
        lines += [_escaped(note), ""]
    for kind in KINDS:
        rows = [(item.point, item.subject, item.before, item.after) for item in changes.of(kind)]
        lines.extend(_table((kind.capitalize(), "Tensor", "Before", "After"), rows, _MAX_CHANGES))
    return "\n".join(lines)


def _finding(finding: Finding) -> Iterator[str]:
    example = finding.examples[0]
    by_point = groupby(finding.examples, key=lambda each: each.id)
    story = ["\n  ".join([point, *(each.told for each in examples)]) for point, examples in by_point]
    yield from (f"**{finding.status.upper()}** {_escaped(f'{finding.case}: {finding.headline}')}", "")
    told = "\n".join([*story, example.detail[-_MAX_BLOCK // 2 :]])[:_MAX_BLOCK].rstrip()
    yield from _fenced("\n".join([told, *(one_line(line)[:_MAX_CELL] for line in finding.blame)]), "text")
    yield from _fenced(example.rerun, "sh")


def _matrix(summary: Summary) -> Iterator[str]:
    dtypes, cases = summary.dtypes, summary.failures_first
    rows = [(case.name, *(tally(case.by_dtype.get(dtype, {})) for dtype in dtypes)) for case in cases]
    return _table(("Case", *dtypes), rows, _MAX_ROWS)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], limit: int) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    if rows:
        yield from (line(header), "|" + "---|" * len(header), *map(line, rows[:limit]), "")
        yield from _rest(len(rows) - limit)


def _rest(count: int) -> list[str]:
    return [f"... and {count:,} more, in report.html.", ""] if count > 0 else []


def _escaped(text: str) -> str:
    text = one_line(text)
    text = text if len(text) <= _MAX_CELL else text[:_MAX_CELL] + "..."
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and names such as rms_norm read better bare.
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _fenced(text: str, language: str) -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, printable(text), fence, ""] if text else []
