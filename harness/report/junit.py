"""junit.xml: a suite for each case, a test for each point."""

from collections import Counter
from collections.abc import Iterable
from html import escape
from itertools import islice
from typing import TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.report.summary import Summary
from harness.report.text import blamed_code, one_line, printable
from harness.results.changes import REGRESSIONS, Changes
from harness.results.records import SEVERITY, PointResult, Row, Status


def point_tests(results: Iterable[PointResult], strict: bool) -> list[str]:
    tags = _tags(strict)
    return [_point_test(result, tags) for result in results]


def _tags(strict: bool) -> dict[Status, str]:
    tags: dict[Status, str] = {"fail": "failure", "error": "error", "skip": "skipped", "xfail": "skipped"}
    return tags | {"warn": "failure"} if strict else tags


def write_junit(file: TextIO, tests: Iterable[str], summary: Summary, changes: Changes | None) -> None:
    """`tests` are the `point_tests` of the results that were summarised."""
    tags = _tags(bool(summary.info and summary.info.selection.strict))
    about_run = _run_tests(summary, changes)
    run_statuses = Counter(status for status, _ in about_run)

    def opening(tag: str, name: str, statuses: Counter[Status]) -> str:
        counts = Counter(map(tags.get, statuses.elements()))
        return (
            f'<{tag} name="{_attribute(name)}" tests="{statuses.total()}" '
            f'failures="{counts["failure"]}" errors="{counts["error"]}" skipped="{counts["skipped"]}">\n'
        )

    device = f'<property name="device" value="{_attribute(summary.device)}"/>'
    file.write('<?xml version="1.0" encoding="utf-8"?>\n')
    file.write(opening("testsuites", "kernel-harness", summary.statuses + run_statuses))
    remaining = iter(tests)
    for case in summary.cases:
        statuses = case.declared + case.probes
        file.write(opening("testsuite", case.name, statuses))
        file.write(f"<properties>{device}</properties>\n")
        file.writelines(islice(remaining, statuses.total()))
        file.write("</testsuite>\n")
    if about_run:
        file.write(opening("testsuite", "harness", run_statuses))
        file.writelines(tostring(test, "unicode") + "\n" for _, test in about_run)
        file.write("</testsuite>\n")
    file.write("</testsuites>\n")


def _point_test(result: PointResult, tags: dict[Status, str]) -> str:
    name = f"{result.id} seed {result.seed}" if result.seed else result.id
    opening = (
        f'<testcase classname="{_attribute(result.case)}" name="{_attribute(name)}" '
        f'file="{_attribute(result.file)}" line="{result.line}" time="{result.seconds:.3f}"'
    )
    rows = [row for row in result.rows if row.status != "pass"]
    if not rows:
        return f"{opening} />\n"
    rows.sort(key=lambda row: (-SEVERITY[row.status], row.against != "host"))  # float64's reason says more
    story = escape(printable("\n".join([*map(_told, rows), f"rerun: {result.rerun}"])), quote=False)
    if not (tag := tags.get(result.status)):
        return f"{opening}><system-out>{story}</system-out></testcase>\n"
    about = f'message="{_attribute(rows[0].reason)}" type="{rows[0].cause or rows[0].status}"'
    return f"{opening}><{tag} {about}>{story}</{tag}></testcase>\n"


def _attribute(text: str) -> str:
    return escape(one_line(text), quote=False).replace('"', "&quot;")


def _told(row: Row) -> str:
    subject = f" {row.tensor}" * bool(row.tensor) + f" vs {row.against}" * bool(row.against)
    cause = f" ({row.cause})" if row.cause else ""
    source = ": ".join(filter(None, ["source", row.source, blamed_code(row.excerpt)])) if row.source else ""
    return "\n".join(
        filter(None, [f"{row.status}{subject}{cause}: {row.reason}", source, row.detail])
    ).rstrip()


def _run_tests(summary: Summary, changes: Changes | None) -> list[tuple[Status, Element]]:
    """Returns failing tests for a cut-off run and a gate that does not hold, which would else look green."""
    tests: list[tuple[Status, Element]] = []
    if summary.incomplete:
        test = Element("testcase", classname="harness", name="the run is complete")
        SubElement(test, "error", message=summary.incomplete, type="incomplete")
        tests.append(("error", test))
    if changes and not changes.held:
        test = Element("testcase", classname="harness", name="the gate holds")
        told = (one_line(f"{each.kind}: {each.told}") for each in changes.items if each.kind in REGRESSIONS)
        message = changes.totals if changes.tripped else f"{changes.verdict}: {changes.totals}"
        failure = SubElement(test, "failure", message=one_line(message))
        failure.set("type", "regression" if changes.tripped else "nothing-compared")
        failure.text = "\n".join([*told, *map(one_line, changes.notes)])
        tests.append(("fail", test))
    return tests
