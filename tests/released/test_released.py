"""What release 0.1.0 wrote still opens, and what it offered is still there. Only the public surface."""

import csv
import inspect
import json
import pkgutil
import re
import shutil
import signal
import sys
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import torch

import harness
from harness.cli.app import main

pytest_plugins = ["pytester"]

HERE = Path(__file__).parent
RELEASED = HERE / "project"
SURFACE = json.loads((HERE / "surface.json").read_text())
POINTS = json.loads((HERE / "points.json").read_text())
ON_CPU = "--device cpu --in-process"


def command(folder, line):
    """Calls the entry point in this process, and returns its status and output."""
    output = StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(output):
        patch.chdir(folder)
        patch.setattr(sys, "argv", ["harness", *line.split()])
        patch.setattr(sys, "path", list(sys.path))  # a kernel's folder is put on it
        patch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
        for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
            patch.delenv(name, raising=False)
        with pytest.raises(SystemExit) as ended:
            main()
    return ended.value.code, output.getvalue()


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def in_order(released, present):
    return [name for name in present if name in released] == list(released)


def assert_cells_are_the_released(path):
    released, rows = table(RELEASED / "results/results.csv"), table(path)
    assert in_order(released[0], rows[0])
    assert [{column: row[column] for column in released[0]} for row in rows] == released


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return shutil.copytree(RELEASED, tmp_path_factory.mktemp("released") / "project")


@pytest.fixture
def results(tmp_path):
    """A copy of the released folder, without the table that the tests compare with."""
    return shutil.copytree(RELEASED / "results", tmp_path / "results", ignore=shutil.ignore_patterns("*.csv"))


@pytest.fixture(scope="module")
def fresh(project):
    status, output = command(project, f"run verdicts.yaml keys.yaml --probe {ON_CPU} --out fresh")
    assert status == 1, output
    (project / "drawn.jsonl").rename(project / "fresh/drawn.jsonl")
    return project / "fresh"


def test_report_gives_the_same_cells_and_findings(project, results):
    assert command(project, f"report {results}")[0] == 0
    assert_cells_are_the_released(results / "results.csv")
    headlines = re.findall(r"^\*\*(?:FAIL|ERROR|WARN)\*\*.*", (results / "summary.md").read_text(), re.M)
    assert headlines == (HERE / "headlines.txt").read_text().splitlines()


def test_merge_takes_the_results(project, results, tmp_path):
    assert command(project, f"merge {results} --out {tmp_path}/merged")[0] == 0
    assert_cells_are_the_released(tmp_path / "merged/results.csv")


def test_resume_takes_the_folder(project, tmp_path):
    out = shutil.copytree(RELEASED / "results", tmp_path / "out")
    status, output = command(project, f"run verdicts.yaml --probe {ON_CPU} --resume --out {out}")
    assert status == 1, output
    before, after = (
        {(row["id"], row["status"]) for row in table(folder / "results.csv")}
        for folder in (RELEASED / "results", out)
    )
    assert before <= after


def test_the_baseline_holds_for_the_released_results(project, results):
    status, output = command(project, f"gate {results} --baseline baseline.csv")
    assert status == 0, output


def test_the_baseline_holds_for_a_fresh_run(project, fresh):
    status, output = command(project, f"gate {fresh} --baseline baseline.csv")
    assert status == 0, output


def test_a_fresh_run_has_the_columns_and_the_verdicts(project, fresh, tmp_path):
    assert in_order(table(RELEASED / "results/results.csv")[0], table(fresh / "results.csv")[0])
    assert command(project, f"accept {fresh} --baseline {tmp_path}/new.csv")[0] == 0
    old, new = table(RELEASED / "baseline.csv"), table(tmp_path / "new.csv")
    assert in_order(old[0], new[0])
    before, after = (
        {(row["id"], row["seed"], row["tensor"], row["against"], row["status"]) for row in rows}
        for rows in (old, new)
    )
    assert before - after == set()


def test_the_cases_give_the_same_ids_and_digests(fresh):
    points = json_lines(fresh / "results.jsonl")
    digests = {f"{point['id']} {point['seed']}": point["inputs_digest"] for point in points}
    # A family of probes may gain members.
    kept = {key: digest for key, digest in digests.items() if "]@" not in key or key in POINTS["digests"]}
    assert kept == POINTS["digests"]


def test_the_cases_draw_the_same_values(fresh):
    drawn = defaultdict(list)
    for label, checksum in json_lines(fresh / "drawn.jsonl"):
        drawn[label].append(checksum)
    changed = [
        label
        for label, checksums in POINTS["checksums"].items()
        if not all(pytest.approx(checksum, abs=1e-4) in drawn[label] for checksum in checksums)
    ]
    assert changed == []


