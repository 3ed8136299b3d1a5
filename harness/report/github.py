"""In GitHub Actions: the step's summary, and annotations at each case's line."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness.report.markdown import render_changes, render_summary
from harness.report.summary import Summary
from harness.report.text import printable
from harness.results.changes import REGRESSIONS, Change, Changes

_MAX_ANNOTATIONS = 50  # all that GitHub shows for a job


def publish(summary: Summary, changes: Changes | None = None) -> None:
    """Sends the step summary and the annotations to GitHub Actions. Does nothing elsewhere."""
    if _annotating() or os.environ.get("GITHUB_STEP_SUMMARY"):
        _send(render_summary(summary, changes), [*_findings(summary), *_regressions(changes)])


def publish_changes(changes: Changes) -> None:
    _send(render_changes(changes), list(_regressions(changes)))


def _annotating() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _send(markdown: str, annotations: list[str]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(markdown + "\n")
        except OSError as error:  # a lost summary must not change the run's exit status
            print(f"{path}: cannot append the step summary: {error.strerror}", file=sys.stderr)
    if _annotating():
        for annotation in islice(annotations, _MAX_ANNOTATIONS):
            print(annotation)


def _findings(summary: Summary) -> Iterator[str]:
    for finding in summary.findings:
        example = finding.examples[0]
        level = "warning" if finding.status == "warn" else "error"
        message = f"{example.id}\n{example.told}\nrerun: {example.rerun}"
        yield _annotation(level, message, f"{finding.case}: {finding.headline}", finding.file, finding.line)


def _regressions(changes: Changes | None) -> Iterator[str]:
    if changes is None:
        return
    if changes.incomplete:
        yield _annotation("error", changes.incomplete, title="gate: incomplete run")
    places: dict[tuple[str, str, int], list[Change]] = {}
    for change in changes.items:
        if change.kind in REGRESSIONS:
            places.setdefault((change.kind, change.file, change.line), []).append(change)
    for (kind, file, line), items in places.items():
        yield _annotation("error", items[0].told, title=f"gate: {len(items)} {kind}", file=file, line=line)


def _annotation(level: str, message: str, title: str, file: str = "", line: int = 0) -> str:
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
