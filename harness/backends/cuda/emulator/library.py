"""Calls a kernel's library on CPU tensors, and turns what went wrong into errors with source lines."""

import ctypes
import threading
from collections.abc import Sequence
from pathlib import Path

import torch

from harness.backends.cuda.emulator.coverage import tell_turns
from harness.backends.cuda.emulator.hazards import Hazards
from harness.backends.cuda.emulator.sites import lines_of_site
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.signature import Signature
from harness.backends.cuda.source import KernelSource
from harness.backends.storage import legal_extent
from harness.errors import KernelFault, OutOfBounds, SourceLine, Unsupported

_FAULTS = {1: KernelFault, 2: OutOfBounds}  # by runtime.h's Outcome
_one_launch_at_a_time = threading.Lock()


class _Extent(ctypes.Structure):
    _fields_ = (("first", ctypes.c_size_t), ("end", ctypes.c_size_t), ("itemsize", ctypes.c_size_t))


class NativeLaunch(ctypes.Structure):
    """runtime.h's Launch, field for field."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_size_t),
        ("arguments", ctypes.c_char_p),
        ("argument_bytes", ctypes.c_size_t),
        ("extents", ctypes.POINTER(_Extent)),
        ("extent_count", ctypes.c_size_t),
        ("access_log", ctypes.c_char_p),
        ("runs_backwards", ctypes.c_bool),
        ("hazards", Hazards),
        ("fault_site", ctypes.c_size_t),
        ("fault_address", ctypes.c_size_t),
        ("message", ctypes.c_char * 512),
    )


class KernelLibrary:
    def __init__(self, source: KernelSource, path: Path) -> None:
        self.name = source.expression
        self._path = path
        self._library = ctypes.CDLL(str(path))
        self.signature = Signature(source, self.codes("emulator_describe"))

    def codes(self, function: str) -> list[int]:
        """Returns the integer that this exported function gives for each parameter."""
        codes = (ctypes.c_int * 1024)()
        return codes[: getattr(self._library, function)(codes)]

    def address(self, function: str) -> int:
        """Returns the address that this exported function gives."""
        return ctypes.CFUNCTYPE(ctypes.c_size_t)((function, self._library))()

    def fill(
        self, launch: NativeLaunch, geometry: Geometry, args: Sequence[object], packed: bytes | None = None
    ) -> None:
        launch.grid, launch.block, launch.shared_bytes = geometry.grid, geometry.block, geometry.shared_bytes
        launch.arguments = packed = self.signature.pack(args) if packed is None else packed
        launch.argument_bytes = len(packed)
        extents = [_Extent(*legal_extent(each), each.element_size()) for each in _tensors(args).values()]
        launch.extents, launch.extent_count = (_Extent * len(extents))(*extents), len(extents)

    def run(self, launch: NativeLaunch) -> int:
        """Runs the grid and returns its outcome, which is 0 if it finished."""
        with _one_launch_at_a_time:
            outcome = self._library.emulator_launch(ctypes.byref(launch))
            tell_turns(self._library)
        return outcome

    def error(self, outcome: int, launch: NativeLaunch, args: Sequence[object]) -> KernelFault | Unsupported:
        message = f"{self.at(launch.fault_site)}: {launch.message.decode(errors='replace')}"
        if launch.fault_address and (tensors := _tensors(args[: len(self.signature.parameters)])):
            message += self._nearest(launch.fault_address, tensors)
        if outcome not in _FAULTS:
            return Unsupported(message)
        return _FAULTS[outcome](message, self.line(launch.fault_site))

    def line(self, site: int) -> SourceLine | None:
        return next(iter(lines_of_site(self._path, site)), None)

    def at(self, site: int) -> str:
        lines = ", from ".join(map(str, lines_of_site(self._path, site)))
        return f"{lines}: {self.name}" if lines else self.name

    def _nearest(self, address: int, tensors: dict[int, torch.Tensor]) -> str:
        def distance(index: int) -> int:
            first, end = legal_extent(tensors[index])
            return max(first - address, address - end)

        index = min(tensors, key=distance)
        tensor, name = tensors[index], self.signature.names()[index]
        offset = (address - tensor.data_ptr()) // tensor.element_size()
        return f"; the nearest is `{name}` of shape {tuple(tensor.shape)}, at offset {offset}"


def _tensors(args: Sequence[object]) -> dict[int, torch.Tensor]:
    return {index: arg for index, arg in enumerate(args) if isinstance(arg, torch.Tensor)}
