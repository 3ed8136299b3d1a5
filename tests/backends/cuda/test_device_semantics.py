"""The same source and the same expectations on both devices, so a GPU checks the emulator."""

import pytest
import torch
from support.cuda_sources import kernel_from, on_both_devices
from support.launches import counted_launches

pytestmark = on_both_devices


def test_indices_cover_a_three_dimensional_grid(tmp_path, device):
    source = """
    extern "C" __global__ void __launch_bounds__(64) kernel(int* out) {
      int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      out[i] = i;
    }"""
    out = torch.zeros(24 * 30, dtype=torch.int32, device=device)
    kernel = kernel_from(tmp_path, source)
    with counted_launches() as launches:
        kernel.launch((2, 3, 4), (5, 3, 2), [out])
        kernel.launch(0, 32, [out])
    assert out.tolist() == list(range(24 * 30))
    assert launches == {"cuda" if device == "cuda" else "cuda-emulator": 1}


def test_shuffles_and_votes(tmp_path, device):
    source = """
    __global__ void kernel(int (*out)[64]) {
      int t = threadIdx.x;
      out[0][t] = __shfl_sync(~0u, t, 3, 8);
      out[1][t] = __shfl_up_sync(~0u, t, 2, 16);
      out[2][t] = __shfl_down_sync(~0u, t, 5);
      out[3][t] = __shfl_xor_sync(~0u, double(t), 8, 8);
      out[4][t] = __ballot_sync(~0u, t % 32 < 3);
      out[5][t] = __any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t < 33);
      out[6][t] = __popc(__match_any_sync(~0u, t / 4));
      out[7][t] = __reduce_add_sync(t % 32 < 16 ? 0xffff : 0xffff0000, t);
    }"""
    out = torch.zeros(8, 64, dtype=torch.int32, device=device)
    kernel_from(tmp_path, source).launch(1, 64, [out])
    expected = [
        lambda t: t // 8 * 8 + 3,
        lambda t: t - 2 if t % 16 >= 2 else t,
        lambda t: t + 5 if t % 32 < 27 else t,
        lambda t: min(t, t ^ 8),
        lambda t: 0b111,
        lambda t: 2 if t < 32 else 1,
        lambda t: 4,
        lambda t: t // 16 * 256 + 120,
    ]
    assert out.tolist() == [[of(t) for t in range(64)] for of in expected]


def test_cooperative_groups_within_a_block(tmp_path, device):
    source = """
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void kernel(float* out) {
      cg::thread_block block = cg::this_thread_block();
      cg::thread_block_tile<16> tile = cg::tiled_partition<16>(block);
      float sum = cg::reduce(tile, float(block.thread_rank()), cg::plus<float>());
      unsigned votes = tile.ballot(tile.thread_rank() == 1);
      block.sync();
      if (tile.thread_rank() == 0) out[tile.meta_group_rank()] = sum + votes;
    }"""
    out = torch.zeros(4, device=device)
    kernel_from(tmp_path, source).launch(1, 64, [out])
    assert out.tolist() == [122, 378, 634, 890]


def test_barriers_count_their_predicates_and_do_not_wait_for_exited_threads(tmp_path, device):
    source = """
    __global__ void kernel(int* out) {
      int t = threadIdx.x;
      if (t >= 64) return;
      int count = __syncthreads_count(t % 4 == 0), any = __syncthreads_or(t == 63);
      int all = __syncthreads_and(t);
      if (t == 0) out[0] = count, out[1] = !!any, out[2] = !!all;
    }"""
    out = torch.zeros(3, dtype=torch.int32, device=device)
    kernel_from(tmp_path, source).launch(1, 128, [out])
    assert out.tolist() == [16, 1, 0]


def test_large_dynamic_shared_memory_has_one_address_under_any_name(tmp_path, device):
    source = """
    namespace inner { __device__ float* same() { extern __shared__ float other[]; return other; } }
    __global__ void kernel(float* x, int n) {
      extern __shared__ float staged[];
      for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
      __syncthreads();
      for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = inner::same()[n - 1 - i];
    }"""
    x = torch.arange(25_000.0, device=device)
    kernel_from(tmp_path, source).launch(1, 1024, [x, len(x)], shared_bytes=x.nbytes)
    assert torch.equal(x, torch.arange(25_000.0, device=device).flip(0))


def test_atomics_and_the_last_block_pattern(tmp_path, device):
    source = """
    #include <cuda_fp16.h>
    __device__ unsigned finished;
    __global__ void kernel(float* sum, __half* halves, int* ints, int* partial) {
      atomicAdd(sum, 1);
      atomicAdd(halves, __float2half(1));
      atomicMax(ints, int(threadIdx.x));
      for (int seen = 0, old; (old = atomicCAS(ints + 1, seen, seen + 2)) != seen;) seen = old;
      if (threadIdx.x) return;
      partial[blockIdx.x] = 7;
      __threadfence();
      if (atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1)
        for (int i = 0; i < gridDim.x; ++i) ints[2] += __ldcg(partial + i);
    }"""
    dtypes = (torch.float32, torch.float16, torch.int32, torch.int32)
    total, halves, ints, partial = (torch.zeros(3, dtype=dtype, device=device) for dtype in dtypes)
    kernel_from(tmp_path, source).launch(3, 40, [total, halves, ints, partial])
    assert (total[0], halves[0], ints.tolist()) == (120, 120, [39, 240, 21])


