import os
import subprocess
import sys
from collections import namedtuple

import pytest
import torch
import triton
import triton.language as tl
from support.launches import counted_launches
from torch.utils._python_dispatch import TorchDispatchMode
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.language.extra import libdevice

from harness.backends.triton import interpreter_report, prepare
from harness.backends.triton.interpreter import builder, self_check
from harness.errors import KernelFault, Unsupported

prepare("cpu")


@triton.jit
def fill(out, value, BLOCK: tl.constexpr = 4):
    tl.store(out + tl.arange(0, BLOCK), tl.sum(tl.erf(tl.zeros((2,), tl.float32))) + value)


def test_each_launch_is_counted_once_and_an_empty_grid_is_not():
    prepare("cpu")
    with counted_launches() as counts:
        fill[lambda arguments: (arguments["BLOCK"] + 1,)](torch.zeros(4), 2.0)
        fill[(0,)](torch.zeros(4), 2.0)
    assert counts == {"triton-interpreter": 1}


@pytest.mark.gpu
def test_launches_on_a_gpu_are_counted_apart():
    prepare("cuda")
    with counted_launches(most_programs=1) as counts:
        for grid in [(1,), (0,), lambda arguments: (2,)]:
            fill[grid](torch.zeros(4, device="cuda"), 2.0)
        fill[(1,)](torch.zeros(4), 2.0)
    assert counts == {"cuda": 2, "triton-interpreter": 1}


def test_a_grid_too_tall_for_a_gpu_is_a_fault():
    with counted_launches(most_programs=100):
        with pytest.raises(KernelFault, match="65,536 programs along y"):
            fill[(1, 65536)](torch.zeros(4), 2.0)
        with pytest.raises(Unsupported, match="too slow"):
            fill[(65536, 1)](torch.zeros(4), 2.0)


@triton.jit
def inline_ptx(out):
    tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(out)], tl.float32, True, 1)


@triton.jit
def bessel(out):
    libdevice.y1(tl.load(out))


@gluon.jit
def in_gluon(out):
    pass


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (inline_ptx, r"inline PTX, at .*test_launch.py:\d+: tl.inline_asm"),
        (bessel, "__nv_y1f"),
        (in_gluon, "Gluon"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_cannot_run_says_so(kernel, message):
    with pytest.raises(Unsupported, match=message):
        kernel[(1,)](torch.zeros(4))


def test_launch_options_are_checked_as_on_a_gpu():
    with pytest.raises(KeyError, match="BLOKC"):
        fill[(1,)](torch.zeros(4), 2.0, BLOKC=4)
    with pytest.raises(AssertionError, match="power of 2"):
        fill[(1,)](torch.zeros(4), 2.0, num_warps=3)


def test_device_assertions_hold_only_in_a_debug_build():
    @triton.jit
    def positive(out):
        assert tl.load(out) > 0, "not positive"

    positive[(1,)](torch.zeros(1))
    positive[(1,)](torch.ones(1), debug=True)
    with pytest.raises(KernelFault, match="not positive"):
        positive[(1,)](torch.zeros(1), debug=True)


def test_compile_time_python_works_as_in_the_compiler():
    Sizes = namedtuple("Sizes", ["rows", "columns"])
    OFFSET = tl.constexpr(100)

    @triton.jit
    def kernel(out, bias, sizes, MODE: tl.constexpr, BLOCK: tl.constexpr):
        HALF: tl.constexpr = BLOCK // 2
        rows, columns = sizes
        total = tl.zeros([HALF], tl.float32) + min(rows, sizes.columns) + OFFSET
        for step in tl.static_range(max(1, BLOCK.value - 2)):
            total += tl.sum(tl.arange(0, 2 << step))
        if bias is not None and MODE == "biased":
            total += tl.load(bias)
        tl.store(tl.multiple_of(out, 16) + tl.arange(0, total.shape[0]), total * columns)

    out = torch.zeros(2)
    kernel[(1,)](out, None, Sizes(3, 2), "biased", 4)
    assert out.tolist() == [218, 218]
    kernel[(1,)](out, torch.ones(1), Sizes(3, 1), "biased", 4)
    assert out.tolist() == [109, 109]


def test_a_warmed_up_kernel_can_be_launched():
    out = torch.zeros(4)
    compiled = fill.warmup(out, 2.0, BLOCK=2, grid=(1,))
    assert not out.any()
    compiled[(1, 1, 1)](out, 2.0, 2)
    assert out.tolist() == [2, 2, 0, 0]


def test_a_dispatch_mode_sees_nothing_of_a_launch():
    class Refusing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            raise AssertionError(func)

    out = torch.zeros(4)
    with Refusing():
        fill[(1,)](out, 2.0)
    assert out.tolist() == [2] * 4


def test_compiling_for_a_gpu_still_works_after_interpreting(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    fill[(1,)](torch.zeros(4), 2.0)
    source = ASTSource(fill, {"out": "*bf16", "value": "fp32", "BLOCK": "constexpr"}, {"BLOCK": 4})
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"enable_fp_fusion": True})
    assert "st.global" in compiled.asm["ptx"]


def test_every_dtype_passes_its_known_answers():
    report = interpreter_report()
    assert {"float32", "bfloat16", "float8_e4m3fn", "int8"} <= report.keys()
    assert set(report.values()) == {"ok"}


def test_a_dtype_whose_mend_fails_is_refused(monkeypatch):
    monkeypatch.setattr(builder, "decode", lambda stored, dtype: stored)
    monkeypatch.setattr(self_check, "refusals", self_check.refusals.__wrapped__)
    assert "cannot be trusted with bfloat16" in interpreter_report()["bfloat16"]
    fill[(1,)](torch.zeros(4), 2.0)
    with pytest.raises(Unsupported, match="bfloat16"):
        fill[(1,)](torch.zeros(4, dtype=torch.bfloat16), 2.0)


USED_BEFORE_PREPARE = """
import torch, triton, triton.language as tl

@triton.jit
def square(out, x):
    lanes = tl.arange(0, 2)
    value = tl.load(x + lanes)
    tl.store(out, tl.sum(value * value) + value.sum())

out = torch.zeros(1)
square[(1,)](out, torch.ones(2))

from harness.backends.triton import prepare
prepare("cpu")
square[(1,)](out, torch.tensor([1.5, 2], dtype=torch.bfloat16))
print(out.item())

@triton.jit
def leaves_early(out):
    for _ in range(2):
        square(out, out)
        break

try:
    leaves_early[(1,)](torch.zeros(2))
except triton.CompilationError as error:
    print(error.error_message)
"""


def test_it_works_after_tritons_own_interpreter_has_run(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(USED_BEFORE_PREPARE)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["9.75", "unsupported AST node type: Break"], done.stderr
