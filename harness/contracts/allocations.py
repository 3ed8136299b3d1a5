"""Watches a kernel's own torch calls: poisons what it allocates, and counts what it computes."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.backends.storage import flat_storage, mark_guarded, same_view
from harness.calling.higher_order import run_plainly
from harness.contracts.guards import BAND, POISONS, band, out_of_bounds
from harness.inputs.copies import storage_id
from harness.reference.op_bodies import custom_body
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
RESIZES = {aten.resize_, aten.resize_as_}
MOST_BANDED = 64  # each is kept alive until the run ends
LARGEST_BANDED = 1 << 26  # bytes


@dataclass
class _Banded:
    memory: torch.Tensor  # bytes: the tensor's, then the band
    described: str

    @property
    def is_whole(self) -> bool:
        """Whether its storage still has the size that it was given."""
        return self.memory.untyped_storage().nbytes() == self.memory.numel()

    @property
    def behind(self) -> torch.Tensor:
        return self.memory[-BAND:]


class AllocationWatch(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, poison: int) -> None:
        super().__init__()
        self.poison = poison
        self.computations = 0
        self.computed_on_gpu = self.left_the_gpu = False
        self._banded: dict[int, _Banded] = {}  # by storage
        self.overrun_before_resizing: list[_Banded] = []

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        # Otherwise torch.compile would fall back to eager here, and its kernels would never be run.
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, torch._ops.HigherOrderOperator):
            with self:
                return run_plainly(func, *args, **kwargs)
        if func.overloadpacket in UNINITIALISED and "out" not in kwargs:
            return self._poisoned(func(*args, **kwargs), kwargs.get("pin_memory", False))
        if body := custom_body(func, args, kwargs):
            # A mode is off while it handles an op, so it would not see a custom op's allocations.
            with self:
                return body(*args, **kwargs)
        result = self._resizing(func, args, kwargs) if _may_resize(func) else func(*args, **kwargs)
        if func.overloadpacket in COPIES:
            self.left_the_gpu |= not result.is_cuda and any(getattr(arg, "is_cuda", False) for arg in args)
        elif _computes(func):
            self.computations += 1
            self.computed_on_gpu |= any(getattr(arg, "is_cuda", False) for arg in args)
        return result

    def must_match(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Returns each band with what it was filled with."""
        whole = [each for each in self._banded.values() if each.is_whole]
        return [(each.behind, band(self.poison, each.memory.device)) for each in whole]

    def findings(self) -> list[Row]:
        overrun = [
            each for each in self._banded.values() if each.is_whole and not self._is_intact(each.behind)
        ]
        return [
            out_of_bounds("", f"wrote past the end of a {each.described} that it allocated")
            for each in (*self.overrun_before_resizing, *overrun)
        ]

    def _is_intact(self, behind: torch.Tensor) -> bool:
        return torch.equal(behind, band(self.poison, behind.device))

    def _resizing(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Runs an op that may grow a tensor into its band, and then moves the band behind it."""
        targets = [args[0]] if func.overloadpacket in RESIZES else [kwargs.get(name) for name in _outs(func)]
        watched = [
            (tensor, _end(tensor), banded, banded.behind.clone())
            for tensor in targets
            if type(tensor) is torch.Tensor
            and tensor.layout == torch.strided
            and (banded := self._banded.get(storage_id(tensor)))
            and banded.is_whole
        ]
        result = func(*args, **kwargs)
        for tensor, end, banded, behind in watched:
            size, needed = banded.memory.numel() - BAND, _end(tensor)
            if needed <= max(size, end):
                continue
            if not self._is_intact(behind):
                self.overrun_before_resizing.append(banded)
            tensor.untyped_storage().resize_(needed + BAND)
            memory = flat_storage(tensor, torch.uint8)
            memory[size if func.overloadpacket in RESIZES else needed :] = self.poison
            self._keep(memory, tensor)
        return result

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
        self._keep(memory, tensor)
        return same_view(memory, tensor, tensor.dtype)

    def _keep(self, memory: torch.Tensor, like: torch.Tensor) -> None:
        mark_guarded(memory.untyped_storage(), 0, memory.numel() - BAND)
        described = f"{list(like.shape)} {str(like.dtype).removeprefix('torch.')} tensor"
        self._banded[storage_id(memory)] = _Banded(memory, described)


@cache
def _computes(func: Any) -> bool:
    return not func.is_view and func.namespace == "aten"


@cache
def _outs(func: Any) -> list[str]:
    return [argument.name for argument in func._schema.arguments if argument.is_out]


@cache
def _may_resize(func: Any) -> bool:
    return func.overloadpacket in RESIZES or bool(_outs(func))


def _end(tensor: torch.Tensor) -> int:
    """Returns the bytes of its storage that a tensor reaches."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (int(tensor.storage_offset()) + last + 1) * tensor.itemsize if tensor.numel() else 0
