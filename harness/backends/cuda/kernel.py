from collections.abc import Sequence
from pathlib import Path

import torch

from harness.backends.cuda.driver import DeviceKernel
from harness.backends.cuda.emulator.launch import EmulatedKernel
from harness.backends.cuda.emulator.unrounded import launch_unrounded
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.source import KernelSource
from harness.backends.observers import chosen_kernel
from harness.backends.shadows import shadow_memory
from harness.errors import UsageError


class CudaKernel:
    """A `__global__` function in a .cu file, compiled at its first launch on each device.

    Template arguments are torch dtypes, ints, bools or C++ text.
    """

    def __init__(
        self, path: str | Path, name: str, template: Sequence[object] = (), options: Sequence[str] = ()
    ) -> None:
        self.source = KernelSource.of(path, name, template, options)
        self._compiled: dict[tuple[KernelSource, torch.device], DeviceKernel | EmulatedKernel] = {}

    @torch.compiler.disable
    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[object],
        shared_bytes: int = 0,
    ) -> None:
        """Runs the kernel on torch's current stream, or in the emulator. An empty grid does nothing."""
        geometry = Geometry.of(self.source.expression, grid, block, shared_bytes)
        source, device = chosen_kernel(self.source, args, {}), self._device_of(args)
        if memory := shadow_memory():
            if not geometry.is_empty:
                launch_unrounded(source, memory, geometry, args)
            return
        if (key := (source, device)) not in self._compiled:
            on_gpu = device.type == "cuda"
            self._compiled[key] = DeviceKernel(source, device) if on_gpu else EmulatedKernel(source)
        if not geometry.is_empty:
            self._compiled[key].launch(geometry, args)

    def _device_of(self, args: Sequence[object]) -> torch.device:
        devices = {arg.device for arg in args if isinstance(arg, torch.Tensor)}
        if len(devices) != 1 or not {device.type for device in devices} <= {"cpu", "cuda"}:
            found = ", ".join(sorted(map(str, devices))) or "no tensor"
            raise UsageError(
                f"{self.source.expression} needs its tensors on the CPU or on one GPU; got {found}"
            )
        return devices.pop()
