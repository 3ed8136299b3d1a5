import shlex
import shutil
import signal
from contextlib import chdir, nullcontext
from random import Random

import pytest
import torch
from support.runs import case, results_in, write_project
from support.trials import point_of, trial_of
from typer.testing import CliRunner

from harness.cli.app import app
from harness.fuzz import session
from harness.fuzz.jobs import survey
from harness.fuzz.proposals import Proposer
from harness.results.coverage import Coverage, Site
from harness.workers.local import ForkServer

CODE = """
    def shifted(x, shift): return x + shift
    def sound(x, shift): return shift + x
    def rare(x, shift): return x + shift * (not (len(x) % 7 == 5 and shift % 3 == 0))
"""
KEYS = {
    "reference": "maths.py:shifted",
    "params": {"shift": 1},
    "domains": {"shift": {"min": 1, "max": 20}},
    "dims": {"n": {"max": 200}},
    "backward": False,
}


def harness(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--device", "cpu"], catch_exceptions=False)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The project, and one server for every command's workers, as each start would import torch."""
    cases = [case(name, f"maths.py:{name}", **KEYS) for name in ("sound", "rare")]
    folder = write_project(tmp_path_factory.mktemp("fuzzed"), cases, {"maths.py": CODE})
    with chdir(folder):
        server = ForkServer("cpu")
    with server:
        yield folder, server


@pytest.fixture
def project(served, monkeypatch):
    folder, server = served
    monkeypatch.chdir(folder)
    for module in ("fuzz.session", "session.listing"):
        monkeypatch.setattr(f"harness.{module}.ForkServer", lambda device: nullcontext(server))
    shutil.rmtree(folder / "reports", ignore_errors=True)
    return folder


def test_a_failure_is_shrunk_and_saved_as_a_case_that_reruns_it(project):
    fuzzed = harness("fuzz", "cases.yaml", "-k", "rare", "--budget", "2000", "--unrounded", "off", "-j", 1)
    assert fuzzed.exit_code == 1, fuzzed.output
    assert "Confirmed: it fails in the same way" in fuzzed.output
    [command] = [
        line.removeprefix("Case:") for line in fuzzed.output.splitlines() if line.startswith("Case:")
    ]
    assert harness(*shlex.split(command)[1:], "--in-process").exit_code == 1


@pytest.fixture
def handlers_restored():
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in usual.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("handlers_restored")
@pytest.mark.parametrize("stage", ["Fuzzer.follow", "shrink_found"])
def test_a_search_that_is_ended_keeps_its_report_and_its_failure(project, monkeypatch, stage):
    follow, shrink_found = session.Fuzzer.follow, session.shrink_found

    def ended_once_it_has_failed(fuzzer, *arguments):
        tasks = follow(fuzzer, *arguments)
        if fuzzer.failures:
            signal.raise_signal(signal.SIGTERM)
        return tasks

    def ended_while_shrinking(*arguments):
        signal.raise_signal(signal.SIGTERM)  # a repeat is ignored
        return shrink_found(*arguments)

    ending = ended_while_shrinking if stage == "shrink_found" else ended_once_it_has_failed
    monkeypatch.setattr(f"harness.fuzz.session.{stage}", ending)
    monkeypatch.setattr("harness.shrink.session._write_script", lambda *_: "")
    fuzzed = harness("fuzz", "cases.yaml", "-k", "rare", "--budget", "2000", "--unrounded", "off", "-j", 1)
    assert fuzzed.exit_code == 130, fuzzed.output
    assert "Confirmed: it fails in the same way" in fuzzed.output
    assert (project / "reports/fuzz/report.html").exists()


def test_a_sound_kernel_passes_at_the_same_points_with_any_number_of_workers(project):
    def tried(out, *flags):
        assert (
            harness("fuzz", "cases.yaml", "-k", "sound", "--budget", 30, "--out", out, *flags).exit_code == 0
        )
        return [result.id for result in results_in(project, out)]

    first = tried("one", "-j", 1)
    assert len(set(first)) == 31
    assert tried("two", "-j", 2) == first


def test_list_shows_the_plan(project):
    listed = harness("list", "cases.yaml", "-k", "sound", "--probe").stdout.splitlines()
    assert listed[0] == "sound[float32-n=4]"
    assert "sound[float32-n=4]@params:shift=20" in listed


def test_it_builds_on_a_point_that_reached_new_code():
    def share_with(move, is_new):
        with point_of(torch.sin, torch.sin, backward=False) as point:
            declared, around = survey(point, torch.device("cpu"), lambda stage: None, "auto", False)
        proposer = Proposer(around, declared, Random(0))
        found = around.point_of([around.size_move("cols", 47)])
        result = trial_of(found, unrounded=False)[1].model_copy(update={"rows": declared.rows})
        result.coverage = Coverage.of({Site("kernel.py", "true", 3)}, set()) if is_new else None
        proposer.hear(found, result)
        return sum(move in proposer.propose().id for _ in range(100))

    assert share_with("cols=47", is_new=False) < 3 < 10 < share_with("cols=47", is_new=True)
