import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from support.case_files import Folder, case_text

from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.cli.cases import list_points, new, ops, schema
from harness.errors import Exit, UsageError
from harness.ops.catalogue import op_names

KERNELS = """
import torch, triton, triton.language as tl

def same_names(x, weight, eps=1e-6): ...
def other_names(hidden_states, W, block=128, epsilon=1e-6, *, gemma=False, fast=True): ...
def needs_more(x, weight, workspace): ...
def no_bias(x, weight, eps): ...
def anything(*tensors, **params): ...
def my_reference(x, bias, alpha, steps: int, mode="fast"): ...

class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, X, W, eps): ...

@triton.jit
def softmax_rows(output_ptr, input_ptr, input_row_stride, output_row_stride, n_cols, BLOCK: tl.constexpr): ...

@triton.autotune(configs=[], key=[])
@triton.jit
def elementwise(g_ptr, u_ptr, out_ptr, n_elements, BLOCK_SIZE: tl.constexpr): ...
"""
CUDA = """
// __global__ void gelu(int old) {}
template <typename T>
__global__ void __launch_bounds__(256) gelu(const T* __restrict__ src, T *dst, long long n) {}
extern "C" __global__ void halves(const __half* x, __half* y, int rows, int cols) {}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Folder(tmp_path)
    folder.write("mine.py", KERNELS)
    folder.write("mine.cu", CUDA)
    return folder


def started(kernel, op=None, reference=None):
    new(kernel, op, reference, Path("sub folder/case.yaml"))
    [loaded] = load_cases(["sub folder"])
    assert list(expand(loaded))
    return loaded.case


def test_list_prints_each_point_with_its_seed_and_requirements(folder, capsys):
    folder.write(
        "a.yaml", case_text(shapes="[{rows: [1, 2], hidden: 3}, {rows: 9, hidden: 9, requires: cuda}]")
    )
    list_points(["a.yaml"], keyword="not rows=2", seed=4)
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        "a[float32-rows=1-hidden=3]  seed 4",
        "a[float32-rows=9-hidden=9]  seed 4  requires cuda",
    ]
    assert printed.err == "2 points\n"


def test_list_with_no_point_is_exit_5(folder):
    with pytest.raises(typer.Exit) as caught:
        list_points([str(folder.write("a.yaml", case_text()))], keyword="float16")
    assert caught.value.exit_code == Exit.NOTHING_COMPARED


def test_list_prints_nothing_if_any_file_is_bad(folder, capsys):
    folder.write("a.yaml", case_text())
    folder.write("b.yaml", case_text(dtypes="x"))
    with pytest.raises(UsageError, match=r"b\.yaml:4:9"):
        list_points(["?.yaml"])
    assert capsys.readouterr().out == ""


def test_list_needs_a_path():
    with pytest.raises(UsageError, match="--builtin"):
        list_points()


def test_no_command_imports_torch_or_a_kernel(folder):
    script = """
import sys
from harness.cli import cases
cases.list_points(builtin=True), cases.ops(), cases.schema(), cases.new("code.py:kernel", "rms_norm")
heavy = [name for name in sys.modules if name.startswith(("torch", "triton", "numpy", "harness_kernels"))]
sys.exit(f"imported {heavy}" if heavy else 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "rms_norm[bfloat16-" in done.stdout


def test_ops_shows_every_signature(capsys):
    ops()
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition("(")[0] for line in lines if not line.startswith(" ")] == op_names()
    assert "matmul(a[m, k], b[k, n]) -> out" in lines


def test_schema_prints_json(capsys):
    schema()
    assert "kernel" in json.loads(capsys.readouterr().out)["definitions"]["case"]["properties"]


@pytest.mark.parametrize("op", op_names())
def test_new_writes_a_sound_case_for_every_op(folder, op):
    case = started("mine.py:anything", op)
    assert (case.op, case.kernel) == (op, f"{folder.path}/mine.py:anything")
    for row in case.shapes:
        sizes = {name: choices[0] for name, choices in row.items()}
        steps = {
            name: sizes.get(limits.multiple_of, limits.multiple_of) for name, limits in case.dims.items()
        }
        assert all(sizes[name] % step == 0 for name, step in steps.items())


