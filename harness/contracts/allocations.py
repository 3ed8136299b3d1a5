"""Watches a kernel's own torch calls: poisons what it allocates, and counts what it computes."""

from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.backends.storage import flat_storage, mark_guarded, same_view
from harness.contracts.guards import BAND, POISONS, band, out_of_bounds
from harness.inputs.copies import all_equal
from harness.results.records import Row

aten = torch.ops.aten
UNINITIALISED = {
    aten.empty,
    aten.empty_like,
    aten.empty_strided,
    aten.empty_permuted,
    aten.new_empty,
    aten.new_empty_strided,
}
COPIES = {aten._to_copy, aten.copy_, aten.clone}
MOST_BANDED = 64  # each is kept alive until the run ends
LARGEST_BANDED = 1 << 26  # bytes


class AllocationWatch(TorchDispatchMode):
    def __init__(self, poison: int) -> None:
        super().__init__()
        self.poison = poison
        self.computations = 0
        self.computed_on_gpu = self.left_the_gpu = False
        self._banded: list[tuple[torch.Tensor, str]] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise torch.compile would fall back to eager here, and its kernels would never be run.
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.overloadpacket in UNINITIALISED and "out" not in kwargs:
            return self._poisoned(func(*args, **kwargs), kwargs.get("pin_memory", False))
        if func.namespace not in ("aten", "prim", "prims", "profiler") and (
            key := backend_key(func, args, kwargs)
        ):
            # A mode is off while it handles an op, so it would not see a custom op's allocations.
            with self:
                return func.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)
        result = func(*args, **kwargs)
        if func.overloadpacket in COPIES:
            self.left_the_gpu |= not result.is_cuda and any(getattr(arg, "is_cuda", False) for arg in args)
        elif _computes(func):
            self.computations += 1
            self.computed_on_gpu |= any(getattr(arg, "is_cuda", False) for arg in args)
        return result

    def findings(self) -> list[Row]:
        pairs = [(behind, band(self.poison, behind.device)) for behind, _ in self._banded]
        if all_equal(pairs):
            return []
        return [
            out_of_bounds("", f"wrote past the end of a {described} that it allocated")
            for pair, (_, described) in zip(pairs, self._banded, strict=True)
            if not torch.equal(*pair)
        ]

    def _poisoned(self, tensor: torch.Tensor, pinned: bool) -> torch.Tensor:
        if (
            type(tensor) is not torch.Tensor
            or tensor.is_meta
            or tensor.layout != torch.strided
            or not tensor.numel()
        ):
            return tensor
        size = tensor.untyped_storage().nbytes()
        if tensor.dtype == torch.bool:
            return tensor.fill_(self.poison == POISONS[0])
        if size > LARGEST_BANDED or len(self._banded) == MOST_BANDED or pinned:
            flat_storage(tensor, torch.uint8).fill_(self.poison)
            return tensor
        # A band behind it only: one in front would give the tensor a storage offset that it never has.
        memory = torch.full((size + BAND,), self.poison, dtype=torch.uint8, device=tensor.device)
        mark_guarded(memory.untyped_storage(), 0, size)
        self._banded.append(
            (memory[size:], f"{list(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')} tensor")
        )
        return same_view(memory, tensor, tensor.dtype)


def backend_key(func: Any, args: Any, kwargs: Any) -> Any:
    tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
    if not tensors or any(
        type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta for tensor in tensors
    ):
        return None
    return (
        torch._C.DispatchKey.CUDA if any(tensor.is_cuda for tensor in tensors) else torch._C.DispatchKey.CPU
    )


@cache
def _computes(func: Any) -> bool:
    return not func.is_view and func.namespace == "aten"
