"""`harness shrink` as it is used: on Triton kernels, in workers, with the script in a process of its own."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.cli.app import app
from harness.errors import UsageError
from harness.shrink.files import Files

KERNELS = """
import os, signal
import torch, triton, triton.language as tl

@triton.jit
def _sum(x, out, cols, blocks, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for block in range(blocks):
        at = block * BLOCK + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * cols + at, at < cols, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(total))

def row_sum(x):
    rows, cols = x.shape
    block = min(max(triton.next_power_of_2(cols) // 2, 1), 1024)
    out = x.new_empty(rows)
    _sum[(rows,)](x, out, cols, cols // block, block)
    return out

@triton.autotune([triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8})], key=[])
@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at <= n)

def crashes(x):
    if x.shape[1] > 2:
        os.kill(os.getpid(), signal.SIGSEGV)
    return x.sum(-1)

def summed(x):
    return x.sum(-1)

def doubled(x):
    return 2 * x
"""
CASES = """
- &sums
  name: tail
  op: row_sum
  kernel: my_kernels.py:row_sum
  reference: my_kernels.py:summed
  inputs: {x: {shape: [rows, cols]}}
  shapes: [{rows: 8, cols: 4097}]
  backward: false
- {<<: *sums, name: crash, kernel: "my_kernels.py:crashes"}
- name: bare
  op: double
  kernel: {triton: "my_kernels.py:double", grid: ["cdiv(n, BLOCK)"]}
  reference: my_kernels.py:doubled
  inputs: {x: {shape: [n]}}
  outputs: {out: {shape: [n]}}
  shapes: [{n: 101}]
  backward: false
"""
WITHOUT_HARNESS = "import runpy, sys; sys.modules['harness'] = None; runpy.run_path(sys.argv[1])"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my_kernels.py").write_text(KERNELS)
    (tmp_path / "cases.yaml").write_text(CASES)
    return tmp_path


def shrink(folder, keyword):
    arguments = ["shrink", str(folder / "cases.yaml"), "-k", keyword, "--out", str(folder / "out")]
    result = CliRunner().invoke(app, [*arguments, "--device", "cpu"], catch_exceptions=False)
    assert result.exit_code == 0
    assert result.output.count("Confirmed:") == 2, result.output
    return result.output


def run_script(folder):
    [script] = (folder / "out").glob("*.py")
    return subprocess.run([sys.executable, "-c", WITHOUT_HARNESS, script], capture_output=True, text=True)


def test_a_tail_fault_at_4097_columns_comes_down_to_three_elements(folder):
    assert "rows=1-cols=3, with 3 input elements" in shrink(folder, "tail[float32-rows=8-cols=4097]")
    failed = run_script(folder)
    assert (failed.returncode, failed.stdout) == (1, "out[0] is 2.0, not 3.0\n")
    (folder / "my_kernels.py").write_text(KERNELS.replace("cols // block", "triton.cdiv(cols, block)"))
    assert run_script(folder).returncode == 0


def test_a_bare_kernel_s_store_out_of_bounds_shows_without_the_harness(folder):
    assert "n=1," in shrink(folder, "bare")
    (folder / "my_kernels.py").write_text(KERNELS.replace("at <= n", "(at < n)"))
    assert run_script(folder).returncode == 0


def test_the_script_finds_a_module_that_the_run_took_from_the_working_directory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "cases.yaml").write_text(CASES.replace("my_kernels.py:row_sum", "my_kernels:row_sum"))
    assert "rows=1-cols=3," in shrink(folder, "tail")


def test_a_crash_is_shrunk_too(folder):
    assert "rows=1-cols=3," in shrink(folder, "crash")
    again = Files.claim(folder / "out", next(expand(load_cases([folder / "cases.yaml"])[1])))
    assert {again.case, again.tensors, again.script} == set((folder / "out").iterdir())


@pytest.mark.parametrize("kind", ["case", "tensors", "script"])
def test_a_file_of_somebody_else_s_is_not_overwritten(folder, kind):
    point = next(expand(load_cases([folder / "cases.yaml"])[0]))
    getattr(Files.claim(folder, point), kind).write_text("mine")
    with pytest.raises(UsageError, match="the harness did not write it"):
        Files.claim(folder, point)


def test_a_bad_budget_is_named(folder):
    with pytest.raises(UsageError, match="--budget 5 laps"):
        CliRunner().invoke(app, ["shrink", str(folder), "--budget", "5 laps"], catch_exceptions=False)
