import os
import re
import subprocess
import sys

import pytest

KERNELS = """
import os
import torch

def sound(x):
    return x.softmax(-1)

def wrong(x):
    return x.softmax(0)

def narrow(x):
    return x.half().softmax(-1).float()

def crashing(x):
    os.abort()

def unshifted(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)
"""
CASES = """
- &base {name: crashing, op: softmax, kernel: softmaxes.py:crashing, shapes: {rows: 3, hidden: 5}}
- {<<: *base, name: sound, kernel: softmaxes.py:sound, seeds: 2}
- {<<: *base, name: wrong, kernel: softmaxes.py:wrong}
- {<<: *base, name: known, kernel: softmaxes.py:wrong, known_failures: [{rows: 3, reason: the wrong axis}]}
- {<<: *base, name: loose, kernel: softmaxes.py:narrow, tolerances: [{atol: 100}]}
- {<<: *base, name: absent, requires: no_such_package}
- {<<: *base, name: unshifted, kernel: softmaxes.py:unshifted, probes: ["values:x+1000"]}
"""
SHAPE = "[float32-rows=3-hidden=5]"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "softmaxes.py").write_text(KERNELS)
    (tmp_path / "cases.yaml").write_text(CASES)
    (tmp_path / "mkdocs.yml").write_text("site_name: not a case\n")
    (tmp_path / "pytest.ini").write_text("[pytest]\n")

    def run(*arguments):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        command = [sys.executable, "-m", "pytest", "-p", "harness.pytest_plugin", "-rA", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=environment | {"COLUMNS": "300"}
        )
        return done.stdout + done.stderr

    return run


def outcomes(output):
    found = re.findall(r"^(PASSED|FAILED|XFAIL) cases\.yaml::(\S+)", output, re.MULTILINE)
    return {name.replace(SHAPE, ""): outcome for outcome, name in found}


def test_each_point_is_a_test_and_the_failed_ones_can_be_rerun(project):
    output = project("--harness")
    assert outcomes(output) == {
        "crashing": "FAILED",
        "sound": "PASSED",
        "sound[seed=1]": "PASSED",
        "wrong": "FAILED",
        "known": "XFAIL",
        "loose": "PASSED",
        "unshifted": "PASSED",
    }, output
    assert "the kernel crashed with SIGABRT" in output
    assert f"rerun: harness run cases.yaml -k 'wrong{SHAPE}'" in output
    assert re.search(r"XFAIL .*the wrong axis", output)
    assert re.search(r"SKIPPED .*cases\.yaml:7: requires no_such_package", output)
    assert re.search(r"KernelWarning: loose.*all zeros", output)
    again = project("--harness", "--lf", "--collect-only", "-q")
    assert re.findall(r"::(\w+)", again) == ["crashing", "wrong"]


def test_probes_and_strictness_under_xdist(project):
    flags = "--harness-probe", "--harness-strict", "--harness-device=cpu"
    output = project(*flags, "-n", "2", "-k", "unshifted or loose")
    assert outcomes(output) == {"unshifted": "FAILED", "loose": "FAILED"}, output
    assert "@values:x+1000" in output
    assert "a CPU stood in for the GPU" in output


def test_the_unrounded_run_can_be_switched_off(project, tmp_path):
    (tmp_path / "softmaxes.py").write_text(KERNELS.replace("softmax(0)", "mul(1.0001).softmax(-1)"))
    (tmp_path / "cases.yaml").write_text(CASES.replace("op: softmax,", "op: softmax, dtypes: bfloat16,"))
    auto, off = (project("--harness", "-k", "wrong", *flags) for flags in ([], ["--harness-unrounded=off"]))
    assert ("1 failed" in auto, "the maths is wrong" in auto) == (True, True), auto
    assert "1 passed" in off, off


def test_a_node_id_selects_its_point(project):
    output = project("--harness", "--collect-only", "-q", f"cases.yaml::wrong{SHAPE}")
    assert re.findall(r"::(\S+)", output) == [f"wrong{SHAPE}"]


def test_the_ini_option_names_the_files(project, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nharness_files = case*.yaml\n")
    (tmp_path / "other.yaml").write_text("kernel: linux\n")
    assert "8 tests collected in" in project("--collect-only", "-q")


def test_a_bad_file_is_a_collection_error_with_its_place(project, tmp_path):
    (tmp_path / "bad.yaml").write_text(
        "op: softmax\nkernal: softmaxes.py:sound\nshapes: {rows: 1, hidden: 1}\n"
    )
    output = project("--harness")
    assert "ERROR collecting bad.yaml" in output
    assert "bad.yaml:2:1: error" in output
    assert "Traceback" not in output


def test_a_bad_flag_is_a_usage_error(project):
    assert "`device` is 'gpu'" in project("--harness", "--harness-device=gpu")


def test_unasked_it_collects_and_imports_nothing(project, tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('harness', 'torch', 'pydantic'))}\n"
        "    assert loaded in ({'harness_pytest'}, {'harness', 'harness.pytest_plugin'})\n"
    )
    assert re.search(r"= 1 passed in", project())


def test_pytest_s_own_process_does_not_import_torch(project, tmp_path):
    hook = "import sys\ndef pytest_unconfigure():\n    print('has torch:', 'torch' in sys.modules)\n"
    (tmp_path / "conftest.py").write_text(hook)
    output = project("--harness", f"cases.yaml::sound{SHAPE}")
    assert outcomes(output) == {"sound": "PASSED"} and "has torch: False" in output


def test_a_case_in_utf_16_is_found_in_a_folder(project, tmp_path):
    (tmp_path / "cases.yaml").write_text(CASES, encoding="utf-16")
    (tmp_path / "binary.yaml").write_bytes(b"\x81\x8d\x8f")
    output = project("--harness", "--collect-only", "-q")
    assert (f"cases.yaml::wrong{SHAPE}" in output, "error" in output) == (True, False), output
