"""What an extension's host code calls, through native/host.h: launches, and CUDA's memory calls."""

import ctypes
import math
import struct
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import NoReturn, TypeGuard

import torch

from harness.backends.cuda.emulator.extension.device_code import DeviceCode, Instance
from harness.backends.cuda.emulator.extension.memory import DeviceMemory
from harness.backends.cuda.emulator.launch import EmulatedKernel
from harness.backends.cuda.emulator.unrounded import launch_unrounded
from harness.backends.cuda.geometry import Dim3, Geometry
from harness.backends.cuda.signature import SLOT_BYTES, Form, Parameter, TypeKind
from harness.backends.cuda.source import CompileError
from harness.backends.observers import StreamEvent, failures_told, tell_stream
from harness.backends.shadows import ShadowMemory, shadow_memory
from harness.errors import KernelFault, OutOfBounds, Unsupported

SHARED_WITHOUT_ASKING = 48 * 1024
MOST_TENSORS = 512
LARGEST_POINTER_TABLE = 1 << 13  # bytes

loading: ContextVar["Runtime"] = ContextVar("loading")  # a library takes its runtime from here as it loads


class _Kernel:
    def __init__(self, code: DeviceCode, instance: Instance) -> None:
        self.source, self.variables = code.source(instance)
        try:
            self.emulated = EmulatedKernel(self.source)
        except CompileError as error:
            raise code.blamed(error) from None
        self.parameters = self.emulated.library.signature.parameters


