from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support.cuda_library import CALLS
from support.cuda_unrounded import Unrounded, distance, doubles

from harness.backends.cuda import CudaKernel
from harness.backends.observers import LaunchLog, observing
from harness.errors import OutOfBounds, SourceLine

COMMON = Path(__file__).with_name("common_kernels.cu")
NOISE = 2e-15


def layer_norm_error(dtype, options=()):
    x, out = doubles(3, 264), doubles(3, 264, seed=1)
    kernel = Unrounded(COMMON, "layer_norm", [dtype], options)
    kernel.launch(3, 32, [x, out, 264], 264 * dtype.itemsize + 8)
    return distance(out, F.layer_norm(x, [264]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_vectorised_layer_norm_agrees_with_float64(dtype):
    assert layer_norm_error(dtype) < NOISE


def test_a_fault_far_below_bfloat16s_noise_stands_out():
    assert 1e-6 < layer_norm_error(torch.bfloat16, ["-DEPSILON=1e-6f"]) < 1e-5


def test_a_softmax_agrees_with_float64_and_tells_observers_nothing():
    x, out = doubles(2, 100), doubles(2, 100, seed=1)
    with observing(log := LaunchLog()):
        Unrounded(COMMON, "softmax").launch(2, 64, [x, out, 100], 256)
    assert distance(out, x.softmax(1)) < NOISE
    assert not log.counts


def test_a_tiled_matmul_agrees_with_float64():
    a, b, c = (doubles(32, 32, seed=seed) for seed in range(3))
    Unrounded(COMMON, "matmul", [16]).launch((2, 2), (4, 16), [a, b, c, 32])
    assert distance(c, a @ b) < NOISE


def test_a_half2_dot_product_agrees_with_float64():
    x, y, out = doubles(200).abs(), doubles(200, seed=1).abs(), torch.zeros(1, dtype=torch.float64)
    Unrounded(COMMON, "dot").launch(1, 32, [x, y, out, 100])
    assert distance(out, x @ y) < NOISE


@pytest.mark.parametrize("name", ["gelu", "softmax", "layer_norm", "gemv_light", "multiply_add"])
def test_a_library_kernel_agrees_with_float64(monkeypatch, name):
    twins = {}  # each storage's float64 twin, which carries unrounded values from launch to launch

    def widened(arg):
        if not isinstance(arg, torch.Tensor) or not arg.is_floating_point():
            return arg
        storage = arg.untyped_storage()
        twin = twins.setdefault(storage, arg.new_empty(0).set_(storage).double())
        return twin.as_strided(arg.shape, arg.stride(), arg.storage_offset())

    def launch(self, grid, block, args, shared_bytes=0):
        kernel = Unrounded(self.source.path, self.source.name, self.source.template)
        kernel.launch(grid, block, list(map(widened, args)), shared_bytes)

    monkeypatch.setattr(CudaKernel, "launch", launch)
    monkeypatch.setattr(torch.Tensor, "float", torch.Tensor.double)  # the references compute in float32
    call = CALLS[name]
    expected = call.run(call.reference, torch.Tensor.double, **call.reference_kwargs)
    for result, reference in zip(call.of_kernel(lambda tensor: tensor), expected, strict=True):
        assert distance(widened(result), reference) < NOISE


@pytest.mark.parametrize("name", ["gelu", "gemv_light", "rms_norm_rope_fp8", "quantize_rows"])
def test_with_every_line_on_a_library_kernel_rounds_as_the_emulator_does(monkeypatch, name):
    ordinary = CudaKernel.launch

    def widened(arg):
        if not isinstance(arg, torch.Tensor):
            return arg
        return arg.double() if arg.is_floating_point() and arg.itemsize > 1 else arg.clone()

    def launch_both(self, grid, block, args, shared_bytes=0):
        kernel = Unrounded(self.source.path, self.source.name, self.source.template)
        lines = kernel.launch(grid, block, list(map(widened, args)), shared_bytes)
        kernel.launch(grid, block, copies := list(map(widened, args)), shared_bytes, lines=frozenset(lines))
        ordinary(self, grid, block, args, shared_bytes)
        for arg, copy in zip(args, copies, strict=True):
            assert not isinstance(arg, torch.Tensor) or distance(copy.double(), arg.double()) < 1e-5

    monkeypatch.setattr(CudaKernel, "launch", launch_both)
    CALLS[name].run(CALLS[name].kernel, lambda tensor: tensor)


ACCUMULATE = """#include <cuda_fp16.h>
__global__ void kernel(const half* x, float* out, int n) {
  half sum = 0;
  for (int i = 0; i < n; ++i) {
    float square = __half2float(x[i]) * __half2float(x[i]);
    sum = __float2half(__half2float(sum) + square);
  }
  *out = __half2float(sum) / 3;
}"""


def test_rounding_one_line_reproduces_a_half_accumulators_error(tmp_path):
    kernel = Unrounded.of_text(tmp_path, ACCUMULATE)
    square, add, divide = (SourceLine(str(tmp_path / "source.cu"), number) for number in (5, 6, 8))
    x, real = doubles(4000).half(), torch.zeros(1)
    CudaKernel(tmp_path / "source.cu", "kernel").launch(1, 1, [x, real, len(x)])

    def result(x, *lines):
        out = doubles(1)
        return kernel.launch(1, 1, [x.double(), out, len(x)], lines=frozenset(lines)), out

    would_round, exact = result(x)
    assert would_round == {add, divide}  # a product of two halves is exact in float
    assert distance(exact, x.double().square().sum() / 3) < NOISE
    assert distance(real, exact) > 0.05
    assert distance(result(x, square, divide)[1], exact) < 1e-7
    assert distance(result(x, add)[1], real.double()) < 1e-7
    assert result(x, square, add, divide)[1] == real
    assert result(x * 10)[1].isfinite() and result(x * 10, add)[1].isinf()
    with pytest.raises(OutOfBounds, match=r"source\.cu:5"):
        kernel.launch(1, 1, [x.double(), exact, len(x) + 1])


def test_each_format_rounds_as_torch_does(tmp_path):
    source = """__global__ void kernel(const float* x, half* h, __nv_bfloat16* b, float* f) {
      int i = threadIdx.x; h[i] = x[i]; b[i] = x[i]; f[i] = x[i] * 1.0009765625f;
    }"""
    edges = torch.tensor([0, 65519, 65520, 2049, 2051, 2**-25, 3 * 2**-25, 3.4e38, torch.inf])
    x = torch.cat([edges, -edges, (doubles(1000) * torch.logspace(-45, 37, 1000)).float()])
    outs = [doubles(len(x)) for _ in range(3)]
    line = SourceLine(str(tmp_path / "source.cu"), 2)
    Unrounded.of_text(tmp_path, source).launch(1, len(x), [x.double(), *outs], lines=frozenset([line]))
    for out, expected in zip(outs, (x.half(), x.bfloat16(), x * 1.0009765625), strict=True):
        assert torch.equal(out, expected.double())


CONSTANTS = """constexpr float FOLDED = 2 * 0.1f;
__constant__ float TABLE[] = {0.1f, 0.1f};
__global__ void kernel(float* out, float scalar, float whole) {
  float values[] = {0.1f, FOLDED / 2, TABLE[threadIdx.x], scalar, 0.375f, whole * 3, whole - 7, FLT_EPSILON,
                    whole / 3, 14 / (whole - 1), std::numeric_limits<half>::lowest()};
  for (float value : values) *out++ = value;
}"""


def test_constants_keep_their_written_values_and_move_alike(tmp_path):
    kernel = Unrounded.of_text(tmp_path, CONSTANTS)

    def values(**rounding):
        kernel.launch(1, 1, [out := doubles(11), 0.1, 7.0], **rounding)
        return out.tolist()

    exact = values()
    assert exact == [0.1] * 4 + [0.375, 21, 0, 2**-23, 7 / 3, 7 / 3, -65504]
    literals, steps = values(literals=1e-7), values(steps=1e-7)
    assert len(set(literals[:4])) == 1 and 0 < abs(literals[0] / 0.1 - 1) <= 5e-8
    assert literals[4:] == exact[4:]
    assert steps[8] == steps[9] and 0 < abs(steps[8] / exact[8] - 1) <= 5e-8
    assert steps[5:8] == exact[5:8]
    assert values(steps=1e-7) == steps != values(steps=1e-7, key=1)


def test_types_and_their_conversions_behave_as_the_nominal_ones_do(tmp_path):
    source = """#include <cuda_fp8.h>
    __device__ int which(float) { return 1; }
    __device__ int which(double) { return 2; }
    __device__ int which(half) { return 3; }
    template <int N> __device__ int number() { return N; }
    __global__ void kernel(const float* in, double* out, __nv_fp8_e4m3* narrow) {
      __shared__ float large[12000];
      float x = large[11999] = *in, a = 0, b = 0;
      int truncated = x, sum = 1;
      sum += x;
      (x > 0 ? a : b) = 5;
      const float* absent = x < 0 ? in : 0;
      auto apply = [](auto f) { return f(); };
      double values[] = {
          double(which(x * 2)), double(which(x * 2.0)), double(which(half(x))), double(which(x ? x : 0)),
          double(which(x ? 0.0 : x)), double(which(sqrtf(2))), double(truncated), double(sum), a, rintf(x),
          double(__float2int_ru(x)), double(!absent), double(sizeof(half2) + sizeof x),
          double(number<sizeof(x) == 4 ? 7 : 8>()), x < 1 ? 1 : x < 2 ? 2.f : x < 3 ? -x : 4,
          x ? apply([&] { return x; }) : 0, min(x, 1.0), pow(x, 2), __int_as_float(0x3fc00000),
          double(std::is_floating_point<float>::value), float(*narrow = __nv_fp8_e4m3(x * 1.04f))};
      memcpy(out, values, sizeof values);
    }"""
    kernel, narrow = Unrounded.of_text(tmp_path, source), torch.zeros(1, dtype=torch.float8_e4m3fn)
    kernel.launch(1, 1, [torch.tensor([2.5]).double(), out := doubles(21), narrow])
    CudaKernel(tmp_path / "source.cu", "kernel").launch(
        1, 1, [torch.tensor([2.5]), real := doubles(21), narrow]
    )
    assert out.tolist() == real.tolist()


def test_the_rarer_functions_and_undefined_shifts_have_an_unrounded_form(tmp_path):
    source = """
    __global__ void kernel(const float* x, float* out, int bits) {
      float v = x[threadIdx.x];
      out[threadIdx.x] = erfinvf(v) + sinpif(v) + rcbrtf(v) + __powf(v, 3) + fmaxf(v, 0.5f) + (1u << bits);
    }"""
    x, out = doubles(32).sigmoid(), doubles(32)
    Unrounded.of_text(tmp_path, source).launch(1, 32, [x, out, 32])
    assert distance(out, x.erfinv() + (torch.pi * x).sin() + x ** (-1 / 3) + x**3 + x.clamp(min=0.5)) < NOISE
