"""In GitHub Actions: the step's summary, and annotations at each case's line."""

import os
import sys
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

from harness.report.changes import worst_first
from harness.report.markdown import render_changes, render_summary
from harness.report.summary import Summary
from harness.report.text import counted, printable
from harness.results.changes import REGRESSIONS, Changes
from harness.results.records import SEVERITY

_MAX_ANNOTATIONS = 10  # all that GitHub shows of one level for a step


class _Annotation(NamedTuple):
    level: Literal["error", "warning", "notice"]
    title: str
    message: str
    file: str = ""
    line: int = 0


def publish(summary: Summary, changes: Changes | None = None) -> None:
    """Sends the step summary and the annotations to GitHub Actions. Does nothing elsewhere."""
    if _annotating() or os.environ.get("GITHUB_STEP_SUMMARY"):
        # Regressions first: a finding may be one that the baseline already has.
        _send(render_summary(summary, changes), [*_regressions(changes), *_findings(summary)])


def publish_changes(changes: Changes) -> None:
    _send(render_changes(changes), list(_regressions(changes)))


def _annotating() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _send(markdown: str, annotations: list[_Annotation]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(markdown + "\n")
        except OSError as error:  # a lost summary must not change the run's exit status
            print(f"{path}: cannot append the step summary: {error.strerror}", file=sys.stderr)
    if _annotating():
        for annotation in _rationed(annotations):
            print(_command(annotation))


def _rationed(annotations: list[_Annotation]) -> Iterator[_Annotation]:
    """Yields the first of each level, then a count of the rest as a notice, which has its own allowance."""
    rest = []
    for level in ("error", "warning"):
        alike = [annotation for annotation in annotations if annotation.level == level]
        yield from alike[:_MAX_ANNOTATIONS]
        if len(alike) > _MAX_ANNOTATIONS:
            rest.append(counted(len(alike) - _MAX_ANNOTATIONS, f"more {level}"))
    if rest:
        yield _Annotation("notice", " and ".join(rest), "GitHub shows only the worst. See report.html.")


def _findings(summary: Summary) -> Iterator[_Annotation]:
    """Yields the findings, worst first."""
    for finding in sorted(summary.findings, key=lambda each: (-SEVERITY[each.status], -each.points)):
        example = finding.examples[0]
        yield _Annotation(
            "warning" if finding.status == "warn" else "error",
            f"{finding.case}: {finding.headline}",
            "\n".join([example.id, example.told, *finding.blame, f"rerun: {example.rerun}"]),
            finding.file,
            finding.line,
        )


def _regressions(changes: Changes | None) -> Iterator[_Annotation]:
    """Yields why the gate does not hold, worst first."""
    if changes is None or changes.held:
        return
    if changes.incomplete:
        yield _Annotation("error", "gate: incomplete run", changes.incomplete)
    if not changes.tripped:
        yield _Annotation(
            "error", f"gate: {changes.verdict.lower()}", "\n".join([changes.totals, *changes.notes])
        )
    regressions = (change for change in changes.items if change.kind in REGRESSIONS)
    for items in worst_first(regressions, attrgetter("kind", "file", "line")):
        first = items[0]
        yield _Annotation("error", f"gate: {len(items)} {first.kind}", first.told, first.file, first.line)


def _command(annotation: _Annotation) -> str:
    level, title, message, file, line = annotation
    properties = {"file": file and _in_workspace(file), "line": str(line or ""), "title": title}
    given = {name: _escaped(value) for name, value in properties.items() if value}
    escaped = (f"{name}={text.replace(':', '%3A').replace(',', '%2C')}" for name, text in given.items())
    return f"::{level} {','.join(escaped)}::{_escaped(message)}"


def _in_workspace(file: str) -> str:
    """The file's path from the repository's root, which is how GitHub places an annotation."""
    workspace, path = os.environ.get("GITHUB_WORKSPACE"), Path(file).absolute()
    return str(path.relative_to(workspace)) if workspace and path.is_relative_to(workspace) else file


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
