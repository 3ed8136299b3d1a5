import io
import math
from contextlib import redirect_stdout
from xml.etree import ElementTree

import pandas
import pytest
from rich.console import Console
from support.results import auto, point, row, run_info, skipped, tier, write_run

from harness.errors import UsageError
from harness.gate import accept, compare
from harness.report import write_reports
from harness.report.github import publish
from harness.report.junit import point_tests, write_junit
from harness.report.markdown import render_summary
from harness.report.page import write_page
from harness.report.page.data import packed_lines
from harness.report.page.details import packed_details
from harness.report.summary import Summary
from harness.report.table import to_frame, write_csv
from harness.report.terminal import print_changes, print_report
from harness.results.changes import Change, Changes
from harness.results.files import CSV, JUNIT, MARKDOWN, REPORTS
from harness.results.records import Excerpt, Row

AWKWARD = '=1+1, "x" | <b>\x00\x1b[31m 50%\n::second line'
RESULTS = [
    point(row(against="eager", tiers=[auto(), tier(0.0005), tier(), tier(0.0002)]), row(rel_rms=math.inf)),
    point(row("fail", reason=AWKWARD), dtype="float16", line=7),
    point(Row(status="error", cause="crash", reason="SIGSEGV", detail="```\nin kernel"), case="<a|b>"),
    point(row("warn"), case="doubtful"),
    skipped(case="big"),
]


@pytest.fixture
def run(tmp_path):
    write_reports(write_run(tmp_path, RESULTS))
    return tmp_path


def test_the_csv_loads_in_pandas_with_the_frames_rows_and_columns(run):
    loaded, frame = pandas.read_csv(run / CSV), to_frame(RESULTS)
    assert list(loaded.columns) == list(frame.columns)
    for column in ("id", "status", "elements", "rel_rms", "mismatch_fraction", "tier4_measured"):
        pandas.testing.assert_series_equal(loaded[column], frame[column])
    assert loaded.loc[0, ["mismatch_fraction", "auto_score", "tier4_measured"]].tolist() == [
        0.0005,
        1,
        0.0002,
    ]
    assert loaded.reason[2] == '\'=1+1, "x" | <b>\\x00 50% ::second line'


def test_a_frame_of_no_results_still_has_its_columns():
    assert {"id", "status", "rel_rms"} <= set(to_frame([]).columns)


