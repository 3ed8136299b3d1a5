"""`harness capture` on whole programs, and `harness run` on what it writes."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.runs import ENVIRONMENT

import harness

SCRIPT = Path(__file__).parent / "programs" / "training.py"
COMMAND = [sys.executable, "training.py", "--block", "32"]
ON_A_CPU = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}


def run_in(folder, command, **variables):
    return subprocess.run(command, cwd=folder, env=ON_A_CPU | variables, capture_output=True, text=True)


def capture(folder, *command, flags=(), **variables):
    return run_in(
        folder,
        [sys.executable, "-P", "-m", "harness", "capture", "--out", "my cases", *flags, "--", *command],
        **variables,
    )


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    shutil.copy(SCRIPT, folder := tmp_path_factory.mktemp("captured"))
    return folder, capture(folder, *COMMAND)


def cases_of(folder, kernel):
    return [yaml.safe_load(path.read_text()) for path in (folder / "my cases").glob(f"{kernel}_??????.yaml")]


def test_the_programs_output_and_status_are_its_own(captured, tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    plain = run_in(tmp_path, COMMAND, TRITON_INTERPRET="1")
    assert (captured[1].returncode, captured[1].stdout) == (7, plain.stdout), captured[1].stderr


@pytest.fixture(scope="module")
def rerun(captured):
    """The rows of the cases as they were written, and of a copy of one with its reference uncommented."""
    folder, _ = captured
    (path,) = (folder / "my cases").glob("captured_training_softmax*.yaml")
    edited = shutil.copytree(path.parent, folder / "edited") / path.name
    edited.write_text(
        path.read_text().replace("# reference:", "reference:").replace(f"name: {path.stem}", "name: edited")
    )
    rows = harness.run([path.parent, edited], device="cpu", jobs=1)
    return rows[rows.case != "edited"].copy(), rows[rows.case == "edited"]


def test_a_run_fails_the_wrong_kernel_alone_and_does_not_rerun_the_script(captured, rerun):
    folder, rows = captured[0], rerun[0]
    rows["kernel"] = rows.case.str[:-7]
    assert set(rows[rows.status.isin(["fail", "error"])].kernel) == {"WrongSine"}
    assert set(rows[rows.status == "pass"].kernel) == {
        *("add", "decay_and_add", "add_kernel", "Shift_forward", "Square", "WrongSine", "Local"),
        "captured_training_softmax",
    }
    assert (folder / "runs.txt").read_text() == "ran\n"


def test_strides_params_and_writes_are_recorded(captured):
    folder, _ = captured
    (add,), (square,) = cases_of(folder, "add"), cases_of(folder, "Square")
    assert add["inputs"]["x"]["layout"] == {"strides": [48, 1]}
    assert square["mutates"] == ["x"]
    assert square["outputs"]["out1"] == {"upstream": False}
    decays = cases_of(folder, "decay_and_add")
    assert sorted(case["params"]["rate"] for case in decays) == [1 / 3, 1 / 2]
    assert decays[0]["outputs"] == {"total": {"from": "total"}}


def test_a_kernel_with_no_name_is_listed_with_the_reason(captured):
    assert "Closure: it is defined inside `times`, and uses its variable `factor`" in captured[1].stderr


def test_an_ops_backward_pass_belongs_to_the_ops_case(captured):
    assert "softmax_backward" not in captured[1].stderr
    assert "add_kernel: 1 case" in captured[1].stderr


def test_a_suggested_reference_works_once_it_is_uncommented(captured, rerun):
    finished, rows = captured[1], rerun[1]
    assert "captured_training.softmax: 1 case; matches the catalogue's softmax" in finished.stderr
    assert "WrongSine: 1 case\n" in finished.stderr
    assert set(rows.status) == {"pass"}
    assert "eager" in set(rows.against)


def test_a_killed_program_leaves_its_cases_and_that_of_its_last_call(tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    finished = capture(tmp_path, *COMMAND, "--die", flags=["--values", "0"])  # so that nothing is matched
    assert finished.returncode == -signal.SIGKILL
    assert cases_of(tmp_path, "add")
    assert "ended in this call" in cases_of(tmp_path, "Fatal")[0]["description"]


def test_triton_is_not_imported_before_the_program_can_configure_it(captured):
    assert captured[1].stdout.startswith("Triton came with torch: False\n")


def test_a_program_under_the_pose_ends_quietly(tmp_path):
    program = "import torch; print(torch.ones(1, device='cuda').is_cuda)"
    finished = capture(tmp_path, sys.executable, "-c", program, flags=["--pose"])
    assert (finished.stdout, finished.stderr.partition("harness capture:")[0].strip()) == ("True\n", "")


def test_the_programs_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'mine'")
    path = f"{tmp_path}:{ON_A_CPU['PYTHONPATH']}"
    finished = capture(
        tmp_path, sys.executable, "-c", "import sitecustomize as s; print(s.MARK)", PYTHONPATH=path
    )
    assert (finished.returncode, finished.stdout) == (0, "mine\n")
    assert "No Python process of the command imported torch" in finished.stderr


def test_a_missing_command_is_a_usage_error(tmp_path):
    finished = capture(tmp_path, "train.py")
    assert finished.returncode == 2
    assert "write `-- python train.py`" in finished.stderr
