"""Launches a kernel in the emulator, and tells the observers what it did."""

from collections.abc import Sequence
from contextlib import nullcontext
from tempfile import NamedTemporaryFile
from typing import Final

import numpy as np

from harness.backends.cuda.emulator.build import kernel_library
from harness.backends.cuda.emulator.hazards import tell_hazards
from harness.backends.cuda.emulator.library import KernelLibrary, NativeLaunch
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.source import KernelSource
from harness.backends.observers import (
    Access,
    Launch,
    Schedule,
    access_watchers,
    current_schedule,
    tell_launch,
)
from harness.errors import SourceLine

_VERBS: Final = ("load", "store", "atomic")  # by memory.cpp's Verb


class EmulatedKernel:
    def __init__(self, source: KernelSource) -> None:
        self.library = KernelLibrary(source, kernel_library(source))

    def launch(self, geometry: Geometry, args: Sequence[object], packed: bytes | None = None) -> None:
        """With `packed`, host code has laid the arguments out, and `args` may end with further tensors."""
        library, launch = self.library, NativeLaunch()
        library.fill(launch, geometry, args, packed)
        launch.runs_backwards = current_schedule() is Schedule.BACKWARDS
        tell_launch(Launch("cuda-emulator", library.name, geometry.grid, args))
        with NamedTemporaryFile() if access_watchers() else nullcontext() as log:
            launch.access_log = log and log.name.encode()
            outcome = library.run(launch)
            if log:
                self._tell_accesses(np.fromfile(log.name, np.uint64).reshape(-1, 7))
        tell_hazards(launch.hazards, library.at, library.line)
        if outcome:
            raise library.error(outcome, launch, args)

    def _tell_accesses(self, log: np.ndarray) -> None:
        """Tells the watchers of one access for each block, line, kind and size in memory.cpp's log."""
        groups: dict[tuple[tuple[int, ...], SourceLine | None, int, int], list[int]] = {}
        for *block, site, kind, size, address in map(np.ndarray.tolist, log):
            groups.setdefault((tuple(block), self.library.line(site), kind, size), []).append(address)
        for (block, line, kind, size), addresses in groups.items():
            for watcher in access_watchers():
                watcher.on_access(Access(_VERBS[kind], np.array(addresses, np.uint64), size, block, line))
