"""Runs a kernel with every float widened to float64."""

import ctypes
import numbers
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
import torch

from harness.backends.cuda.emulator.library import KernelLibrary, NativeLaunch
from harness.backends.cuda.emulator.widening.build import WidenedBuild, widened_build
from harness.backends.cuda.geometry import Geometry
from harness.backends.cuda.source import KernelSource
from harness.backends.observers import Launch, tell_launch
from harness.backends.rounding import NoUnroundedForm, Rounding, is_inexact
from harness.backends.shadows import ShadowMemory
from harness.backends.storage import flat_storage
from harness.errors import SourceLine, Unsupported

_ROUNDS, _WOULD_ROUND = 1, 2  # widening/native/runtime.h's SiteFlag


class _Content(IntEnum):
    """widening/native/runtime.h's Content."""

    PLAIN = 0
    FLOAT = 1
    HALF = 2
    BFLOAT = 3
    MIXED = 4
    UNTYPED = 5


_WIDENED = {torch.float32: _Content.FLOAT, torch.float16: _Content.HALF, torch.bfloat16: _Content.BFLOAT}


class _WidenedLaunch(ctypes.Structure):
    """widening/native/runtime.h's Launch, field for field."""

    _fields_ = (
        ("base", NativeLaunch),
        ("contents", ctypes.POINTER(ctypes.c_int)),
        ("sites", ctypes.c_void_p),
        ("site_count", ctypes.c_size_t),
        ("steps", ctypes.c_double),
        ("key", ctypes.c_uint64),
    )


class UnroundedKernel:
    """Raises NoUnroundedForm as it is built, or from a launch in which a thread reaches what has no form."""

    def __init__(self, source: KernelSource) -> None:
        self._source = source
        self._builds: dict[tuple[tuple[float, float], ...], tuple[WidenedBuild, KernelLibrary]] = {}
        build, self._library = self._built({})
        self._inexact_literals = list(filter(is_inexact, build.literals))
        self._pointees = [_Content(code) for code in self._library.codes("emulator_pointees")]

    def launch(
        self,
        geometry: Geometry,
        args: Sequence[object],
        rounding: Rounding,
        dtypes: Sequence[torch.dtype | None] | None = None,
    ) -> set[SourceLine]:
        """Runs the kernel on widened CPU tensors, and returns the lines that would have rounded a value.

        `dtypes` has each argument's nominal dtype. A `float4*` or `void*` has no form without it, as it may
        point to any dtype.
        """
        # The compiler folds literals into constants and tables, so moving them takes another build.
        literals = self._inexact_literals if rounding.literals else []
        build, library = self._built({value: rounding.literal(value) for value in literals})
        contents = self._contents(args, dtypes)
        flags = np.zeros(1 + max(map(max, build.sites.values()), default=0), np.uint8)
        for line in build.sites if rounding.everywhere else rounding.lines:
            flags[build.sites.get(line, [])] = _ROUNDS

        launch = _WidenedLaunch()
        library.fill(launch.base, geometry, [_moved_scalar(arg, rounding) for arg in args])
        launch.contents = (ctypes.c_int * len(contents))(*contents)
        launch.sites, launch.site_count = flags.ctypes.data, len(flags)
        launch.steps, launch.key = rounding.steps, rounding.key
        if outcome := library.run(launch.base):
            error = library.error(outcome, launch.base, args)
            if isinstance(error, Unsupported):
                raise NoUnroundedForm(launch.base.message.decode(), library.line(launch.base.fault_site))
            raise error
        return {line for line, sites in build.sites.items() if (flags[sites] & _WOULD_ROUND).any()}

    def _built(self, moved: dict[float, float]) -> tuple[WidenedBuild, KernelLibrary]:
        key = tuple(moved.items())
        if key not in self._builds:
            build = widened_build(self._source, moved)
            self._builds[key] = build, KernelLibrary(self._source, build.library)
        return self._builds[key]

    def _contents(
        self, args: Sequence[object], dtypes: Sequence[torch.dtype | None] | None
    ) -> list[_Content]:
        """Returns what each tensor nominally holds, and refuses one whose parameter has another type."""
        signature, contents = self._library.signature, []
        for index, (arg, pointee) in enumerate(zip(args, self._pointees, strict=False)):
            if not isinstance(arg, torch.Tensor):
                continue
            if arg.dtype != torch.float64:
                content = _Content.PLAIN
            elif nominal := dtypes and dtypes[index]:
                content = _WIDENED.get(nominal, _Content.PLAIN)
            else:  # the ordinary launch lets a pointer to a float type take that dtype alone
                content = pointee if signature.parameters[index].float_dtype else _Content.UNTYPED
            if pointee not in (content, _Content.UNTYPED):
                verb = "may point" if content == _Content.UNTYPED else "points"
                name = signature.names()[index]
                raise NoUnroundedForm(f"parameter `{name}` {verb} to another type than its tensor holds")
            contents.append(content)
        return contents


_unrounded = lru_cache(maxsize=256)(UnroundedKernel)


def launch_unrounded(
    source: KernelSource, memory: ShadowMemory, geometry: Geometry, args: Sequence[object]
) -> None:
    """Runs a kernel on the shadows of its tensors."""
    tell_launch(Launch("cuda-emulator", source.expression, geometry.grid, args))
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
    dtypes = [arg.dtype if isinstance(arg, torch.Tensor) else None for arg in args]
    with memory.staged(source, tensors) as staged:
        before, twins = (
            [flat_storage(twin, torch.uint8).clone() for twin in staged.twins],
            iter(staged.twins),
        )
        wide = [next(twins) if isinstance(arg, torch.Tensor) else arg for arg in args]
        try:
            lines = _unrounded(source).launch(geometry, wide, memory.rounding, dtypes)
        except NoUnroundedForm as refusal:
            memory.refusal = memory.refusal or refusal
            raise
        memory.rounded_lines |= dict.fromkeys(sorted(lines))
        staged.read |= set(range(len(tensors)))
        staged.written |= {
            at
            for at, twin in enumerate(staged.twins)
            if not flat_storage(twin, torch.uint8).equal(before[at])
        }


def _moved_scalar(arg: object, rounding: Rounding) -> object:
    return rounding.literal(float(arg)) if isinstance(arg, numbers.Real) and is_inexact(float(arg)) else arg
