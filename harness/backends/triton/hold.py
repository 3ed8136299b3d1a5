"""Keeps a CUDA stream busy, so that the host can queue work behind it.

It counts steps, so its work is bounded. `torch.cuda._sleep` waits on a multiprocessor's cycle counter, and
CUDA does not promise that the counter stays coherent while processes that share a GPU preempt each other.
"""

import torch
import triton
import triton.language as tl

STEPS = 15_000_000  # of four cycles or more each: at least 30 ms at 2 GHz


@triton.JITFunction  # compiled even under TRITON_INTERPRET=1, unlike `triton.jit`
def _iterate(state: tl.tensor, steps: tl.tensor) -> None:
    value = tl.load(state)
    for _ in range(steps):
        value = value * value + 1  # each step waits for the last, and there is no closed form
    tl.store(state, value)


def hold_stream(device: torch.device, steps: int = STEPS) -> torch.Tensor:
    """Queues the work on the current stream, and returns where its result will be."""
    state = torch.zeros(1, dtype=torch.int32, device=device)
    _iterate[(1,)](state, steps, num_warps=1)
    return state
