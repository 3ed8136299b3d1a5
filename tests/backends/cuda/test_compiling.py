import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.cuda_sources import kernel_from, on_both_devices

from harness.backends.cuda import CompileError, CudaKernel, compile_for, toolchain, toolchain_report
from harness.backends.cuda.cache import cached
from harness.errors import Unsupported, UsageError

TYPED = "template <class T> __global__ void kernel(T* __restrict__ out, int count /* rows */, float alpha) {}"


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return kernel_from(tmp_path_factory.mktemp("typed"), TYPED, template=[torch.float16])


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.zeros(1, dtype=torch.bfloat16), "`out` takes a tensor of float16.*bfloat16"),
        (1, 1.0, r"`count` takes an integer.*got 1\.0"),
        (1, 2**31, "`count` takes an integer.*got 2147483648"),
        (2, torch.zeros(()), "`alpha` takes a number"),
        (3, 0, r"takes 3 arguments \(out, count, alpha\), got 4"),
        (2, torch.zeros(1, device="meta"), "on one GPU; got cpu, meta"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(typed, position, value, message):
    args = [torch.zeros(1, dtype=torch.float16), 1, 1.0]
    typed.launch(1, 1, args)
    args[position : position + 1] = [value]
    with pytest.raises(UsageError, match=message):
        typed.launch(1, 1, args)


def test_a_missing_file_and_a_bad_template_argument_are_usage_errors(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.cu"):
        CudaKernel(tmp_path / "absent.cu", "kernel")
    with pytest.raises(UsageError, match=r"got 0\.5"):
        kernel_from(tmp_path, TYPED, template=[0.5])


@on_both_devices
def test_a_compiler_error_leads_with_the_users_file_and_line(tmp_path, device):
    kernel = kernel_from(tmp_path, "__global__ void kernel(float* x) {\n  *x = nowhere;\n}")
    with pytest.raises(CompileError) as caught:
        kernel.launch(1, 1, [torch.zeros(1, device=device)])
    assert re.search(r"source\.cu:2: error.*nowhere", str(caught.value).splitlines()[0])


@on_both_devices
def test_host_code_is_left_out_under_the_guard_that_the_error_suggests(tmp_path, device):
    kernel = "__global__ void kernel(float* x) { *x = 1; }\n"
    host = "void launch(float* x, cudaStream_t stream) { kernel<<<1, 1, 0, stream>>>(x); }\n"
    x = torch.zeros(1, device=device)
    with pytest.raises(CompileError, match="under #ifndef __CUDACC_RTC__"):
        kernel_from(tmp_path, kernel + host).launch(1, 1, [x])
    kernel_from(tmp_path, f"{kernel}#ifndef __CUDACC_RTC__\n{host}#endif").launch(1, 1, [x])
    assert x == 1


@on_both_devices
def test_a_changed_header_or_option_is_compiled_again(tmp_path, device):
    (tmp_path / "lib").mkdir()
    (tmp_path / "outer.cuh").write_text("#include <inner.cuh>")
    source = '#include "outer.cuh"\n__global__ void kernel(float* x) { *x = INNER + OPTION; }'
    x = torch.zeros(1, device=device)
    for inner, option in [(10, 1), (20, 1), (20, 2)]:
        (tmp_path / "lib/inner.cuh").write_text(f"#define INNER {inner}")
        kernel_from(tmp_path, source, options=["-Ilib", "-O3", f"-DOPTION={option}"]).launch(1, 1, [x])
        assert x == inner + option


def test_each_architecture_gets_its_own_cubin_without_a_gpu(typed):
    hopper, ampere = (
        compile_for(typed.source.path, "kernel", ["float"], arch=sm) for sm in ("sm_90", "sm_80")
    )
    assert hopper.image.startswith(b"\x7fELF")
    assert hopper.image != ampere.image


def test_an_entry_is_built_once_and_a_failed_build_leaves_none(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path))
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / f"attempt-{len(builds)}").touch()
        if len(builds) == 1:
            raise CompileError

    with pytest.raises(CompileError):
        cached("key", build)
    with ThreadPoolExecutor(4) as pool:
        (entry,) = set(pool.map(lambda _: cached("key", build), range(4)))
    assert entry.is_relative_to(tmp_path)
    assert [file.name for file in entry.iterdir()] == ["attempt-2"]


def test_no_compiler_is_reported_and_unsupported(tmp_path, monkeypatch):
    assert not any("missing" in found for found in toolchain_report().values())
    monkeypatch.setenv("PATH", str(tmp_path))
    toolchain.host_compiler_version.cache_clear()
    assert "needs g++" in toolchain_report()["CUDA emulator"]
    with pytest.raises(Unsupported, match=r"needs g\+\+"):
        kernel_from(tmp_path, TYPED, template=["float"]).launch(1, 1, [torch.zeros(1), 1, 1])


def test_the_report_needs_no_torch():
    script = "import sys, harness.backends.cuda as c; c.toolchain_report(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_as_under_nvcc_the_host_library_knows_no_limits_of_a_half(tmp_path):
    source = """
    #include <cuda/std/limits>
    __global__ void kernel(float* out) {
      out[0] = std::numeric_limits<__half>::lowest();
      out[1] = cuda::std::numeric_limits<__half>::lowest();
    }"""
    out = torch.ones(2)
    kernel_from(tmp_path, source, options=["-DEMULATOR_AS_NVCC"]).launch(1, 1, [out])
    assert out.tolist() == [0, -65504]