@pytest.mark.parametrize(
    ("kernel", "args", "kwargs"),
    [
        ("same_names", None, {}),
        ("Norm", ["$x", "$weight", "$eps"], {}),
        ("other_names", ["$x", "$weight", 128, "$eps"], {"gemma": "$gemma"}),
    ],
)
def test_new_maps_parameters_onto_the_op(folder, capsys, kernel, args, kwargs):
    case = started(f"mine.py:{kernel}", "rms_norm")
    assert (case.args, case.kwargs) == (args, kwargs)
    assert "Check" not in capsys.readouterr().out


def test_new_says_what_it_could_not_fill(folder, capsys):
    assert started("mine.py:needs_more", "rms_norm").args == ["$x", "$weight", None]
    assert "Check the value of `workspace`" in capsys.readouterr().out


def test_new_leaves_out_an_input_that_the_kernel_lacks(folder):
    assert started("mine.py:no_bias", "layer_norm").inputs["bias"].absent


@pytest.mark.parametrize(
    ("kernel", "op", "grid", "args", "kwargs"),
    [
        (
            "mine.py:softmax_rows",
            "softmax",
            "rows",
            ["$out", "$x", "$x.stride(-2)", "$out.stride(-2)", "$hidden"],
            {"BLOCK": "$next_pow2(hidden)"},
        ),
        (
            "mine.py:elementwise",
            "swiglu",
            "cdiv(gate.numel(), BLOCK_SIZE)",
            ["$gate", "$up", "$out", "$gate.numel()"],
            {},
        ),
        ("mine.cu:gelu", "gelu", "cdiv(x.numel(), 256)", ["$x", "$out", "$x.numel()"], {}),
        ("mine.cu:halves", "softmax", "rows", ["$x", "$out", "$rows", "$hidden"], {}),
    ],
)
def test_new_launches_a_bare_kernel(folder, kernel, op, grid, args, kwargs):
    case = started(kernel, op)
    assert (case.kernel.grid, case.args, case.kwargs, case.backward) == ([grid], args, kwargs, False)
    assert (case.dtypes == ["float16"]) == kernel.endswith("halves")
    assert getattr(case.kernel, "template", []) == ["$dtype"] * kernel.endswith("gelu")


def test_new_reads_an_op_of_your_own_from_its_reference(folder):
    case = started("mine.py:anything", reference="mine.py:my_reference")
    assert {name: spec.shape for name, spec in case.inputs.items()} == {
        "x": ["rows", "hidden"],
        "bias": ["hidden"],
    }
    assert case.params == {"alpha": [0.5], "steps": [1], "mode": ["fast"]}


def test_new_takes_an_op_file(folder):
    assert list(started("code.py:kernel", "norm.yaml").inputs) == ["x", "weight"]


def test_new_never_overwrites(folder):
    existing = folder.write("same_names.yaml", "mine")
    with pytest.raises(UsageError, match="exists"):
        new("mine.py:same_names", "rms_norm")
    assert existing.read_text() == "mine"


def test_new_needs_no_reference(folder):
    new("mine.py:Norm", out=Path("case.yaml"))
    assert "reference: null" in Path("case.yaml").read_text()


@pytest.mark.parametrize(
    ("kernel", "op", "message"),
    [
        ("mine.py:Norm", "rms_nrom", "did you mean `rms_norm`"),
        ("mine.py:Nrom", "rms_norm", "did you mean `Norm`"),
        ("mien.py:Norm", "rms_norm", "did you mean `mine.py`"),
        ("src/mine:Norm", "rms_norm", "is not FILE.py:name"),
        ("mine.cu:nothing", "gelu", "no __global__"),
        ("mine.py", "rms_norm", "FILE.py:name. It has same_names, other_names"),
    ],
)
def test_new_refuses_before_writing(folder, kernel, op, message):
    with pytest.raises(UsageError, match=message):
        new(kernel, op, out=Path("case.yaml"))
    assert not Path("case.yaml").exists()
