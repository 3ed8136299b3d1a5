"""`--sanitize`. The XML files in `sanitized/` are the canary's reports from an H100, with a shorter path."""

import re
from pathlib import Path

import pytest
import torch
from support.runs import case, write_project
from support.trials import point_of, trial_of, with_backward

import harness
from harness.errors import UsageError
from harness.results.records import Device, Row
from harness.session import sanitizing
from harness.workers.options import Options
from harness.workers.sanitizer import tools
from harness.workers.sanitizer.jobs import run_bare
from harness.workers.sanitizer.reports import CANARY, TOOLS, read_report, rows_for
from harness.workers.sanitizer.tools import MOST_RECORDS, Check, checks_from

FOLDER = Path(__file__).with_name("sanitized")


@pytest.fixture
def report(tmp_path):
    """Reads a report made of the recorded record: a `c` is the canary's, and a `k` a user's kernel's."""

    def read(tool, letters, change=lambda record: record):
        text = (FOLDER / f"{tool}.xml").read_text()
        (canary,) = re.findall(r"<record>.*</record>", text, re.DOTALL)
        records = {"c": canary, "k": change(canary.replace(CANARY, "scale"))}
        (tmp_path / "report.xml").write_text(text.replace(canary, "".join(map(records.get, letters))))
        return read_report(tmp_path / "report.xml")

    return read


@pytest.mark.parametrize(
    ("tool", "status", "cause", "line", "words"),
    [
        ("memcheck", "fail", "out-of-bounds", 4, "Invalid __global__ read of size 4 bytes"),
        ("racecheck", "fail", "race", 5, "Race condition, write in scale"),
        ("initcheck", "warn", "unwritten", 6, "Uninitialized __global__ memory read"),
    ],
)
def test_a_fault_is_one_row_of_its_own_point(report, tool, status, cause, line, words):
    before, faulty, after = checks_from(tool, report(tool, "ckkkcc"), [None] * 3)
    (row,) = rows_for(tool, faulty.records)
    assert (before.records, after.records) == ([], [])
    assert (row.status, row.cause, Path(row.source).name) == (status, cause, f"canary.cu:{line}")
    assert words in row.reason


def test_a_race_names_both_lines(report):
    records, _ = report("racecheck", "kc", lambda record: record.replace("<line>5", "<line>9", 1))
    assert re.search(
        r"canary.cu:9 and write in scale at \S+canary.cu:5", rows_for("racecheck", records)[0].reason
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record.replace("canary.cu", "kernel.py"),
        lambda record: re.sub("<path>.*</path>", "", record),
        lambda record: record.replace("Error", "Warning"),
    ],
    ids=["in Triton", "in a library", "within a warp"],
)
def test_a_race_that_may_be_none_of_the_users_is_a_warning(report, change):
    records, _ = report("racecheck", "kc", change)
    assert [row.status for row in rows_for("racecheck", records)] == ["warn"]


def test_a_race_in_cpp_that_a_python_file_holds_fails(report, tmp_path):
    (file := tmp_path / "inline.py").write_text('SOURCE = """' + "code;\n" * 9 + '"""')
    records, _ = report("racecheck", "kc", lambda record: re.sub("<path>.*<", f"<path>{file}<", record))
    assert [(row.status, row.source) for row in rows_for("racecheck", records)] == [("fail", f"{file}:5")]


def test_a_tool_that_misses_the_canary_is_not_believed(report):
    with pytest.raises(UsageError, match="memcheck reported 1 of 2 planted faults"):
        checks_from("memcheck", report("memcheck", "c"), [None] * 2)


@pytest.mark.parametrize(
    ("letters", "covered"),
    [("c" + "k" * (MOST_RECORDS - 1), 2), ("k" * (MOST_RECORDS - 2) + "ck", 1)],
    ids=["filled by the second", "filled by the first"],
)
def test_the_points_after_a_full_report_are_left_to_run_again(report, letters, covered):
    assert len(checks_from("initcheck", report("initcheck", letters), [None] * 3)) == covered