class Runtime(DeviceMemory):
    def __init__(self, code: Mapping[int, DeviceCode], reads_errors: bool) -> None:
        super().__init__()
        self._code = code  # by unit
        self._reads_errors = reads_errors
        self._kernels: dict[Instance, _Kernel] = {}
        self._variables: dict[tuple[int, str], tuple[int, int]] = {}  # the host's copy: its address and size
        self._most_shared = SHARED_WITHOUT_ASKING

    @failures_told()
    def launch(
        self, tag: str, grid: Dim3, block: Dim3, shared_bytes: int, most_threads: int, arguments: list[bytes]
    ) -> bool:
        """Returns whether the kernel ran. If not, the host code finds an error when it asks for one."""
        instance = Instance.of(tag)
        geometry, name = Geometry.of(instance.expression, grid, block, shared_bytes), instance.expression
        if geometry.is_empty and self._reads_errors:
            return False
        if geometry.is_empty:
            raise KernelFault(f"{name}: grid {grid} is empty, which on a GPU fails torch's next launch")
        if math.prod(block) > most_threads:
            raise KernelFault(f"{name}: block {block} is larger than its __launch_bounds__({most_threads})")
        if shared_bytes > self._most_shared:
            raise KernelFault(
                f"{name}: {shared_bytes} bytes of dynamic shared memory; a GPU gives {self._most_shared}, "
                "unless cudaFuncSetAttribute asks for more"
            )
        if max(map(len, arguments), default=0) > SLOT_BYTES:
            raise Unsupported(f"{name}: the CUDA emulator takes no argument of more than {SLOT_BYTES} bytes")
        if instance not in self._kernels:
            self._kernels[instance] = _Kernel(self._code[instance.unit], instance)
        kernel = self._kernels[instance]
        try:
            if memory := shadow_memory():
                self._launch_unrounded(memory, kernel, geometry, arguments)
            else:
                self._launch(kernel, instance.unit, geometry, arguments)
        finally:
            self.let_go()
        return True

    def declare(self, unit: int, name: str, address: int, size: int) -> None:
        self._variables[unit, name] = address, size

    def in_symbol(self, symbol: int, offset: int, size: int) -> int:
        for (_, name), (address, length) in self._variables.items():
            if address == symbol and offset + size > length:
                raise OutOfBounds(
                    f"a copy of {size} bytes at offset {offset} overruns the {length} of `{name}`"
                )
            if address == symbol:
                return address + offset
        raise KernelFault("a copy to or from a symbol is given no __constant__ or __device__ variable")

    def on_stream(self, event: StreamEvent) -> None:
        tell_stream(event)

    def allow_shared(self, size: int) -> None:
        self._most_shared = max(self._most_shared, size)

    @failures_told()
    def refuse(self, what: str) -> NoReturn:
        raise Unsupported(f"the CUDA emulator does not have {what}")

    def _launch(self, kernel: _Kernel, unit: int, geometry: Geometry, arguments: Sequence[bytes]) -> None:
        variables = [
            (kernel.emulated.library.address(f"extension_address_{name}"), *self._variables[unit, name])
            for name in kernel.variables
        ]
        given = [
            self._value(parameter, data) for parameter, data in zip(kernel.parameters, arguments, strict=True)
        ]
        # Memory is also within reach through structs, variables, and tables of pointers.
        holders = [value for value in given if isinstance(value, bytes)]
        holders += [ctypes.string_at(address, size) for _, address, size in variables]
        holders += [
            ctypes.string_at(each.data_ptr(), each.nbytes) for each in given if _may_hold_pointers(each)
        ]
        further = {each.untyped_storage(): each for data in holders for each in self.tensors_behind(data)}
        if len(further) > MOST_TENSORS:
            self.refuse(f"room for more than {MOST_TENSORS} tensors in a launch")
        packed = b"".join(data.ljust(SLOT_BYTES, b"\0") for data in arguments)
        for kernels_copy, hosts_copy, size in variables:
            ctypes.memmove(kernels_copy, hosts_copy, size)
        kernel.emulated.launch(geometry, [*given, *further.values()], packed)
        for kernels_copy, hosts_copy, size in variables:
            ctypes.memmove(hosts_copy, kernels_copy, size)

    def _launch_unrounded(
        self, memory: ShadowMemory, kernel: _Kernel, geometry: Geometry, arguments: Sequence[bytes]
    ) -> None:
        if kernel.variables:
            raise memory.refuse(
                f"its kernel keeps `{kernel.variables[0]}` in __constant__ or __device__ memory"
            )
        values = [
            self._value(parameter, data) for parameter, data in zip(kernel.parameters, arguments, strict=True)
        ]
        for name, parameter, value in zip(
            kernel.emulated.library.signature.names(), kernel.parameters, values, strict=True
        ):
            if isinstance(value, bytes):
                raise memory.refuse(f"parameter `{name}` is a struct, or points outside every tensor")
            if isinstance(value, float) and parameter.bytes < 4 and not value.is_integer():
                raise memory.refuse(f"host code has already rounded parameter `{name}`")
        launch_unrounded(kernel.source, memory, geometry, values)

    def _value(self, parameter: Parameter, data: bytes) -> object:
        """Returns an argument as Python would have given it, or its bytes if it could not have."""
        if parameter.form == Form.VALUE and parameter.kind != TypeKind.OPAQUE:
            return parameter.number_in(data)
        address = int.from_bytes(data[:8], "little")
        if parameter.form == Form.POINTER:
            tensor = self.search_for(address)
            return data if address and tensor is None else tensor
        tensor = self.tensor_at(address)
        return tensor if tensor is not None and data[8:].rstrip(b"\0") in _as_accessors(tensor) else data


def _as_accessors(tensor: torch.Tensor) -> list[bytes]:
    """Returns what follows the pointer in a packed accessor of the tensor, less trailing zeros."""
    numbers = (*tensor.shape, *tensor.stride())
    codes = "iq" if max(numbers, default=0) < 2**31 else "q"
    return [struct.pack(f"{len(numbers)}{code}", *numbers).rstrip(b"\0") for code in codes]


def _may_hold_pointers(value: object) -> TypeGuard[torch.Tensor]:
    return (
        isinstance(value, torch.Tensor)
        and value.dtype in (torch.int64, torch.uint64, torch.uint8)
        and value.is_contiguous()
        and value.nbytes <= LARGEST_POINTER_TABLE
    )
