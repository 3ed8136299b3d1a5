"""What a case's code does to its process reaches neither a later case nor the caller."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from support.runs import ENVIRONMENT, case, results_in, run_here, write_project

import harness
from harness.calling.isolation import isolated
from harness.calling.precision_flags import full_float32, read_flags, write_flags

X = torch.linspace(-3, 3, 64)
MATMUL, CUDNN = torch.backends.cuda.matmul, torch.backends.cudnn

# Each with what shows it.
CHANGES = {
    "function": (lambda: setattr(F, "gelu", F.relu), lambda: F.gelu),
    "inherited method": (lambda: setattr(torch.Tensor, "tanh", torch.Tensor.sin), lambda: torch.Tensor.tanh),
    "layer": (lambda: setattr(torch.nn.GELU, "forward", F.relu), lambda: torch.nn.GELU.forward),
    "removal": (lambda: delattr(F, "mish"), lambda: hasattr(F, "mish")),
    "dtype": (lambda: torch.set_default_dtype(torch.bfloat16), torch.get_default_dtype),
    "device": (lambda: torch.set_default_device("meta"), lambda: torch.empty(0).device),
    "old flag": (lambda: torch.set_float32_matmul_precision("medium"), torch.get_float32_matmul_precision),
    "new flag": (lambda: setattr(MATMUL, "fp32_precision", "tf32"), lambda: MATMUL.fp32_precision),
    "cudnn": (lambda: setattr(CUDNN, "allow_tf32", False), lambda: CUDNN.allow_tf32),
    "reduction": (
        lambda: setattr(MATMUL, "allow_bf16_reduced_precision_reduction", False),
        lambda: MATMUL.allow_bf16_reduced_precision_reduction,
    ),
    "autocast": (lambda: torch.set_autocast_enabled("cpu", True), lambda: torch.is_autocast_enabled("cpu")),
    "denormals": (lambda: torch.set_flush_denormal(True), lambda: bool(torch.tensor(1e-30) * 1e-10)),
    "environment": (lambda: os.environ.update(FAST_MATHS="1"), lambda: os.environ.get("FAST_MATHS")),
    "folder": (lambda: os.chdir("/"), os.getcwd),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_and_undone(name):
    change, shown = CHANGES[name]
    before = shown()
    with isolated() as isolation:
        change()
        assert shown() != before
    assert (shown(), isolation.changed) == (before, True)


def test_an_ordinary_check_changes_nothing_so_its_worker_is_kept():
    with isolated() as isolation:
        harness.check(lambda x: x.softmax(-1), lambda x: x.softmax(-1), X)
    assert not isolation.changed


def test_a_check_undoes_what_its_kernel_did():
    def kernel(x):
        torch.set_default_dtype(torch.float16)
        F.mish = F.relu
        return x + x

    harness.check(kernel, lambda x: 2 * x, X)
    assert (torch.get_default_dtype(), F.mish.__name__) == (torch.float32, "mish")


FILES = {
    "maths.py": """
        import torch
        def double(x): return x * 2
        def gelu(x): return torch.nn.functional.gelu(x)
        def quick(x): return x * torch.sigmoid(1.702 * x)
        def patches(x):
            torch.nn.functional.gelu = quick
            return x + x
    """,
    "on_import.py": """
        import torch
        torch.nn.functional.mish = lambda x: x + x
        def double(x): return torch.nn.functional.mish(x)
    """,
}


def test_in_process_each_case_sees_its_own_patches_alone(tmp_path):
    wrong = {"kernel": "maths.py:quick", "reference": "maths.py:gelu", "sizes": [256]}
    cases = [
        case("patches", "maths.py:patches"),
        case("wrong", **wrong),
        case("on_import", "on_import.py:double", sizes=[4, 8]),
        case("real_mish", "torch.nn.functional:mish"),
        case("again", "on_import.py:double"),
    ]
    before = (list(sys.path), torch.get_rng_state().tolist(), torch.get_num_threads(), F.gelu, F.mish)
    run_here(write_project(tmp_path, cases, FILES))
    assert [result.status for result in results_in(tmp_path)] == [
        "pass",
        "fail",
        "pass",
        "pass",
        "fail",
        "pass",
    ]
    assert (sys.path, torch.get_rng_state().tolist(), torch.get_num_threads(), F.gelu, F.mish) == before


@pytest.fixture
def flags():
    before = read_flags()
    yield before
    write_flags(before)


def test_flags_that_inherit_still_do_after_a_check(flags):
    harness.check(torch.sin, torch.sin, X)
    assert read_flags() == flags
    torch.backends.fp32_precision = "tf32"
    assert MATMUL.fp32_precision == "tf32"


@pytest.mark.parametrize(
    "turn_on",
    [
        CHANGES["old flag"][0],
        CHANGES["new flag"][0],
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_eager_runs_in_full_float32_however_tf32_was_asked_for(flags, turn_on):
    turn_on()
    asked = read_flags()
    with full_float32():
        switches = MATMUL, CUDNN.conv, CUDNN.rnn, torch.backends.mkldnn.matmul
        assert {switch.fp32_precision for switch in switches} == {"ieee"}
        assert not MATMUL.allow_tf32
    assert read_flags() == asked != flags


def test_a_reference_may_use_cudnn_flags(flags):
    def reference(x):
        with CUDNN.flags(enabled=False):
            return x.sin()

    harness.check(torch.sin, reference, X)
    assert CUDNN.allow_tf32


def test_in_process_a_kernel_that_exits_is_an_error_and_the_run_goes_on(tmp_path):
    files = {"exits.py": "import os\ndef kernel(x): os._exit(0)"}
    run_here(write_project(tmp_path, [case("exits", "exits.py:kernel"), case("next")], files))
    exits, following = results_in(tmp_path)
    assert (exits.status, following.status) == ("error", "pass")
    assert "os._exit(0)" in exits.rows[0].reason


EXITS_IN_C = """
import ctypes
from harness.calling.exits import exits_caught
with exits_caught():
    {}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it uses glibc's exit handlers")
@pytest.mark.parametrize(("call", "status"), [("ctypes.CDLL(None).exit(0)", 1), ("pass", 0)])
def test_an_exit_in_c_is_no_success(call, status):
    done = subprocess.run(
        [sys.executable, "-c", EXITS_IN_C.format(call)], env=ENVIRONMENT, capture_output=True
    )
    assert (done.returncode, b"no verdict" in done.stderr) == (status, bool(status))
