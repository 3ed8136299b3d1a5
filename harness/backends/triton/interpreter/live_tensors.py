"""The tensors that the process holds, any of which a pointer table may name."""

import gc
from collections.abc import Iterator
from contextlib import suppress

import torch


def live_tensors() -> Iterator[torch.Tensor]:
    """Yields those that have memory, the newest first, as going through all objects takes a while."""
    # Listed at once, since a collection meanwhile would move objects between the generations.
    for objects in [gc.get_objects(generation) for generation in range(3)]:
        yield from (each for each in objects if issubclass(type(each), torch.Tensor) and _has_memory(each))


def _has_memory(tensor: torch.Tensor) -> bool:
    # A sparse tensor has no storage, and a subclass that wraps others has one with no address.
    with suppress(RuntimeError), torch._C.DisableTorchFunction():
        storage = tensor.untyped_storage()
        return storage.device.type != "meta" and storage.data_ptr() != 0
    return False