def test_junit_counts_agree_with_its_tests(run):
    root = ElementTree.parse(run / JUNIT).getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert [len(root.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")] == [
        5,
        1,
        1,
        1,
    ]
    assert RESULTS[1].rerun in root.find(".//failure").text
    assert "CPU stood in" in root.find(".//property").get("value")


@pytest.mark.parametrize(
    ("result", "options", "tag"),
    [(point(), {"state": "running"}, "error"), (point(row("warn")), {"strict": True}, "failure")],
)
def test_junit_is_not_green_when_the_run_is_not(tmp_path, result, options, tag):
    write_reports(write_run(tmp_path, [result], **options))
    assert len(ElementTree.parse(tmp_path / JUNIT).findall(f".//{tag}")) == 1


def test_a_tripped_gate_reaches_junit_and_the_summary(tmp_path):
    accept(write_run(tmp_path, [point()]), tmp_path / "baseline.csv")
    write_run(tmp_path, [point(row(rel_rms=0.01))])
    write_reports(tmp_path, compare(tmp_path, tmp_path / "baseline.csv"))
    assert ElementTree.parse(tmp_path / JUNIT).find(".//failure").get("message").startswith("1 worse")
    markdown = (tmp_path / MARKDOWN).read_text()
    assert "## Kernel numerics: GATE TRIPPED" in markdown and "PASSED" not in markdown


def test_a_gate_with_nothing_to_compare_leaves_no_green_report(tmp_path):
    write_reports(write_run(tmp_path, [point()]), Changes("baseline.csv", notes=["another seed"]))
    failure = ElementTree.parse(tmp_path / JUNIT).find(".//failure")
    assert failure.get("message").startswith("NOTHING TO GATE") and failure.text == "another seed"
    markdown = (tmp_path / MARKDOWN).read_text()
    assert "## Kernel numerics: NOTHING TO GATE" in markdown and "PASSED" not in markdown


def test_markdown_and_junit_tell_of_the_unrounded_run_and_of_loose_tiers(tmp_path):
    excerpt = Excerpt(first=7, blamed=7, lines=["  y = x.half()"])
    blamed = row("fail", cause="precision", source="k.py:7", excerpt=excerpt)
    no_form = Row(
        status="skip", tensor="out", against="unrounded", cause="too-large", reason="out: too large"
    )
    loose = row(cause="loose-tiers", reason="would accept all zeros")
    results = [point(blamed, row(against="unrounded"))]
    results += [point(loose, no_form, case="wide", dims={"n": size}) for size in (1, 2)]
    write_reports(write_run(tmp_path, results))

    markdown = (tmp_path / MARKDOWN).read_text()
    assert "cause: precision\nsource: k.py:7: y = x.half()\n```" in markdown
    assert "| skip | the unrounded comparison at 2 points | too large |" in markdown
    assert markdown.count("would accept all zeros") == 1
    junit = ElementTree.parse(tmp_path / JUNIT)
    assert "(precision): too far off\nsource: k.py:7: y = x.half()" in junit.find(".//failure").text
    assert junit.getroot().get("skipped") == "0"
    assert junit.find(".//system-out").text.startswith("skip out vs unrounded (too-large)")


def test_any_text_in_a_name_or_an_exception_gives_complete_reports(monkeypatch):
    odd = "caf\udce9\ud800\x00\uffff]]>"
    texts = dict.fromkeys(("tensor", "reason", "detail", "source", "tensor_dtype"), odd)
    failing = row("fail", excerpt=Excerpt(first=1, blamed=1, lines=[odd]), **texts)
    rows = [failing, Row(status="skip", reason=odd), row(tensor=odd, cause="loose-tiers")]
    results = [
        point(*rows, case=odd, dtype=odd, dims={odd: 1}, probe=probe, backend=odd) for probe in ("", odd)
    ]
    changes = Changes(odd, [Change("broken", odd, 0, odd, odd, odd, odd, odd)], incomplete=odd, notes=[odd])
    summary = Summary(
        results, run_info().model_copy(update={"command": odd, "versions": {odd: odd}}), changes
    )

    table, junit, page, screen = (io.StringIO() for _ in range(4))
    write_csv(table, results, summary.most_tiers)
    write_junit(junit, point_tests(results, False), summary, changes)
    write_page(page, [(packed_lines(results), packed_details(results, 1))], summary, changes)
    print_report(summary, Console(file=screen))
    print_changes(changes, Console(file=screen))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    with redirect_stdout(io.StringIO()) as log:
        publish(summary, changes)
    for text in (
        render_summary(summary, changes),
        *(each.getvalue() for each in (table, junit, page, screen, log)),
    ):
        assert rb"caf\udce9\ud800\x00" in text.encode().replace(b"\\\\", b"\\")
    assert len(ElementTree.fromstring(junit.getvalue()).findall(".//failure")) == 3


def test_markdown_keeps_names_and_tracebacks_as_text(run):
    text = (run / MARKDOWN).read_text()
    assert "## Kernel numerics: FAILED" in text and "CPU stood in" in text
    assert "| &lt;a\\|b&gt; |  | 1 error |" in text
    assert "````text\n<a|b>" in text


def test_rebuilding_gives_the_same_bytes_and_spares_a_foreign_file(run):
    before = [(run / name).read_bytes() for name in REPORTS]
    write_reports(run)
    assert [(run / name).read_bytes() for name in REPORTS] == before
    (run / MARKDOWN).write_text("my notes")
    with pytest.raises(UsageError, match=r"summary\.md would be overwritten"):
        write_reports(run)


def test_in_actions_the_summary_is_appended_and_findings_point_at_the_case(run, monkeypatch, capsys):
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    publish(write_reports(run))
    assert capsys.readouterr().out == ""

    step = run / "step.md"
    step.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(step))
    publish(write_reports(run))
    assert step.read_text() == f"earlier\n{(run / MARKDOWN).read_text()}\n"
    crash, failure, warning = capsys.readouterr().out.splitlines()
    assert failure.startswith("::error file=cases/norm.yaml,line=1,title=norm%3A out wrong")
    assert "50%25%0A::second line" in failure
    assert "SIGSEGV" in crash and warning.startswith("::warning file=cases/doubtful.yaml")


def test_ten_annotations_of_a_level_go_to_the_worst_and_the_rest_are_counted(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    results = [
        point(row(status), case=f"{status}{count}", dims={"n": size})
        for status in ("warn", "fail")
        for count in range(1, 13)
        for size in range(count)
    ]
    results.append(point(Row(status="error", cause="crash"), case="crashes"))
    items = [Change(kind, "a[n=1]", 0, "pass", "other") for kind in ("new", "gone", "broken")]
    publish(Summary(results), Changes("baseline.csv", items, compared=True))
    *shown, rest = capsys.readouterr().out.splitlines()
    assert [line.partition("title=")[2].partition("%3A")[0] for line in shown] == [
        *("gate", "gate", "crashes"),
        *(f"fail{count}" for count in range(12, 5, -1)),
        *(f"warn{count}" for count in range(12, 2, -1)),
    ]
    assert "1 broken" in shown[0] and "1 gone" in shown[1]
    assert rest.startswith("::notice title=5 more errors and 2 more warnings::")
