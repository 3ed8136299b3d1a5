"""The addresses that a kernel may touch through a tensor: its storage, less any guard bands."""

from weakref import WeakKeyDictionary

import torch

_between_bands: WeakKeyDictionary[torch.UntypedStorage, tuple[int, int]] = WeakKeyDictionary()


def mark_guarded(storage: torch.UntypedStorage, first_byte: int, end_byte: int) -> None:
    _between_bands[storage] = (first_byte, end_byte)


def legal_extent(tensor: torch.Tensor) -> tuple[int, int]:
    """The first address, and the one past the last."""
    storage = tensor.untyped_storage()
    first, end = _between_bands.get(storage, (0, storage.nbytes()))
    return storage.data_ptr() + first, storage.data_ptr() + end
