"""Shrinking and its script, for tensors that torch cannot simply write out or compare."""

import pytest
from support.shrinking import Project

CODE = """
from harness.codes import FP4, as_numbers, from_numbers
from harness.ops.block_scaled import quantize_mx

def squared(x): return x * x
def conjugated(x): return x * (x.conj() if BROKEN and x.abs().max() > 100 else x)
def copied(x): return x.view(torch.uint8).clone().view(x.dtype)
def flipped(x): return (x.contiguous().view(torch.uint8) ^ int(BROKEN and x.numel() > 2)).view(x.dtype)
def doubled(x): return x.float() * 2
def tripled(x): return x.float() * (2 + BROKEN)

def to_mxfp4(x):
    codes, scales = quantize_mx(x, FP4, "floor")
    return from_numbers(codes.abs() if BROKEN else codes, FP4).view(torch.uint8), scales.view(torch.uint8)
"""


def case(kernel, reference, dtype, init=""):
    return f"""
    kernel: user_code.py:{kernel}
    reference: user_code.py:{reference}
    inputs: {{x: {{shape: [rows, cols], {init}}}}}
    shapes: {{rows: 3, cols: 4}}
    dtypes: {dtype}
    """


CASES = {
    "complex64": (case("conjugated", "squared", "complex64"), "@values:x*3000"),
    "complex128": (case("conjugated", "squared", "complex128", "std: 1000, layout: padded"), ""),
    "fp4": (case("flipped", "copied", "fp4"), ""),
    "e8m0": (case("flipped", "copied", "e8m0"), ""),
    "fnuz": (case("tripled", "doubled", "e4m3fnuz"), ""),
    "uint32": (case("flipped", "copied", "uint32", "init: randint, high: 2 ** 32"), ""),
}


def holds_until_mended(project, keyword=""):
    project.shrink(keyword, runs=40)
    exported = project.export()
    assert not exported.caveat and "from harness" not in exported.script
    assert project.written_case_fails()
    assert project.run_script().startswith("WRONG:")
    project.mend()
    assert project.run_script() is None


@pytest.mark.parametrize("dtype", CASES)
def test_the_script_fails_until_the_kernel_is_mended(tmp_path, dtype):
    text, probe = CASES[dtype]
    holds_until_mended(Project(tmp_path, CODE, text), probe and f"case[{dtype}-rows=3-cols=4]{probe}")


def test_a_block_scaled_result_shrinks_to_one_block(tmp_path):
    project = Project(tmp_path, CODE, "")
    lines = (
        "op: quantize_mx",
        "kernel: user_code.py:to_mxfp4",
        "params: {code_dtype: fp4}",
        "shapes: {rows: 3, hidden: 96}",
    )
    (tmp_path / "case.yaml").write_text("\n".join(lines))
    holds_until_mended(project)
    assert project.search.point.dims == {"rows": 1, "hidden": 32}
