"""Tells which tensors a call overwrote, from checksums, so that no copy of a large one is made."""

from collections.abc import Iterable
from dataclasses import dataclass
from weakref import ref

import torch

from harness.backends.storage import without_repeats
from harness.inputs.copies import as_bits

_CHUNK = 1 << 22
_ODD = 0x2545F4914F6CDD1D


def checksum(tensor: torch.Tensor) -> int:
    total = 0
    bits = without_repeats(as_bits(tensor))
    for rows in (
        bits.split(max(_CHUNK * len(bits) // bits.numel(), 1)) if bits.ndim and bits.numel() else [bits]
    ):
        for chunk in rows.reshape(-1).split(_CHUNK):
            places = torch.arange(len(chunk), device=chunk.device)
            mixed = chunk.long().add(places * _ODD).mul_(_ODD)
            total = hash((total, int((mixed ^ (mixed >> 29)).mul_(_ODD).sum())))
    return total


class Watched:
    """Tensors as they are now, by name."""

    def __init__(self, tensors: Iterable[tuple[str, torch.Tensor]] = ()) -> None:
        self._before: list[tuple[str, torch.Tensor, tuple[int, int]]] = []
        self.add(tensors)

    def add(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
        self._before += [(name, tensor, _state(tensor)) for name, tensor in tensors]

    def overwritten(self) -> set[str]:
        return {name for name, tensor, before in self._before if _state(tensor) != before}


def _state(tensor: torch.Tensor) -> tuple[int, int]:
    """An op in place counts even if it changed no value this time."""
    return 0 if tensor.is_inference() else tensor._version, checksum(tensor)


@dataclass(frozen=True)
class WeakTensor:
    """A tensor that lasts only as long as the program keeps its memory."""

    storage: "ref[torch.UntypedStorage]"
    dtype: torch.dtype
    geometry: tuple[int, tuple[int, ...], tuple[int, ...]]
    nbytes: int

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "WeakTensor":
        storage, geometry = (
            tensor.untyped_storage(),
            (int(tensor.storage_offset()), tensor.shape, tensor.stride()),
        )
        return cls(ref(storage), tensor.dtype, geometry, storage.nbytes())

    def get(self) -> torch.Tensor | None:
        if (storage := self.storage()) is None or storage.nbytes() != self.nbytes:  # sharding frees it so
            return None
        return torch.empty(0, dtype=self.dtype, device=storage.device).set_(storage, *self.geometry)
