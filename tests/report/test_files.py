import math
from xml.etree import ElementTree

import pandas
import pytest
from support.results import auto, point, row, skipped, tier, write_run

from harness.errors import UsageError
from harness.gate import accept, compare
from harness.report import write_reports
from harness.report.github import publish
from harness.report.table import to_frame
from harness.results.files import CSV, JUNIT, MARKDOWN, REPORTS
from harness.results.records import Row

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
    assert "GATE TRIPPED" in (tmp_path / MARKDOWN).read_text()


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
    failure, crash, warning = capsys.readouterr().out.splitlines()
    assert failure.startswith("::error file=cases/norm.yaml,line=1,title=norm%3A out wrong")
    assert "50%25%0A::second line" in failure
    assert "SIGSEGV" in crash and warning.startswith("::warning file=cases/doubtful.yaml")
