"""The device that the CPU poses as."""

from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._device import DeviceContext

from harness.backends.pose.audience import is_posing

H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    gcnArchName="NVIDIA H100 80GB HBM3",  # torch gives it on NVIDIA GPUs too
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 * 1024,
    shared_memory_per_block_optin=227 * 1024,
    shared_memory_per_multiprocessor=228 * 1024,
    clock_rate=1_980_000,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    is_integrated=0,
    is_multi_gpu_board=0,
)
_CPU, _CUDA = torch.device("cpu"), torch.device("cuda", 0)


def _seeming() -> torch.device:
    return _CUDA if is_posing() else _CPU


class _PosedDevice(str):
    """Is `cuda:0` to Python while the pose lasts, and always the string "cpu" to torch's C++.

    `torch.device` cannot be subclassed, but torch takes a string wherever it takes a device. So this needs no
    translating, wherever it is passed and however long a module keeps it.
    """

    __class__: Any = property(lambda self: torch.device)  # for `isinstance`
    type = property(lambda self: _seeming().type)
    index: Any = property(lambda self: _seeming().index)

    def __eq__(self, other: object) -> bool:
        return other is self or _seeming() == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(_CUDA)

    def __str__(self) -> str:
        return str(_seeming())

    def __repr__(self) -> str:
        return repr(_seeming())

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __reduce_ex__(self, protocol: object) -> str:
        return "POSED_DEVICE"

    def __enter__(self) -> None:
        _defaults.append(DeviceContext(self))
        _defaults[-1].__enter__()

    def __exit__(self, *exception: Any) -> None:
        _defaults.pop().__exit__(*exception)


POSED_DEVICE: Any = _PosedDevice("cpu")
_defaults: list[DeviceContext] = []


def names_a_gpu(device: object) -> bool:
    """Whether it is any of the spellings that torch takes for one: "cuda:0", a `torch.device`, or 0."""
    if type(device) is str:
        return device.partition(":")[0] == "cuda"
    if type(device) is torch.device:
        return device.type == "cuda"
    return device is POSED_DEVICE or type(device) is int
