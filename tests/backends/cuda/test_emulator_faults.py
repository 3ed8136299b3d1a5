import pytest
import torch
from support.cuda_sources import kernel_from

from harness.backends.storage import mark_guarded
from harness.errors import KernelFault, OutOfBounds, RaceWarning, Unsupported

RACES = """#include <cuda_fp16.h>
__global__ void broadcast(float* x, bool wait) {
  __shared__ float first;
  if (threadIdx.x == 0) first = 5;
  if (wait) __syncthreads();
  x[threadIdx.x] = first;
}
__global__ void rotate(float* x, bool wait) {
  __shared__ float s[65];
  s[threadIdx.x] = s[64] = 5;
  __syncthreads();
  float next = s[threadIdx.x + 1];
  if (wait) __syncthreads();
  s[threadIdx.x] = next * x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = s[63 - threadIdx.x];
}
__global__ void accumulate(float* x, bool wait) {
  if (threadIdx.x == 0) for (int i = 0; i < 64; ++i) wait ? atomicAdd(x + i, 2) : x[i] += 2;
}
"""


@pytest.mark.parametrize(("name", "blocks"), [("broadcast", 1), ("rotate", 1), ("accumulate", 2)])
def test_a_race_spoils_the_result_even_where_running_in_order_would_hide_it(tmp_path, name, blocks):
    kernel = kernel_from(tmp_path, RACES, name)
    right, wrong = torch.ones(64), torch.ones(64)
    kernel.launch(blocks, 64, [right, True])
    with pytest.warns(RaceWarning, match=r"source\.cu:\d+"):
        kernel.launch(blocks, 64, [wrong, False])
    assert right.eq(5).all()
    assert wrong.isnan().any()


def test_shared_memory_does_not_carry_over_between_blocks(tmp_path):
    source = """__global__ void kernel(float* x) {
      __shared__ float s[2];
      if (blockIdx.x == 0) s[threadIdx.x] = 1;
      __syncthreads();
      x[blockIdx.x] = s[threadIdx.x];
    }"""
    x = torch.zeros(2)
    kernel_from(tmp_path, source).launch(2, 1, [x])
    assert x[0] == 1 and x[1].isnan()


FAULTS = """#include <cuda_fp16.h>
__global__ void kernel(__half* x, int fault, int i) {
  extern __shared__ float s[];
  if (fault == 1) x[i] = __float2half(i);
  if (fault == 2) s[i] = 1;
  if (fault == 3) x[0] = reinterpret_cast<float4*>(x + i)->y;
  if (fault == 4 && threadIdx.x < i) __syncwarp();
  if (fault == 5) assert(i < 10);
  if (fault == 6 && i) asm volatile("mov.u32 %0, %%laneid;" : "=r"(i));
  if (fault == 7) atomicAdd(x + i, __half(1));
  __shared__ float tile[2][4];
  if (fault == 8) x[0] = tile[threadIdx.x % 2][i];
  if (fault == 9) x[0] = 7 / i;
  __syncthreads();
}
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return kernel_from(tmp_path_factory.mktemp("faults"), FAULTS)


@pytest.mark.parametrize(
    ("fault", "fine", "bad", "error", "message"),
    [
        (1, 15, 16, OutOfBounds, r"cu:4: .*store of 2 bytes.*`x` of shape \(16,\), at offset 16"),
        (1, 0, -1, OutOfBounds, "cu:4: .*at offset -1"),
        (2, 3, 4, OutOfBounds, "cu:5: .*shared memory"),
        (3, 8, 2, KernelFault, "cu:6: .*misaligned"),
        (4, 32, 8, KernelFault, "cu:7: .*deadlock"),
        (5, 9, 10, KernelFault, "cu:8: .*i < 10"),
        (6, 0, 1, Unsupported, "cu:9: .*inline PTX"),
        (7, 15, 16, OutOfBounds, "cu:10: .*atomic"),
        (8, 3, 4, OutOfBounds, "cu:12: .*index 4 is outside"),
        (9, 1, 0, KernelFault, "cu:13: .*division by zero"),
    ],
)
def test_a_fault_names_its_line_and_the_next_launch_works(faulty, fault, fine, bad, error, message):
    x = torch.zeros(16, dtype=torch.float16)
    with pytest.raises(error, match=message):
        faulty.launch(1, 32, [x, fault, bad], shared_bytes=16)
    faulty.launch(1, 32, [x, fault, fine], shared_bytes=16)


def test_a_guard_band_is_out_of_bounds_and_stays_unwritten(faulty):
    x = torch.zeros(32, dtype=torch.float16)
    mark_guarded(x.untyped_storage(), 0, 32)
    with pytest.raises(OutOfBounds):
        faulty.launch(1, 1, [x[:16], 1, 16])
    assert not x.any()


@pytest.mark.parametrize(
    ("grid", "block", "shared_bytes", "message"),
    [
        ((1, 65536), 1, 0, "grid.y is 65536"),
        (1, (64, 32), 0, "2048 threads"),
        (1, 0, 0, "0 threads"),
        (1, 1, 228 * 1024, "233472 dynamic bytes"),
    ],
)
def test_launch_limits_are_a_gpus(faulty, grid, block, shared_bytes, message):
    with pytest.raises(KernelFault, match=message):
        faulty.launch(grid, block, [torch.zeros(1, dtype=torch.float16), 0, 0], shared_bytes)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("#include <mma.h>\n__global__ void kernel(int* x) {}", "tensor cores"),
        (
            "__global__ void kernel(int* x) { *x = __vimax3_s32(*x, 1, 2); }",
            "compiles for a GPU.*__vimax3_s32",
        ),
        (
            "__global__ void kernel(volatile int* x) { if (blockIdx.x) *x = 1; while (!*x); }",
            "wait for another",
        ),
    ],
)
def test_what_only_a_gpu_runs_is_unsupported(tmp_path, source, reason):
    with pytest.raises(Unsupported, match=reason):
        kernel_from(tmp_path, source).launch(2, 1, [torch.zeros(1, dtype=torch.int32)])