def test_a_volatile_warp_reduction_runs_in_lockstep(tmp_path, device):
    source = """
    __global__ void kernel(float* x) {
      __shared__ volatile float s[64];
      int t = threadIdx.x;
      s[t] = x[t];
      __syncthreads();
      if (t < 32) for (int step = 32; step; step /= 2) s[t] += s[t + step];
      if (t == 0) x[0] = s[0];
    }"""
    x = torch.arange(64.0, device=device)
    kernel_from(tmp_path, source).launch(1, 64, [x])
    assert x[0] == 2016


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_narrow_types_round_as_torch_does(tmp_path, device, dtype):
    source = """
    template <class T, int Step, bool Negate> __global__ void kernel(const float* x, T* out) {
      out[threadIdx.x * Step] = T(Negate ? -x[threadIdx.x] : x[threadIdx.x]);
    }"""
    x = torch.linspace(-30, 30, 1000, device=device) ** 3 / 100
    out = torch.empty_like(x, dtype=dtype)
    kernel_from(tmp_path, source, template=[dtype, 1, True]).launch(1, 1000, [x, out])
    assert torch.equal(out.float(), (-x).to(dtype).float())


def test_usual_headers_vector_types_and_intrinsics(tmp_path, device):
    headers = (
        "cuda_runtime.h cuda.h cuda_fp16.h stdint.h cstdint math.h cmath cfloat climits stdio.h assert.h"
    )
    source = "".join(f"#include <{name}>\n" for name in [*headers.split(), "algorithm", "type_traits"])
    source += """
    __constant__ float table[2] = {3, 4};
    __global__ void kernel(const float4* __restrict__ x, float* out) {
      static_assert(std::is_same<std::uint32_t, unsigned>::value && __CUDA_ARCH__ >= 700, "");
      float4 v = __ldg(x);
      half2 pair = __hfma2(__floats2half2_rn(v.x, v.y), __float2half2_rn(2), h2sqrt(__floats2half2_rn(4, 9)));
      out[0] = __low2float(pair) * __high2float(pair);
      out[1] = rsqrtf(v.w) + __expf(0.f) + __fdividef(table[threadIdx.x], 2);
      out[2] = max(-INFINITY, NAN) < -FLT_MAX;
      out[3] = __float2int_rn(2.5f) + (__float2int_rz(v.w * 1e20f) == INT_MAX) + std::min(v.x, v.y);
      out[4] = __dp4a(0x01ff0302, 0x02020202, 1) + __byte_perm(0x0400, 0, 0x4441) + __clz(__brev(4));
    }"""
    out = torch.zeros(5, device=device)
    kernel_from(tmp_path, source).launch(1, 1, [torch.tensor([1.0, 2, 3, 4], device=device), out])
    assert out.tolist() == pytest.approx([28, 3, 1, 4, 17])


def test_arguments_arrive_in_their_declared_types(tmp_path, device):
    source = """
    #include <cuda_bf16.h>
    struct Matrix { const int16_t* data; int64_t size[2], stride[2]; };
    __global__ void kernel(double* out, int8_t a, uint64_t b, bool c, float d, double e, __nv_bfloat16 f,
                           const float* absent, Matrix m) {
      double values[] = {double(a), double(b), double(c), d, e, float(f), double(!absent),
                         double(m.size[0]), double(m.data[m.stride[0] + m.stride[1]])};
      for (int i = 0; i < 9; ++i) out[i] = values[i];
    }"""
    out = torch.zeros(9, dtype=torch.float64, device=device)
    matrix = torch.arange(12, dtype=torch.int16, device=device).view(3, 4).T
    kernel_from(tmp_path, source).launch(1, 1, [out, -3, 2**63, True, 2, 0.1, 1.5, None, matrix])
    assert out.tolist() == [-3, 2**63, 1, 2, 0.1, 1.5, 1, 4, 5]


def test_what_c_plus_plus_leaves_undefined_and_a_gpu_defines(tmp_path, device):
    source = """
    __global__ void kernel(const int* n, const float* x, int* out) {
      out[0] = (1u << n[0]) - 1;
      out[1] = -8 >> n[0];
      out[2] = 1u << (n[0] & 31);
      out[3] = int(x[0]);
      out[4] = int(x[1]);
      out[5] = __dp4a(unsigned(n[1]), 2u, 0u);
    }"""
    n, x = torch.tensor([32, 200], dtype=torch.int32), torch.tensor([torch.inf, torch.nan])
    out = torch.zeros(6, dtype=torch.int32, device=device)
    kernel_from(tmp_path, source).launch(1, 1, [n.to(device), x.to(device), out])
    assert out.tolist() == [-1, -1, 1, 2**31 - 1, 0, 400]


def test_narrow_floats_have_numeric_limits(tmp_path, device):
    source = """
    #include <cuda/std/limits>
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <limits>
    __global__ void kernel(float* out) {
      out[0] = std::numeric_limits<__half>::lowest();
      out[1] = cuda::std::numeric_limits<__nv_bfloat16>::epsilon();
      out[2] = cuda::std::numeric_limits<int8_t>::max();
    }"""
    out = torch.zeros(3, device=device)
    kernel_from(tmp_path, source).launch(1, 1, [out])
    assert out.tolist() == [-65504, 2**-7, 127]
