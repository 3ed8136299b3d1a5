import os
import re
import sys
from pathlib import Path

import pytest
from support.runs import ENVIRONMENT, case, results_in, run_command, write_project

from harness.results.store import read_run
from harness.workers.crash_report import CrashReport
from harness.workers.workspace import search_path_without

KERNELS = """
    import ctypes, os, signal, sys, time
    from pathlib import Path

    import torch

    def raises(x):
        raise ValueError("no such tile")

    def segfaults(x):
        print("about to read address 0")
        ctypes.string_at(0)

    def segfaults_leaving_a_child(x):
        if os.fork() == 0:
            time.sleep(600)
        ctypes.string_at(0)

    def exits_at_once(x):
        os._exit(0)

    def exits(x):
        sys.exit(0)

    def hangs(x):
        while True:
            time.sleep(1)

    def reads_stdin(x):
        return x * int(input())

    def prints(x):
        print("chatter " * 100_000)
        os.write(2, b"chatter \\xff")
        return x * 2

    def needs_a_petabyte(x):
        return torch.empty(1 << 50, dtype=torch.uint8)

    def is_killed(x):
        os.kill(os.getpid(), signal.SIGKILL)

    def short_of_memory_once(x):
        with Path("attempts").open("a") as attempts:
            print(os.getpid(), file=attempts)
        return needs_a_petabyte(x) if len(Path("attempts").read_text().split()) == 1 else x * 2
"""
FAULTY = [
    "raises",
    "segfaults",
    "segfaults_leaving_a_child",
    "exits_at_once",
    "exits",
    "hangs",
    "reads_stdin",
]
IMPOSTOR = "raise RuntimeError('the working directory hid a real module')"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    names = [*FAULTY, "prints", "needs_a_petabyte", "is_killed", "short_of_memory_once"]
    cases = [
        # First, since a case that names a file puts that file's folder on the path.
        case("by_name", "project.scaling:double", reference="project.scaling:double"),
        *(case(name, f"code/kernels.py:{name}") for name in names),
        case("bad_import", "code/bad_import.py:double"),
        case("crashing_import", "code/crashing_import.py:double"),
        case("crashing_reference", reference="code/kernels.py:segfaults"),
        case("hungry_reference", reference="code/kernels.py:needs_a_petabyte"),
        case("too_large", sizes=[1 << 40]),
        case("last"),
    ]
    files = {
        "code/kernels.py": KERNELS,
        "code/bad_import.py": "from a_package_that_nobody_has import double",
        "code/crashing_import.py": "import os\ndouble = os.abort()",
        "project/scaling.py": "import colorsys, safetensors\ndouble = lambda x: x + x",
        "colorsys.py": IMPOSTOR,
        "safetensors/__init__.py": IMPOSTOR,
        "triton/__init__.py": IMPOSTOR,
    }
    folder = write_project(tmp_path_factory.mktemp("faults"), cases, files)
    status, output = run_command(folder, "--jobs", 1, "--timeout", 4)
    return folder, status, output, {result.case: result for result in results_in(folder)}


def only_row(run, name):
    (row,) = run[3][name].rows
    assert row.status == "error"
    return row


@pytest.mark.parametrize(
    ("name", "cause", "reason", "frame"),
    [
        ("raises", "exception", "the kernel raised ValueError: no such tile", "raises"),
        ("segfaults", "crash", "the kernel crashed with SIGSEGV", "segfaults"),
        (
            "segfaults_leaving_a_child",
            "crash",
            "the kernel crashed with SIGSEGV",
            "segfaults_leaving_a_child",
        ),
        ("exits_at_once", "crash", "the kernel ended its process with exit status 0", None),
        ("exits", "exception", "the kernel raised SystemExit", "exits"),
        ("hangs", "timeout", "the kernel timed out: the point took more than 4 s", "hangs"),
        ("reads_stdin", "exception", "the kernel raised EOFError", "reads_stdin"),
        ("bad_import", "exception", "importing the case's code raised ModuleNotFoundError", "<module>"),
        ("crashing_import", "crash", "importing the case's code crashed with SIGABRT", "<module>"),
        (
            "crashing_reference",
            "reference",
            "the reference, not the kernel, crashed with SIGSEGV",
            "segfaults",
        ),
        ("needs_a_petabyte", "memory", "the kernel ran out of memory", None),
        ("hungry_reference", "memory", "the reference, not the kernel, ran out of memory", None),
        ("is_killed", "memory", "the kernel was killed with SIGKILL", None),
        ("too_large", "memory", "too large for memory", None),
    ],
)
def test_a_fault_is_an_error_that_says_whose_code_it_was(run, name, cause, reason, frame):
    row = only_row(run, name)
    assert (row.cause, row.reason[: len(reason)]) == (cause, reason)
    assert frame is None or re.search(rf'/code/\w+\.py", line \d+,? in {frame}$', row.detail, re.M)
    assert "harness/workers" not in row.detail


def test_the_run_goes_on_to_its_end(run):
    folder, status, _, results = run
    assert (status, read_run(folder / "out").state, results["last"].status) == (1, "complete", "pass")


def test_what_a_kernel_prints_is_kept_only_for_a_crash(run):
    _, _, output, results = run
    assert results["prints"].status == "pass"
    assert "chatter" not in output
    assert "about to read address 0" in only_row(run, "segfaults").detail


def test_running_out_of_memory_is_tried_again_in_a_fresh_worker(run):
    folder, _, _, results = run
    assert results["short_of_memory_once"].status == "pass"
    assert len(set((folder / "attempts").read_text().split())) == 2


def test_the_working_directory_is_importable_and_hides_nothing(run):
    assert run[3]["by_name"].status == "pass"


def test_the_working_directory_stays_on_the_path_only_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), "/library"])
    monkeypatch.setenv("PYTHONPATH", "")
    assert search_path_without(Path.cwd()) == ["/library"]
    monkeypatch.setenv("PYTHONPATH", ".")
    assert search_path_without(Path.cwd()) == sys.path


@pytest.mark.parametrize(
    ("stage", "exit_code", "status"),
    [("reference", -11, "skip"), ("kernel", -11, "error"), ("kernel", -9, "skip"), ("kernel", -40, "error")],
)
def test_a_probe_is_a_finding_only_if_the_kernel_crashed(stage, exit_code, status):
    row = CrashReport(stage, exit_code, "").row(is_probe=True)
    assert row.status == status


def test_a_required_package_s_patches_do_not_reach_other_cases(tmp_path):
    files = {
        "site/patcher.py": "import torch\ntorch.twice = lambda x: x * 2\ntorch.mul = torch.add\n",
        "patched.py": "import patcher, torch\nkernel = torch.twice\n",
        "plain.py": "import torch\ndef kernel(x):\n    return torch.mul(x, 2)\n",
    }
    cases = [case("patched", "patched.py:kernel", requires="patcher"), case("plain", "plain.py:kernel")]
    path = os.pathsep.join([str(tmp_path / "site"), ENVIRONMENT["PYTHONPATH"]])
    status, output = run_command(write_project(tmp_path, cases, files), "--jobs", 1, env={"PYTHONPATH": path})
    assert (status, [result.status for result in results_in(tmp_path)]) == (0, ["pass", "pass"]), output
