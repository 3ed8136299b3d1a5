import subprocess
import sys

import pytest
from support.results import point, row, skipped, write_run
from typer.testing import CliRunner

from harness.cli.app import app
from harness.results.files import REPORTS

# The real entry point, failing with its own status if a command loads what would make it slow.
ENTRY = """
import atexit, os, sys
from harness.cli.app import main
atexit.register(lambda: {"torch", "pandas", "triton"} & set(sys.modules) and os._exit(99))
main()
"""


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)

    def harness(*arguments):
        done = subprocess.run([sys.executable, "-c", ENTRY, *arguments], capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    return harness


def test_accept_then_gate(harness):
    write_run("good", [point()])
    assert harness("accept", "good", "--baseline", "cpu.csv")[0] == 0
    assert harness("gate", "good", "--baseline", "cpu.csv") == (
        0,
        "GATE HELD  against cpu.csv: 1 point unchanged\n",
    )
    write_run("worse", [point(row(rel_rms=5.1e-3))])
    status, output = harness("gate", "worse", "--baseline", "cpu.csv")
    assert status == 1
    assert "out vs host  rel_rms 1.70e-03 -> 5.10e-03 (3x)" in output
    write_run("skips", [skipped(case="big")], paths=["big.yaml"])
    assert harness("gate", "skips", "--baseline", "cpu.csv")[0] == 5


def test_the_gate_puts_its_verdict_in_the_reports_or_says_that_it_cannot(harness, tmp_path):
    def invoke(*arguments):
        return CliRunner().invoke(app, arguments)

    invoke("accept", write_run("good", [point()]), "--baseline", "cpu.csv")
    invoke("report", write_run("run", [point(row(rel_rms=5.1e-3))]))
    page = (tmp_path / "run/report.html").read_bytes()
    assert invoke("gate", "run", "--baseline", "cpu.csv").exit_code == 1
    assert "GATE TRIPPED" in (tmp_path / "run/summary.md").read_text()
    assert "<failure" in (tmp_path / "run/junit.xml").read_text()
    assert (tmp_path / "run/report.html").read_bytes() != page
    (tmp_path / "run/summary.md").write_text("my notes")
    refused = invoke("gate", "run", "--baseline", "cpu.csv")
    assert (refused.exit_code, (tmp_path / "run/summary.md").read_text()) == (1, "my notes")
    assert "the reports do not show this verdict" in refused.stderr
    other_seed = write_run("other", [point(seed=1)], seed=1)
    assert invoke("gate", other_seed, "--baseline", "cpu.csv").exit_code == 5


def test_merge_and_report_write_every_report(harness, tmp_path):
    write_run("one", [point(order=0)], shard=(1, 2))
    write_run("two", [point(row("fail"), dtype="float16", order=1)], shard=(2, 2))
    status, output = harness("merge", "one", "two", "--out", "all")
    assert status == 0
    assert "FAILED  2 points in 1 case: 1 fail, 1 pass" in output
    assert harness("report", "one")[0] == 0
    assert all((tmp_path / folder / name).is_file() for folder in ("all", "one") for name in REPORTS)


def test_ctrl_c_among_the_reports_says_how_to_get_them(harness, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_run("my run", [point()])
    monkeypatch.setattr("harness.report.page.write_page", interrupt)
    stopped = CliRunner().invoke(app, ["report", "my run"])
    assert stopped.exit_code == 130
    assert "The results are stored: run `harness report 'my run'`" in stopped.output
    assert not (tmp_path / "my run/report.html").exists()
    assert harness("report", "my run")[0] == 0
    assert (tmp_path / "my run/report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("report", "nowhere"), "nowhere/run.json: No such file"),
        (("report", "run/results.jsonl"), "Did you mean run?"),
        (("accept", ".", "--baseline", "new.csv"), "Did you mean run?"),
        (("gate", "run", "--baseline", "none.csv"), "none.csv: no such baseline"),
    ],
)
def test_a_missing_input_is_bad_usage(harness, tmp_path, arguments, message):
    write_run("run", [point()])
    status, output = harness(*arguments)
    assert status == 2
    assert message in output
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
