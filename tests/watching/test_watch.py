"""`pytest --harness-watch` and `--harness-capture`, on a suite that knows nothing of them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.runs import ENVIRONMENT

SUITE = Path(__file__).parent / "suite" / "weak_suite.py"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    shutil.copy(SUITE, (folder := tmp_path_factory.mktemp("suite")) / "test_suite.py")
    environment = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("PYTEST_")}
    environment |= {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "COLUMNS": "300"}
    command = [sys.executable, "-m", "pytest", "-p", "harness.pytest_plugin", "--harness-watch"]
    command += ["--harness-capture", "cases"]
    return folder, subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_no_outcome_changes(watched):
    assert watched[1].returncode == 1
    assert "1 failed, 7 passed" in watched[1].stdout, watched[1].stdout + watched[1].stderr


def test_exactly_the_weak_assertions_are_listed(watched):
    lines = enumerate(SUITE.read_text().splitlines(), 1)
    marked = {str(number): line.partition("  # ")[2] for number, line in lines if "  # " in line}
    listed = re.findall(
        r"^test_suite.py:(\d+): in .* it would pass for (.*)$", watched[1].stdout, re.MULTILINE
    )
    assert dict(listed) == marked
    assert "as in test_suite.py::test_small_values[1e-06]" in watched[1].stdout


def test_a_broken_contract_is_found_behind_a_test_that_passes(watched):
    assert (
        "FAIL copy_all_but_one: out: unwritten memory: element [63, 7] was never written" in watched[1].stdout
    )
    assert "in test_suite.py::test_tight" in watched[1].stdout
    assert "1 of 2 kernels broke a contract" in watched[1].stdout


def test_the_calls_are_kept_as_cases(watched):
    assert sorted(path.name[:-12] for path in (watched[0] / "cases").glob("*.yaml")) == [
        "copy",
        "copy_all_but_one",
    ]
