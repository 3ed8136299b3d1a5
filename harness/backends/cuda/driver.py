"""Launches a cubin through the CUDA driver, in the context and on the stream that torch uses."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.nvrtc import Cubin, compile_cubin
from harness.backends.cuda.signature import SLOT_BYTES, Signature
from harness.backends.cuda.source import KernelSource
from harness.backends.observers import Launch, tell_launch


class DeviceKernel:
    def __init__(self, source: KernelSource, device: torch.device) -> None:
        major, minor = torch.cuda.get_device_capability(device)
        # The `a` targets add instructions such as wgmma, and this cubin runs on no other chip anyway.
        cubin = compile_cubin(source, f"sm_{major}{minor}{'a' if major >= 9 else ''}")
        self._name = source.expression
        self._device = device
        self._signature = Signature(source, cubin.parameter_codes)
        self._function = _load(cubin, device.index)

    def launch(self, geometry: Geometry, args: Sequence[object]) -> None:
        packed = ctypes.create_string_buffer(self._signature.pack(args))
        slots = [ctypes.addressof(packed) + SLOT_BYTES * index for index in range(len(args))]
        pointers = (ctypes.c_void_p * len(slots))(*slots)
        stream = _driver().CUstream(torch.cuda.current_stream(self._device).cuda_stream)
        shape = (*geometry.grid, *geometry.block, geometry.shared_bytes)
        tell_launch(Launch("cuda", self._name, geometry.grid, args))
        with _context_of(self._device.index):
            try:
                _call("cuLaunchKernel", self._function, *shape, stream, ctypes.addressof(pointers), 0)
            except RuntimeError as error:
                raise RuntimeError(f"{error}, launching {self._name} with {geometry}") from None


@cache
def _load(cubin: Cubin, device_index: int) -> Any:
    of_device, of_function = _driver().CUdevice_attribute, _driver().CUfunction_attribute
    with _context_of(device_index):
        function = _call("cuModuleGetFunction", _call("cuModuleLoadData", cubin.image), cubin.symbol.encode())
        # Dynamic shared memory past 48 KB is opt-in, so ask for all that the static part leaves.
        limit = of_device.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        spare = _call("cuDeviceGetAttribute", limit, _call("cuDeviceGet", device_index))
        spare -= _call("cuFuncGetAttribute", of_function.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function)
        _call(
            "cuFuncSetAttribute", function, of_function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, spare
        )
    return function


@contextmanager
def _context_of(device_index: int) -> Iterator[None]:
    """Makes the device's context current. Autograd's threads may have none, or another device's."""
    _call("cuCtxPushCurrent", _primary_context(device_index))
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent()


@cache
def _primary_context(device_index: int) -> Any:
    _call("cuInit", 0)
    return _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", device_index))


@cache
def _driver() -> ModuleType:
    return import_module("cuda.bindings.driver")


def _call(name: str, *args: object) -> Any:
    status, *results = getattr(_driver(), name)(*args)
    if status != _driver().CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA error: {status.name} in {name}")
    return results[0] if results else None
