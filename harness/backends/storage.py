"""A tensor's storage: views of it, and the part of it between any guard bands."""

from weakref import WeakKeyDictionary

import torch

_between_bands: WeakKeyDictionary[torch.UntypedStorage, tuple[int, int]] = WeakKeyDictionary()


def flat_storage(tensor: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """The whole of a tensor's storage, as one axis."""
    return torch.empty(0, dtype=dtype or tensor.dtype, device=tensor.device).set_(tensor.untyped_storage())


def same_view(memory: torch.Tensor, like: torch.Tensor, dtype: torch.dtype, shift: int = 0) -> torch.Tensor:
    """`like`'s geometry over other memory. To autograd it is a tensor of its own, not a view."""
    return torch.empty(0, dtype=dtype, device=memory.device).set_(
        memory.untyped_storage(), int(like.storage_offset()) + shift, like.shape, like.stride()
    )


def without_repeats(view: torch.Tensor, like: torch.Tensor | None = None) -> torch.Tensor:
    """Returns the first slice along each axis that it, or `like`, broadcasts."""
    strides = (view if like is None else like).stride()
    return view[tuple(slice(1 if stride == 0 else None) for stride in strides)] if 0 in strides else view


def mark_guarded(storage: torch.UntypedStorage, first_byte: int, end_byte: int) -> None:
    _between_bands[storage] = (first_byte, end_byte)


def legal_extent(tensor: torch.Tensor) -> tuple[int, int]:
    """The first address, and the one past the last."""
    storage = tensor.untyped_storage()
    first, end = _between_bands.get(storage, (0, storage.nbytes()))
    return storage.data_ptr() + first, storage.data_ptr() + end
