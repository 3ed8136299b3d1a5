"""Loads, stores and atomics, each checked before it touches memory.

Their trailing arguments are cache hints and orderings, which vary between Triton releases. Only `volatile`
is heeded: every integer atomic is taken to acquire and release.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import interpreter as raw_memory
from triton._C.libtriton import ir
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from harness.backends.observers import Access, access_watchers, tell_steps
from harness.backends.triton.interpreter.addresses import AddressSpace, untagged
from harness.backends.triton.interpreter.alignment import CheckedDescriptor
from harness.backends.triton.interpreter.arithmetic import flushing_add
from harness.backends.triton.interpreter.formats import decode, encode, numpy_type
from harness.backends.triton.interpreter.races import RaceFinder
from harness.backends.triton.interpreter.rewrite import current_line

_ATOMICS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    **dict.fromkeys(("ADD", "FADD"), np.add),
    **dict.fromkeys(("MIN", "UMIN"), np.fmin),
    **dict.fromkeys(("MAX", "UMAX"), np.fmax),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "XCHG": lambda old, new: new,
}


class MemoryBuilder(InterpreterBuilder):
    # How values are held, which the unrounded run changes.
    def numpy_type(self, dtype: tl.dtype) -> np.dtype:
        return numpy_type(dtype)

    def encode(self, values: np.ndarray, dtype: tl.dtype) -> np.ndarray:
        return encode(values, dtype)

    def _backing(
        self, kind: str, tensor: Any, dtype: tl.dtype, addresses: np.ndarray, block: tuple[int, ...]
    ) -> np.ndarray:
        """Returns where the values at these addresses of a tensor are held."""
        return addresses

    def __init__(self, addresses: AddressSpace) -> None:
        super().__init__()
        self._addresses = addresses
        self._watchers = access_watchers()
        self.races: RaceFinder | None = None
        self.masked_lanes = 0  # of all accesses so far

    def set_grid_idx(self, *program: int) -> None:
        super().set_grid_idx(*program)
        if self.races:
            self.races.start(program)

    def create_masked_load(
        self, pointers: TensorHandle, mask: Any, other: Any, *hints: Any, is_volatile: bool = False, **_: Any
    ) -> Any:
        dtype, active = pointers.get_element_ty(), _lanes(mask, pointers)
        undefined = bool(self._watchers) and other is None and not active.all()
        if other is not None:
            result = _lanes(other, pointers).astype(self.numpy_type(dtype))
        elif undefined and any(watcher.poisons_undefined_lanes for watcher in self._watchers):
            result = self._poison(active.shape, dtype)
        else:
            result = np.zeros(active.shape, self.numpy_type(dtype))
        loaded = _read(self._checked("load", pointers, active, undefined), result.dtype)
        if self.races and (hints[-1] if hints else is_volatile):
            self.races.signal(pointers.data[active], loaded.itemsize, releases=False)
        elif self.races:
            self.races.load(pointers.data[active], loaded, dtype.is_int())
        result[active] = loaded
        return TensorHandle(result, dtype)

    def create_masked_store(self, pointers: TensorHandle, values: TensorHandle, mask: Any, *_: Any) -> None:
        active = _lanes(mask, pointers)
        stored = _lanes(values, pointers)[active].astype(
            self.numpy_type(pointers.get_element_ty()), copy=False
        )
        addresses = self._checked("store", pointers, active)
        if self.races:
            self.races.store(pointers.data[active], _read(addresses, stored.dtype), stored)
        _write(addresses, stored)

    def create_atomic_rmw(
        self, op: Any, pointers: TensorHandle, values: TensorHandle, mask: Any, *_: Any
    ) -> Any:
        dtype, combine = pointers.get_element_ty(), _ATOMICS[op.name]
        if combine is np.add and dtype.is_fp32():
            combine = flushing_add

        def update(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return self.encode(combine(decode(old, dtype), decode(new, dtype)), dtype)

        accumulates = op.name != "XCHG" and values.data.any()  # to add zero is a way of polling
        return self._atomically(update, pointers, _lanes(mask, pointers), values, accumulates=accumulates)

    def create_atomic_cas(self, pointers: TensorHandle, expected: Any, values: TensorHandle, *_: Any) -> Any:
        def swap(old: np.ndarray, expected: np.ndarray, new: np.ndarray) -> np.ndarray:
            bits = f"u{old.itemsize}"
            return np.where(old.view(bits) == expected.view(bits), new, old)

        return self._atomically(swap, pointers, np.ones(pointers.data.shape, bool), expected, values)

    def create_make_tensor_descriptor(
        self, base: TensorHandle, shape: Any, strides: Any, block: Any, is_signed: bool, padding: Any = "zero"
    ) -> CheckedDescriptor:
        descriptor = CheckedDescriptor(base, shape, strides, block, padding)
        descriptor.validate()
        return descriptor

    def create_descriptor_reduce(self, op: Any, descriptor: Any, values: TensorHandle, indices: Any) -> None:
        pointers, mask = descriptor.materialize_pointers(indices)
        self.create_atomic_rmw(op, pointers, values, mask)

    def create_descriptor_load(self, descriptor: Any, indices: Any, *hints: Any) -> TensorHandle:
        block = super().create_descriptor_load(descriptor, indices, *hints)
        if descriptor.padding == ir.PADDING_OPTION.PAD_NAN:
            return self._padded_with_nan(block, descriptor.materialize_pointers(indices)[1])
        return block

    def create_tensor_pointer_load(self, pointer: Any, checked_dims: Any, padding: Any, *hints: Any) -> Any:
        block = super().create_tensor_pointer_load(pointer, checked_dims, padding, *hints)
        if padding == ir.PADDING_OPTION.PAD_NAN:
            return self._padded_with_nan(block, pointer.materialize_pointers(checked_dims)[1])
        return block

    def _checked(
        self, kind: Any, pointers: TensorHandle, active: np.ndarray, undefined: bool = False
    ) -> np.ndarray:
        tagged, itemsize = pointers.data[active], numpy_type(pointers.get_element_ty()).itemsize
        self._addresses.check(kind, tagged, itemsize, self.grid_idx)
        addresses = untagged(tagged)
        self.masked_lanes += active.size - tagged.size
        tell_steps(1, effort=1)
        for watcher in self._watchers:
            watcher.on_access(Access(kind, addresses, itemsize, self.grid_idx, current_line(), undefined))
        return addresses

    def _atomically(
        self,
        update: Callable[..., np.ndarray],
        pointers: TensorHandle,
        active: np.ndarray,
        *operands: Any,
        accumulates: bool = False,
    ) -> TensorHandle:
        """Lanes that share an address take turns, and each gets the value that it found."""
        dtype = pointers.get_element_ty()
        addresses = self._checked("atomic", pointers, active)
        values = [_lanes(operand, pointers)[active] for operand in operands]
        found = np.empty(addresses.size, self.numpy_type(dtype))
        if self.races and accumulates:
            self.races.accumulate(pointers.data[active], found.itemsize)
        if self.races and dtype.is_int():  # a sum of floats is no lock, and would hide every race around it
            self.races.signal(pointers.data[active], found.itemsize, releases=True)
        for turn in _turns(addresses):
            found[turn] = _read(addresses[turn], found.dtype)
            _write(addresses[turn], update(found[turn], *(value[turn] for value in values)))
        result = np.zeros(active.shape, found.dtype)
        result[active] = found
        return TensorHandle(result, dtype)

    def _poison(self, shape: tuple[int, ...], dtype: tl.dtype) -> np.ndarray:
        if dtype.is_floating():
            return self.encode(np.full(shape, np.nan, np.float32), dtype)
        return np.full(shape, np.iinfo(numpy_type(dtype)).max, numpy_type(dtype))

    def _padded_with_nan(self, block: TensorHandle, mask: Any) -> TensorHandle:
        """Pads a block. Triton's own padding casts NaN to the integer that holds a bfloat16 or an fp8."""
        padded = np.where(_lanes(mask, block), block.data, self._poison(block.data.shape, block.dtype))
        return TensorHandle(padded, block.dtype)


def _turns(addresses: np.ndarray) -> list[np.ndarray]:
    """The first lane at each address, then the second at each, and so on."""
    by_address = np.argsort(addresses, kind="stable")
    ordered = addresses[by_address]
    ranks = np.arange(ordered.size) - np.searchsorted(ordered, ordered)
    return np.split(by_address[np.argsort(ranks, kind="stable")], np.bincount(ranks).cumsum())[:-1]


def _lanes(operand: TensorHandle | np.ndarray, pointers: TensorHandle) -> np.ndarray:
    """Triton 3.6 passes the masks of block pointers and descriptors as bare arrays."""
    lanes = operand if isinstance(operand, np.ndarray) else operand.data
    return lanes if lanes.shape == pointers.data.shape else np.broadcast_to(lanes, pointers.data.shape)


def _read(addresses: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return raw_memory.load(addresses, np.ones(addresses.size, bool), np.empty(addresses.size, dtype), dtype)


def _write(addresses: np.ndarray, values: np.ndarray) -> None:
    raw_memory.store(addresses, values, np.ones(addresses.size, bool))
