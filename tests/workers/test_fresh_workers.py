"""When a worker is replaced: after a case has changed its process, and after it was ended from outside."""

import signal

import pytest
from support.runs import case, results_in, run_command, run_here, write_project

from harness.errors import UsageError
from harness.gate import accept
from harness.workers.crash_report import CrashReport

FILES = {
    "patcher.py": "import torch\ntorch.nn.functional.mish = lambda x: x + x",
    **dict.fromkeys(
        ("first.py", "second.py"), "import patcher, torch\ndef double(x): return torch.nn.functional.mish(x)"
    ),
    "shared.py": "def double(x): return x * 2",
    "kernels.py": """
        import os, signal, torch
        import shared
        done = []

        def note(name):
            with open("pids", "a") as file:
                print(name, os.getpid(), file=file)

        def patches_once(x):
            if not done:
                done.append(setattr(torch.nn.functional, "silu", lambda x: x + x))
            return torch.nn.functional.silu(x)

        def patches_shared(x):
            shared.double = torch.clone
            return x + x

        def uses_shared(x):
            note("uses_shared")
            return shared.double(x)

        def is_ended_once(x):
            note("is_ended_once")
            if not os.path.exists("ended"):
                open("ended", "w").close()
                os.kill(os.getpid(), signal.SIGTERM)
            return x + x
    """,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cases = [
        case("first", "first.py:double"),
        case("second", "second.py:double"),
        case("real_mish", "torch.nn.functional:mish"),
        case("patches_once", "kernels.py:patches_once", sizes=[4, 8]),
        *(case(name, f"kernels.py:{name}") for name in ("patches_shared", "uses_shared")),
        case("is_ended_once", "kernels.py:is_ended_once", known_failures=[{"reason": "it crashes"}]),
    ]
    folder = write_project(tmp_path_factory.mktemp("fresh"), cases, FILES)
    status, output = run_command(folder, "--jobs", 1)
    assert status == 1, output
    return folder, results_in(folder)


def test_no_case_sees_another_s_patches_or_loses_its_own(run):
    statuses = {(result.case, result.status) for result in run[1][:-1]}
    passing = ("first", "second", "patches_once", "patches_shared", "uses_shared")
    assert statuses == {("real_mish", "fail"), *((name, "pass") for name in passing)}


def test_a_case_that_changes_nothing_hands_its_worker_on(run):
    pids = dict(map(str.split, (run[0] / "pids").read_text().splitlines()))
    assert pids["uses_shared"] == pids["is_ended_once"]


def test_a_point_that_was_ended_from_outside_is_not_accepted_and_runs_again(run):
    folder, results = run
    (row,) = results[-1].rows
    assert (row.status, row.cause) == ("error", "terminated")
    assert row.reason.startswith("the worker was ended from outside with SIGTERM")
    with pytest.raises(UsageError, match="ended from outside at 1 of 8 points"):
        accept(folder / "out", folder / "baseline.csv")
    run_here(folder, resume=True)
    *kept, again = results_in(folder)
    assert kept == results[:-1]
    assert {row.cause for row in again.rows} == {"", "fixed"}


@pytest.mark.parametrize("stage", ["reference", "kernel"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_at_a_probe_too_it_is_neither_a_crash_nor_a_skip(stage, number):
    row = CrashReport(stage, -number, "").row(is_probe=True)
    assert (row.status, row.cause) == ("error", "terminated")
