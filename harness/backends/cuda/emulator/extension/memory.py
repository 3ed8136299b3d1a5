"""Finds the tensor behind each pointer of an extension's host code, and serves the calls that take them."""

import ctypes
import gc
from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.shadows import has_shadow, shadow_memory
from harness.backends.storage import legal_extent
from harness.errors import KernelFault, OutOfBounds

UNWRITTEN = 0xFF  # NaN in every float format
MOST_HELD = 256
LEAST_ADDRESS = 1 << 16

_Sizes = tuple[int, ...]
_Matrices = tuple[int, _Sizes, _Sizes]  # an address, a shape and strides


class _View(NamedTuple):
    dtype: torch.dtype
    offset: int
    shape: _Sizes
    strides: _Sizes


class DeviceMemory:
    def __init__(self) -> None:
        self._views: WeakKeyDictionary[torch.UntypedStorage, dict[int, _View]] = WeakKeyDictionary()
        # A GPU's allocator would not yet have reused a temporary such as `x.contiguous()`.
        self._held: deque[torch.UntypedStorage] = deque(maxlen=MOST_HELD)
        self._allocated: dict[int, torch.Tensor] = {}

    def note(self, tensor: torch.Tensor) -> None:
        storage, offset = tensor.untyped_storage(), int(tensor.storage_offset())
        self._views.setdefault(storage, {})[tensor.data_ptr()] = _View(
            tensor.dtype, offset, tuple(tensor.shape), tensor.stride()
        )
        self._held.append(storage)

    def let_go(self) -> None:
        self._held.clear()

    def tensor_at(self, address: int) -> torch.Tensor | None:
        """Returns the noted tensor that starts there, or else the rest of the storage as one axis."""
        inside = (each for each in self._views if 0 <= address - each.data_ptr() < each.nbytes())
        if (storage := next(inside, None)) is None:
            return None
        views, skipped = self._views[storage], address - storage.data_ptr()
        if not (view := views.get(address)):
            dtype = next(reversed(views.values())).dtype
            dtype = torch.uint8 if skipped % dtype.itemsize else dtype
            view = _View(dtype, skipped // dtype.itemsize, (0,), (1,))
        with _disable_current_modes():
            tensor = torch.empty(0, dtype=view.dtype, device="cpu").set_(storage, *view[1:])
            rest = max(legal_extent(tensor)[1] - address, 0) // tensor.itemsize
            return tensor if address in views else tensor.set_(storage, view.offset, (rest,), (1,))

    def search_for(self, address: int) -> torch.Tensor | None:
        """Also tries Python's tensors, as a pointer may have come from `data_ptr()` there. It is slow."""
        if self.tensor_at(address) is None and address >= LEAST_ADDRESS:
            for each in gc.get_objects():
                if type(each) in (torch.Tensor, torch.nn.Parameter) and _holds(each, address):
                    self.note(each)
        return self.tensor_at(address)

    def tensors_behind(self, data: bytes) -> list[torch.Tensor]:
        """Returns the tensors that any aligned word points into, as in a struct or a table of pointers."""
        words = set(memoryview(data[: len(data) // 8 * 8]).cast("Q"))
        found = (self.tensor_at(word) for word in words if LEAST_ADDRESS << 6 <= word < 1 << 56)
        return [tensor for tensor in found if tensor is not None]

    def allocate(self, size: int) -> int:
        if not size:
            return 0
        with _disable_current_modes():
            self.note(tensor := torch.full((size,), UNWRITTEN, dtype=torch.uint8, device="cpu"))
        self._allocated[tensor.data_ptr()] = tensor
        return tensor.data_ptr()

    def release(self, address: int) -> None:
        if address and self._allocated.pop(address, None) is None:
            raise KernelFault(
                "cudaFree is given an address that cudaMalloc did not give, or that is already free"
            )

    def fill(self, address: int, byte: int, size: int) -> None:
        target = self._span("cudaMemset writes", address, size)
        if (memory := shadow_memory()) and target is not None and has_shadow(target):
            if byte or size % target.itemsize:
                raise memory.refuse("cudaMemset writes the bits of a float")
            target.zero_()
        ctypes.memset(address, byte, size)

    def copy(self, to: int, source: int, size: int) -> None:
        spans = [self._span("cudaMemcpy writes", to, size), self._span("cudaMemcpy reads", source, size)]
        floats = [span for span in spans if span is not None and has_shadow(span)]
        if (memory := shadow_memory()) and floats:
            if len(floats) < 2 or floats[0].dtype != floats[1].dtype or size % floats[0].itemsize:
                raise memory.refuse("cudaMemcpy takes floats into or out of a tensor")
            floats[0].copy_(floats[1])
        ctypes.memmove(to, source, size)

    def multiply(self, alpha: float, beta: float, *matrices: _Matrices) -> None:
        """Computes cuBLAS's batched `c = alpha * a @ b + beta * c`."""
        a, b, c = (self._matrices(name, *each) for name, each in zip("ABC", matrices, strict=True))
        c.copy_(torch.baddbmm(c, a, b, alpha=alpha, beta=beta))

    def _matrices(self, name: str, address: int, shape: _Sizes, strides: _Sizes) -> torch.Tensor:
        if 0 in shape:
            return torch.zeros(shape, dtype=torch.float32, device="cpu")
        count = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if (span := self._span(f"cuBLAS's matrix {name} reaches", address, 4 * count)) is None:
            raise OutOfBounds(f"cuBLAS's matrix {name} lies outside every tensor")
        return span.view(torch.float32).as_strided(shape, strides)

    def _span(self, what: str, address: int, size: int) -> torch.Tensor | None:
        """Returns these bytes of a tensor as one axis, or None for the host's own memory."""
        if size and address < LEAST_ADDRESS:
            raise OutOfBounds(f"{what} {size} bytes through a null pointer")
        if (tensor := self.tensor_at(address)) is None:
            return None
        if (excess := address + size - legal_extent(tensor)[1]) > 0:
            raise OutOfBounds(
                f"{what} {excess} bytes past the end of a tensor of shape {tuple(tensor.shape)}"
            )
        with _disable_current_modes():
            return tensor.as_strided((size // tensor.itemsize,), (1,))


def _holds(tensor: torch.Tensor, address: int) -> bool:
    if tensor.layout != torch.strided or tensor.is_nested or not torch._C._has_storage(tensor):
        return False
    storage = tensor.untyped_storage()
    return 0 <= address - storage.data_ptr() < storage.nbytes()
