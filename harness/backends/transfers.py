"""Copies between the host and a GPU, with as few waits as can be.

Workers take turns on a GPU, so every wait costs a whole round of turns, however little work it is for.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

LARGEST_PINNED = 1 << 22  # bytes; torch never gives pinned memory back


def sent_to(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor on `device`. The driver stages a copy from ordinary memory, so none need wait."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def fetching() -> Iterator[Callable[[torch.Tensor], torch.Tensor]]:
    """Yields a function that gives a tensor on the host. Its values are there once the block has ended."""
    awaited: set[torch.device] = set()

    def fetch(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cuda or tensor.nbytes > LARGEST_PINNED:
            return tensor.cpu()
        awaited.add(tensor.device)
        return tensor.to("cpu", non_blocking=True)

    yield fetch
    for device in awaited:
        torch.cuda.current_stream(device).synchronize()
