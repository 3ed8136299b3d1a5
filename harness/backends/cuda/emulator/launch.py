"""Runs a kernel's library on CPU tensors, and turns what went wrong into errors with source lines."""

import ctypes
import subprocess
import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Final

import numpy as np
import torch

from harness.backends.cuda.emulator.build import NATIVE, kernel_library
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.signature import Signature
from harness.backends.cuda.source import KernelSource
from harness.backends.cuda.toolchain import header_folders
from harness.backends.extents import legal_extent
from harness.backends.observers import Access, Launch, access_watchers, observers, tell_launch
from harness.errors import KernelFault, OutOfBounds, RaceWarning, SourceLine, Unsupported

_FAULTS = {1: KernelFault, 2: OutOfBounds}  # by runtime.h's Outcome
_VERBS: Final = ("load", "store", "atomic")  # by memory.cpp's Verb
_one_launch_at_a_time = threading.Lock()


class _Extent(ctypes.Structure):
    _fields_ = (("first", ctypes.c_size_t), ("end", ctypes.c_size_t), ("itemsize", ctypes.c_size_t))


class _NativeLaunch(ctypes.Structure):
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
        ("race_site", ctypes.c_size_t),
        ("fault_site", ctypes.c_size_t),
        ("fault_address", ctypes.c_size_t),
        ("message", ctypes.c_char * 512),
    )


class EmulatedKernel:
    def __init__(self, source: KernelSource) -> None:
        self._name = source.expression
        self._path = kernel_library(source)
        self._library = ctypes.CDLL(str(self._path))
        codes = (ctypes.c_int * 1024)()
        count = self._library.emulator_describe(codes)
        self._signature = Signature(source, codes[:count])

    def launch(self, geometry: Geometry, args: Sequence[object]) -> None:
        packed = self._signature.pack(args)
        tensors = {index: arg for index, arg in enumerate(args) if isinstance(arg, torch.Tensor)}
        extents = [_Extent(*legal_extent(tensor), tensor.element_size()) for tensor in tensors.values()]
        launch = _NativeLaunch(
            geometry.grid,
            geometry.block,
            geometry.shared_bytes,
            packed,
            len(packed),
            (_Extent * len(extents))(*extents),
            len(extents),
        )
        tell_launch(Launch("cuda-emulator", self._name, geometry.grid, args))
        with NamedTemporaryFile() if access_watchers() else nullcontext() as log:
            launch.access_log = log and log.name.encode()
            with _one_launch_at_a_time:
                outcome = self._library.emulator_launch(ctypes.byref(launch))
            if log:
                self._tell_accesses(np.fromfile(log.name, np.uint64).reshape(-1, 7))
        if launch.race_site:
            race = "races with another thread, so the value reads as NaN; is a barrier or an atomic missing?"
            race, line = f"{self._at(launch.race_site)} {race}", self._line(launch.race_site)
            if not sum(observer.on_race(race, line) for observer in observers):
                warnings.warn(race, RaceWarning, stacklevel=3)
        if outcome:
            message = f"{self._at(launch.fault_site)}: {launch.message.decode(errors='replace')}"
            if launch.fault_address:
                message += self._nearest(launch.fault_address, tensors)
            if outcome not in _FAULTS:
                raise Unsupported(message)
            raise _FAULTS[outcome](message, self._line(launch.fault_site))

    def _tell_accesses(self, log: np.ndarray) -> None:
        """Tells the watchers of one access for each block, line, kind and size in memory.cpp's log."""
        groups: dict[tuple[tuple[int, ...], SourceLine | None, int, int], list[int]] = {}
        for *block, site, kind, size, address in map(np.ndarray.tolist, log):
            groups.setdefault((tuple(block), self._line(site), kind, size), []).append(address)
        for (block, line, kind, size), addresses in groups.items():
            for watcher in access_watchers():
                watcher.on_access(Access(_VERBS[kind], np.array(addresses, np.uint64), size, block, line))

    def _line(self, site: int) -> SourceLine | None:
        return next(iter(_source_lines(self._path, site)), None)

    def _at(self, site: int) -> str:
        lines = ", from ".join(map(str, _source_lines(self._path, site)))
        return f"{lines}: {self._name}" if lines else self._name

    def _nearest(self, address: int, tensors: dict[int, torch.Tensor]) -> str:
        def distance(index: int) -> int:
            first, end = legal_extent(tensors[index])
            return max(first - address, address - end)

        index = min(tensors, key=distance)
        tensor, name = tensors[index], self._signature.names()[index]
        offset = (address - tensor.data_ptr()) // tensor.element_size()
        return f"; the nearest is `{name}` of shape {tuple(tensor.shape)}, at offset {offset}"


@cache
def _source_lines(library: Path, site: int) -> list[SourceLine]:
    """Returns the user's line for a return address, then those of the callers it was inlined into."""
    if not site:
        return []
    command = ["addr2line", "--inlines", "--exe", str(library), hex(site - 1)]
    frames = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
    not_the_users = ("?", "/usr/include", str(NATIVE), str(header_folders()[0]), str(library.parents[1]))
    places = (
        frame.partition(" (")[0].rpartition(":") for frame in frames if not frame.startswith(not_the_users)
    )
    return [SourceLine(file, int(number)) for file, _, number in places if number.isdigit()]
