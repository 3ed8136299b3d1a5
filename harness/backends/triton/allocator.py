"""What `triton.set_allocator` was given holds for one thread, and a GPU's backward pass runs in another."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context

import torch

_AUTOGRADS_THREAD = Context()


@contextmanager
def autograds_allocator(device: torch.device) -> Iterator[None]:
    """On a CPU, hides every allocator but one that a backward pass has set itself."""
    if device.type == "cuda" or "triton" not in sys.modules:
        yield
        return
    from triton.runtime._allocation import _allocator

    token = _allocator.set(_AUTOGRADS_THREAD.run(_allocator.get))
    try:
        yield
    finally:
        _AUTOGRADS_THREAD.run(_allocator.set, _allocator.get())
        _allocator.reset(token)