def test_a_tool_that_was_stopped_is_a_warning_and_no_check():
    with point_of(abs, abs, backward=False) as point:
        result = trial_of(point, unrounded=False)[1]
    checks = {"memcheck": Check([]), "racecheck": Check([], Row(status="error", reason="it timed out"))}
    result = sanitizing.with_checks(point, result, checks)
    assert (result.status, result.checks[-1]) == ("warn", "memcheck")
    assert result.rows[-1].reason == "racecheck did not check the whole point: it timed out"


def test_a_finding_fails_its_point_and_spares_its_probes(tmp_path, monkeypatch, report):
    records, _ = report("memcheck", "kc")

    def run_tools(program, tasks, timeout):
        return [{"memcheck": Check(records * (task.point.case.name == "wrong"))} for task in tasks]

    monkeypatch.setattr(sanitizing, "run_tools", run_tools)
    monkeypatch.setattr(sanitizing, "BATCH", 3)
    monkeypatch.setattr(sanitizing, "_require_tools", lambda device, options: "")
    write_project(tmp_path, [case(name, probes={"only": ["values"]}) for name in ("right", "wrong")])
    rows = harness.run(tmp_path / "cases.yaml", device="cpu", in_process=True, probe=True, sanitize=True)
    right, wrong = (rows[rows.case == name] for name in ("right", "wrong"))
    assert right.id.nunique() > 3 and "fail" not in set(right.status)
    assert wrong.id.nunique() == 1 and set(wrong[wrong.status == "fail"].cause) == {"out-of-bounds"}
    assert all(
        "memcheck" in checks and "--sanitize" in rerun for checks, rerun in wrong[["checks", "rerun"]].values
    )


@pytest.mark.parametrize(
    ("options", "message"), [({"in_process": True}, "excludes --in-process"), ({}, "needs a GPU")]
)
def test_it_is_refused_where_it_cannot_run(options, message):
    with pytest.raises(UsageError, match=message):
        sanitizing.Sanitizer(Device(kind="cpu", name="any"), Options(sanitize=True, **options))


def test_a_bare_run_goes_backward_too_and_returns_what_stopped_it():
    def stopped(backward):
        with point_of(with_backward(abs, backward), abs) as point:
            return run_bare(point, torch.device("cpu"), lambda stage: None)[1]

    assert stopped(lambda x, upstream: upstream) is None
    assert "ZeroDivisionError" in stopped(lambda x, upstream: 1 / 0).reason


def test_a_missing_tool_is_named(monkeypatch):
    monkeypatch.setattr(tools.shutil, "which", lambda *args, **kwargs: None)
    with pytest.raises(UsageError, match="needs compute-sanitizer"):
        tools.find_sanitizer()


@pytest.mark.gpu
def test_faults_that_leave_the_values_right_are_found_with_their_lines():
    in_cuda = {
        "overrun": ("fail", "out-of-bounds", "doubling.cu:6"),
        "unwritten": ("warn", "unwritten", "doubling.cu:7"),
        "inlined": ("fail", "out-of-bounds", "doubling.cu:8"),
        "race": ("fail", "race", "doubling.cu:9"),
    }
    expected = {(name, fault, *row) for name in ("cuda", "extension") for fault, row in in_cuda.items()} | {
        ("triton", "overrun", "fail", "out-of-bounds", "doubling.py:25"),
        ("triton", "unwritten", "warn", "unwritten", "doubling.py:27"),
        ("torch", "unwritten", "warn", "unwritten", ""),
    }
    rows = harness.run(FOLDER / "cases.yaml", device="cuda", sanitize=True, unrounded="off").fillna("")
    assert all(set(TOOLS) <= set(checks.split()) for checks in rows.checks)
    found = rows[rows.reason.str.startswith(TOOLS)].itertuples()
    assert expected == {
        (row.case, re.search(r"fault=(\w+)", row.id)[1], row.status, row.cause, Path(row.source).name)
        for row in found
    }
