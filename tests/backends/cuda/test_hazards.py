"""Each kernel here is right when its blocks run from first to last, and its warps stay in step."""

import pytest
import torch
from support.cuda_sources import kernel_from
from support.trials import causes, reasons, run

BLOCKS = """__global__ void kernel(const float* x, float* total, float* partial, int* flag, int how) {
  int t = threadIdx.x, b = blockIdx.x, last = gridDim.x - 1;
  float mine = x[b * 16 + t];
  __shared__ bool is_last;
  if (how == ZEROED_BY_THE_FIRST && b == 0) total[t] = 0;
  if (how <= ZEROED_BY_THE_FIRST) return (void)atomicAdd(total + t, mine);
  if (how <= EACH_ITS_OWN) {
    float sum = 0;
    for (int row = 0; row <= (how == ALL_THE_SAME ? last : b); ++row) sum += x[row * 16 + t];
    total[t] = sum;
  } else if (how <= LAST_BY_NUMBER) {
    partial[b * 16 + t] = mine;
    if (how == BLOCK_FENCE) __threadfence_block(); else __threadfence();
    __syncthreads();
    if (t == 0) is_last = (how == LAST_BY_NUMBER ? b : atomicAdd(flag, 1)) == last;
    __syncthreads();
    for (int row = 0; is_last && row <= last; ++row) total[t] += partial[row * 16 + t];
  } else {
    if (t == 0) while (how == LOCKED ? atomicCAS(flag, 0, 1) : *(volatile int*)flag != b) {}
    __syncthreads();
    total[t] += mine;
    __threadfence();
    __syncthreads();
    if (t == 0) atomicExch(flag, how == LOCKED ? 0 : b + 1);
  }
}
"""
# Each way of summing, and the lines that race.
WAYS = {
    "ATOMICS": (),
    "ZEROED_BY_THE_FIRST": (5, 6),
    "ALL_THE_SAME": (),
    "EACH_ITS_OWN": (10,),
    "LAST_TO_ARRIVE": (),
    "BLOCK_FENCE": (12, 17),
    "LAST_BY_NUMBER": (12, 17),
    "LOCKED": (),
    "IN_TURN": (),
}


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    options = [f"-D{name}={number}" for number, name in enumerate(WAYS)]
    return kernel_from(tmp_path_factory.mktemp("blocks"), BLOCKS, options=options)


def check(result, lines, status):
    assert (result.status, causes(result) >= {"race"}) == (status if lines else "pass", bool(lines))
    assert all(f"source.cu:{line}" in reasons(result) for line in lines), reasons(result)


@pytest.mark.parametrize("how", WAYS)
def test_blocks_must_order_their_accesses_unless_they_store_the_same(summing, how):
    def kernel(x):
        total, flag = x.new_zeros(16), torch.zeros(1, dtype=torch.int32)
        summing.launch(4, 16, [x, total, torch.zeros_like(x), flag, list(WAYS).index(how)])
        return total

    result = run(kernel, lambda x: x.sum(0), shape={"rows": 4, "cols": 16}, backward=False, unrounded=False)
    check(result, WAYS[how], "fail")


WARPS = """__global__ void kernel(const float* x, float* out, int how) {
  __shared__ float staged[32];
  int t = threadIdx.x;
  unsigned half = t < 16 ? 0xffffu : 0xffff0000u, parity = 0x55555555u << t % 2;
  staged[t] = x[t];
  if (how == 0) __syncwarp();
  if (how == 1) __syncwarp(half), __syncwarp(parity);
  if (how == 2) __syncwarp(half);
  if (how == 3) __shfl_sync(~0u, t, 0);
  if (how == 4 && t % 2) __syncthreads();
  if (how == 4 && t % 2 == 0) __syncthreads();
  if (how == 5) { if (t % 2) __syncthreads(); else __syncthreads(); }
  out[t] = staged[31 - t];
}
"""


@pytest.fixture(scope="module")
def flipping(tmp_path_factory):
    return kernel_from(tmp_path_factory.mktemp("warps"), WARPS)


@pytest.mark.parametrize(
    ("how", "lines"), list(enumerate([(), (), (5, 13), (5, 13), (10, 11), (12,)])), ids=str
)
def test_synchronisation_that_is_undefined_but_works_is_a_warning(flipping, how, lines):
    def kernel(x):
        flipping.launch(1, 32, [x, out := torch.empty_like(x), how])
        return out

    result = run(
        kernel, lambda x: x.flip(0), {"x": {"shape": ["n"]}}, {"n": 32}, backward=False, unrounded=False
    )
    check(result, lines, "warn")


def test_a_store_over_what_an_earlier_block_loaded_fails_with_both_lines(tmp_path):
    source = """__global__ void kernel(float* x) {
      float ahead = blockIdx.x + 1 < gridDim.x ? x[blockIdx.x + 1] : 0;
      x[blockIdx.x] = ahead;
    }"""
    shift = kernel_from(tmp_path, source)

    def kernel(x):
        shift.launch(len(x), 1, [out := x.clone()])
        return out

    def reference(x):
        return torch.cat([x[1:], x[:1] * 0])

    result = run(kernel, reference, {"x": {"shape": ["n"]}}, {"n": 4}, backward=False, unrounded=False)
    check(result, (2, 3), "fail")
    assert "overwrites what another block loads" in reasons(result)


@pytest.mark.parametrize("is_used", [False, True])
def test_a_load_in_a_race_spoils_only_its_own_value(tmp_path, is_used):
    source = """__global__ void kernel(float* out, int is_used) {
      __shared__ float total;
      if (threadIdx.x == 0) total = 2;
      __syncthreads();
      float early = total;
      if (threadIdx.x == 0) total = 3 * early;
      __syncthreads();
      out[threadIdx.x] = is_used ? early : total;
    }"""
    out = torch.zeros(64)
    with pytest.warns(RuntimeWarning, match="races with another thread's store"):
        kernel_from(tmp_path, source).launch(1, 64, [out, int(is_used)])
    assert out[1:].isnan().all() if is_used else out.eq(6).all()
