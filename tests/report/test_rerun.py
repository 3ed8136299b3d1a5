"""A report's commands, pasted into the shell, and the code that it quotes."""

import csv
import shlex
import signal
import sys
from pathlib import Path

import pytest
from support.runs import case, write_project

from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.cli.app import main
from harness.results.files import CSV, HTML, MARKDOWN
from harness.results.records import Row
from harness.results.store import read_run
from harness.trial.result import point_result

LATEST = Path("reports/latest")
DRIFTING = """
    import os

    def double(x):
        return x * 2 * (1 + float(os.environ.get("DRIFT", 0)))
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in this process, and returns its exit status."""
    mended = case("mended", known_failures=[{"match": {"n": 4}, "reason": "it once failed"}])
    drifts = case("drifts", "drifting.py:double", sizes=(4096, 8192), tolerances=[{"max_rel_rms": 0.01}])
    monkeypatch.chdir(write_project(tmp_path, [mended, drifts], {"drifting.py": DRIFTING}))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)

    def shell(line):
        words = shlex.split(line)
        monkeypatch.setattr(sys, "argv", words + ["--in-process"] * (words[1] == "run"))
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    return shell


def copied(folder):
    return next(csv.DictReader((folder / CSV).read_text().splitlines()))["rerun"]


def test_a_rerun_keeps_the_flags_and_spares_the_report_that_it_came_from(shell):
    assert shell("harness run cases.yaml -k mended --device cpu --oracle host --strict --timeout 12.5") == 1
    folder = LATEST
    for _ in range(3):
        command, page = copied(folder), (folder / HTML).read_bytes()
        assert "--device cpu --oracle host --timeout 12.5 --strict" in command
        assert command in (folder / MARKDOWN).read_text()
        assert shell(command) == 1
        assert (folder / HTML).read_bytes() == page
        folder = Path(shlex.split(command)[-1])
        assert read_run(folder).selection.strict


def test_a_resumed_point_takes_the_flags_of_the_run_that_judged_it(shell):
    assert shell("harness run cases.yaml -k mended --device cpu") == 0
    assert shell("harness run cases.yaml -k mended --device cpu --resume --strict") == 1
    assert shell(copied(LATEST)) == 1


def test_a_rerun_trips_the_gate_again_also_when_the_baseline_came_after_the_run(shell, monkeypatch):
    run = "harness run cases.yaml -k drifts --device cpu --unrounded off"
    assert [shell(run), shell(f"harness accept {LATEST} --baseline 'my base.csv'")] == [0, 0]
    monkeypatch.setenv("DRIFT", "1e-3")
    assert [shell(run), shell(copied(LATEST))] == [0, 0]
    shell(f"harness report {LATEST} --baseline 'my base.csv'")
    assert shell(copied(LATEST)) == 1
    assert "2 worse, 0 points unchanged" in Path("reports/rerun", MARKDOWN).read_text()


@pytest.mark.parametrize(
    ("source", "first", "lines"),
    [
        ("k.cu:5", 2, "2345678"),
        ("k.cu:1", 1, "1234"),
        ("k.cu:9", 6, "6789"),
        ("k.cu:10", 0, ""),
        ("gone.py:1", 0, ""),
    ],
)
def test_the_code_around_a_blamed_line_is_recorded_with_its_point(tmp_path, source, first, lines):
    write_project(tmp_path, [case("a")], {"k.cu": "".join(f"{number}\n" for number in range(1, 10))})
    point = next(expand(load_cases([tmp_path / "cases.yaml"])[0]))
    (row,) = point_result(point, [Row(status="fail", source=f"{tmp_path}/{source}")], "cpu").rows
    assert ((row.excerpt.first, "".join(row.excerpt.lines)) if row.excerpt else (0, "")) == (first, lines)
