"""`load_inline`, on an RMSNorm and its twins."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cuda_sources import on_both_devices
from support.trials import causes, maths_of, reasons, run

import harness

FILE = Path(__file__).with_name("rms_norm.py")
rms_norm = SimpleNamespace(**runpy.run_path(str(FILE)))
INPUTS = {"x": {"shape": ["rows", "cols"]}, "weight": {"shape": ["cols"]}}


def result_of(kernel, **keys):
    return run(kernel, rms_norm.reference, INPUTS, {"rows": 4, "cols": 200}, backward=False, **keys)


def place_of(code):
    return f"{FILE}:{next(at for at, line in enumerate(FILE.read_text().splitlines(), 1) if code in line)}"


def sources(result, cause):
    return [row.source for row in result.rows if row.cause == cause]


@on_both_devices
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_right_kernel_passes(dtype, device):
    result = result_of(rms_norm.right, dtype=dtype, device=device)
    assert (result.status, result.launches) == ("pass", 1), reasons(result)
    assert maths_of(result)[0] == ("pass" if device == "cpu" else "skip")


def test_an_extension_is_built_as_its_file_is_imported(tmp_path):
    built = 'module = load_inline("another_name", DECLARATION, CUDA, functions=["rms_norm"])'
    (tmp_path / "solution.py").write_text(
        f"{FILE.read_text()}{built}\nkernel = lambda x, w: module.rms_norm(x, w, EPS)"
    )
    result = result_of(f"{tmp_path}/solution.py:kernel")
    assert (result.status, result.backend) == ("pass", "cuda-emulator"), reasons(result)


def test_a_wrong_bound_fails_at_its_line_of_the_python_file():
    result = result_of(rms_norm.wrong_bound)
    assert sources(result, "out-of-bounds") == [place_of("static_cast<float>(x[first + i])")]
    assert "the nearest is `x` of shape (4, 200)" in reasons(result)


def test_a_missing_barrier_fails_at_its_line():
    result = result_of(rms_norm.missing_barrier)
    assert result.status == "fail"
    assert place_of("+= partial[threadIdx.x + half]") in reasons(result) and sources(result, "race")


@pytest.mark.gpu
def test_on_a_gpu_the_sanitizer_gives_both_lines():
    rows = harness.run(FILE.with_suffix(".yaml"), device="cuda", sanitize=True).fillna("")
    failed = rows[rows.status == "fail"]
    assert set(failed.case) == {"wrong_bound", "missing_barrier"}
    found = {(row.case, row.cause, row.source) for row in failed.itertuples()}
    assert ("wrong_bound", "out-of-bounds", place_of("static_cast<float>(x[first + i])")) in found
    assert ("missing_barrier", "race", place_of("+= partial[threadIdx.x + half]")) in found


def test_the_unrounded_run_finds_a_fault_that_rounding_hides():
    result = result_of(rms_norm.with_change("/ width + eps", "/ (width - 0.1f) + eps"), dtype="bfloat16")
    assert causes(result) == {"maths"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sum += value * value", "sum += value * valeu", 'identifier "valeu" is undefined'),
        (
            "sum += value * value",
            "sum += __float2half(value) * __float2half(value)",
            'no operator "*" matches',
        ),
        # These two compile for float32, and not for every dtype of the dispatch.
        ("extern __shared__ float partial[]", "extern __shared__ scalar_t partial[]", "incompatible"),
        ("partial[threadIdx.x] = sum", "atomicAdd(out, scalar_t(sum))", "atomicAdd"),
        ("float sum = 0.0f;", "float sum = 0.0f; }", "unmatched"),
        ("x.size(1), eps", "x.size(1), epsilon", "epsilon"),
    ],
)
def test_code_that_nvcc_refuses_does_not_compile(old, new, message):
    result = result_of(rms_norm.with_change(old, new))
    assert causes(result) == {"does-not-compile"} and message in reasons(result), reasons(result)
    assert message == "unmatched" or sources(result, "does-not-compile") == [place_of(old)]


def test_host_code_gets_only_the_headers_that_it_includes():
    result = result_of(rms_norm.with_change("#include <c10/cuda/CUDAGuard.h>", "#include <cublas_v2.h>"))
    assert sources(result, "does-not-compile") == [place_of("OptionalCUDAGuard")]


def test_a_kernel_that_needs_a_header_of_the_gpus_is_skipped():
    use = "#include <mma.h>\n  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> tile;"
    result = result_of(rms_norm.with_change("  float sum = 0.0f;", f"{use} float sum = 0.0f;"))
    assert result.status == "skip" and "does not have <mma.h>" in reasons(result)