def test_the_shrunk_case_still_fails(project, tmp_path):
    assert command(project, f"run shrunk {ON_CPU} --out {tmp_path}")[0] == 1
    failed = {
        (row["id"], row["tensor"]) for row in table(tmp_path / "results.csv") if row["status"] == "fail"
    }
    assert failed == {("tail_057803[float32-rows=1-n=1]", "out")}


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (f"run verdicts.yaml {ON_CPU} -k probed", 0),
        (f"run verdicts.yaml {ON_CPU} -k known", 0),
        (f"run verdicts.yaml {ON_CPU} -k mended", 0),
        (f"run verdicts.yaml {ON_CPU} -k mended --strict", 1),
        (f"run verdicts.yaml {ON_CPU} -k raises", 1),
        (f"run verdicts.yaml {ON_CPU} -k needs_gpu", 5),
        ("run missing.yaml", 2),
        ("list keys.yaml", 0),
        ("gate results --baseline keys.yaml", 2),
    ],
)
def test_exit_statuses(project, line, status):
    ended, output = command(project, line)
    assert ended == status, output


def test_a_tripped_gate_exits_1(project, tmp_path):
    (tmp_path / "passed.csv").write_text((RELEASED / "baseline.csv").read_text().replace(",fail,", ",pass,"))
    assert command(project, f"gate results --baseline {tmp_path}/passed.csv")[0] == 1


@pytest.mark.parametrize("name", SURFACE["flags"])
def test_each_command_keeps_its_flags(project, name):
    status, output = command(project, f"{name} --help")
    assert status == 0
    assert set(SURFACE["flags"][name].split()) <= set(re.findall(r"(?<!\S)--?[a-z-]+", output))


def test_the_catalogue_keeps_its_ops(project):
    assert set(SURFACE["ops"].split()) <= set(re.findall(r"\w+", command(project, "ops")[1]))


@pytest.mark.parametrize("name", [name for name, parameters in SURFACE["python"].items() if parameters])
def test_python_names_keep_their_parameters(name):
    signature = inspect.signature(pkgutil.resolve_name(name))
    released = SURFACE["python"][name].split(", ")
    starred = next((index for index, text in enumerate(released) if text.startswith("*")), len(released))
    positional = [text for text in released[:starred] if text != "/"]
    keywords = [text for text in released[starred:] if not text.startswith("*")]
    assert list(signature.parameters)[: len(positional)] == positional
    assert set(keywords) <= set(signature.parameters)
    bound = signature.bind(*positional, **dict.fromkeys(keywords))  # raises if a new parameter is required
    assert list(bound.args) == positional


def test_python_names_without_parameters():
    from harness.backends.cuda import CompileError, toolchain_report

    assert {"KernelWarning", "UsageError", "check", "round_to", "run"} <= set(harness.__all__)
    assert issubclass(harness.KernelWarning, UserWarning)
    assert issubclass(harness.UsageError, ValueError)
    assert issubclass(CompileError, Exception)
    assert callable(toolchain_report)


def test_check_returns_results_and_a_frame_or_raises():
    x = torch.arange(6.0).reshape(2, 3)
    checked = harness.check(lambda x: x + x, lambda x: x * 2, x)
    assert [result.status for result in checked.results] == ["pass"]
    assert {"out", "grad.x"} <= set(checked.to_frame().tensor)
    assert "grad.x" in str(checked)
    with pytest.raises(AssertionError, match="out"):
        harness.check(lambda x: x * 3, lambda x: x * 2, x)
    with pytest.raises(harness.UsageError):
        harness.check(lambda x: x + x, lambda x: x * 2, x, arithmetic="no such")


def test_run_returns_the_table_and_the_exit_status(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    frame = harness.run([project / "verdicts.yaml"], k="too_large", device="cpu", in_process=True)
    assert (frame.attrs["exit_status"], "fail" in set(frame.status)) == (1, True)
    columns = [name for name in table(RELEASED / "results/results.csv")[0] if not name.startswith("tier")]
    assert in_order(columns, frame.columns)


def test_the_pytest_plugin_keeps_its_flags(project, pytester):
    flags = "probe strict in-process device=cpu oracle=host seed=1 timeout=60"
    outcome = pytester.runpytest_inprocess(
        *("-p", "harness.pytest_plugin", "--harness", *(f"--harness-{flag}" for flag in flags.split())),
        *("-o", "harness_files=*.yaml", "-k", "probed or strides or known or mended or needs_gpu"),
        project / "verdicts.yaml",
    )
    outcome.assert_outcomes(passed=1, failed=2, xfailed=1, skipped=1)
