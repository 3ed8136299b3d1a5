"""The same source and the same expectations on both devices, so a GPU checks the emulator."""

import torch
from support.cuda_sources import kernel_from, on_both_devices

pytestmark = on_both_devices


def test_static_shared_variables_lie_in_the_order_of_their_declaration(tmp_path, device):
    source = """
    __shared__ float outer[5];
    __global__ void kernel(long long* out) {
      __shared__ char flag;
      __shared__ float tile[64];
      __shared__ double total;
      __shared__ __align__(16) float padded[4];
      out[0] = (long long)outer % 16;
      const void* each[] = {&flag, tile, &total, padded};
      for (int i = 0; i < 4; ++i) out[i + 1] = (long long)each[i] - (long long)outer;
    }"""
    out = torch.zeros(5, dtype=torch.int64, device=device)
    kernel_from(tmp_path, source).launch(1, 1, [out])
    assert out.tolist() == [0, 20, 24, 280, 288]


def test_a_warp_comes_together_again_after_a_branch(tmp_path, device):
    source = """
    __global__ void kernel(int* out) {
      int t = threadIdx.x;
      if (t == 0) atomicAdd(out, 1);
      int after_an_atomic = __popc(__activemask());
      if (t == 0) out[1] = after_an_atomic;
      if (t < 5) out[2] = __popc(__activemask());
      int after_a_vote = __popc(__activemask());
      if (t == 31) out[3] = after_a_vote;
      if (t >= 20) return;
      out[4] = __popc(__activemask());
    }"""
    out = torch.zeros(5, dtype=torch.int32, device=device)
    kernel_from(tmp_path, source).launch(1, 32, [out])
    assert out.tolist() == [1, 32, 5, 32, 20]
