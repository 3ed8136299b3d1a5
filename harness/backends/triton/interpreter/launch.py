"""One interpreted launch: types the arguments as the JIT would for an H100, and runs its programs."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from torch.utils._python_dispatch import _disable_current_modes
from triton import knobs
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, mangle_type

from harness.backends.observers import access_watchers
from harness.backends.replacing import replaced
from harness.backends.shadows import ShadowMemory
from harness.backends.triton.compiler.specialization import Specialization
from harness.backends.triton.compiler.stages import backend
from harness.backends.triton.interpreter.addresses import AddressSpace
from harness.backends.triton.interpreter.builder import Builder
from harness.backends.triton.interpreter.coverage import CoveringRuntime
from harness.backends.triton.interpreter.grid import run_grid
from harness.backends.triton.interpreter.lockstep.builder import LockstepBuilder, UnroundedLockstepBuilder
from harness.backends.triton.interpreter.lockstep.passes import FEWEST_PROGRAMS
from harness.backends.triton.interpreter.product_sums import ProductSums
from harness.backends.triton.interpreter.races import RaceFinder
from harness.backends.triton.interpreter.replay import Recordings
from harness.backends.triton.interpreter.runtime import Runtime, as_jit_function
from harness.backends.triton.interpreter.substitutes import SUBSTITUTES
from harness.backends.triton.interpreter.unrounded import UnroundedBuilder
from harness.backends.triton.stand_in import driver_stand_in
from harness.errors import KernelFault

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
# Kept apart by the settings that change what the front end makes of a call.
_recordings: defaultdict[Hashable, Recordings] = defaultdict(dict)


def interpret(
    kernel: Any,
    grid: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    refused: Mapping[str, str],
    memory: ShadowMemory | None = None,
    before_running: Callable[[tuple[int, ...]], None] = lambda sizes: None,
    compiles: bool = True,
) -> None:
    """Runs a launch, in float64 if given a `memory`. A dtype in `refused` raises `Unsupported`.

    If it `compiles`, the compiler is asked first. With no `grid` that is all, as in a warm-up.
    """
    _let_types_reach_the_builder()
    if isinstance(kernel, InterpretedFunction):
        _undo_leaked_patches()
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    kernel = as_jit_function(kernel)
    with _disable_current_modes(), driver_stand_in(), np.errstate(all="ignore"), ExitStack() as stack:
        specialization = Specialization(kernel, args, kwargs)
        arguments, options = specialization.arguments, specialization.options
        outline = specialization.outline() if compiles else None
        if grid is None:
            return
        # The real run of an unrounded one has been loaded already, and perhaps on another GPU.
        needs = specialization.load(outline) if outline and not memory else {}
        addresses = AddressSpace()
        parts: tuple[Any, ...] = addresses, options, backend().get_codegen_implementation(options), refused
        if memory is not None:
            tensors = list({id(each): each for each in tensors_in(arguments.values())}.values())
            parts = memory, stack.enter_context(memory.staged(kernel.fn.__code__, tensors)), tensors, *parts
            # Triton refuses values that are wider than their type.
            stack.enter_context(replaced([(interpreter, "_validate_np_data_size", lambda *_: True)]))
        recordings = _recordings[options.debug, options.num_warps, knobs.language.fp32_default, *refused]
        runtime = CoveringRuntime((UnroundedBuilder if memory else Builder)(*parts), recordings, SUBSTITUTES)
        if outline and outline.tf32_sums:
            runtime.product_sums = ProductSums(runtime.builder, outline.tf32_sums)
        values = {
            name: _kernel_value(runtime, addresses, name, value, kind)
            for (name, value), kind in zip(arguments.items(), specialization.kinds, strict=True)
        }
        sizes = _checked_grid(kernel, grid(arguments) if callable(grid) else grid)
        if min(sizes) <= 0:
            return
        specialization.allocate_scratch(needs, sizes)
        before_running(sizes)
        together = None
        if math.prod(sizes) >= FEWEST_PROGRAMS and not runtime.product_sums and not access_watchers():
            together = (UnroundedLockstepBuilder if memory else LockstepBuilder)(*parts)
        if memory is None and max(sizes) > 1:
            runtime.builder.races = RaceFinder(addresses)
        run_grid(kernel, values, sizes, runtime, together)


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple):
            yield from tensors_in(value)
        elif hasattr(value, "base"):  # a tensor descriptor, or `triton.reinterpret`
            yield from tensors_in([value.base])


class CompiledStandIn:
    """What a launch or `warmup` returns. Wrappers read it to size a persistent grid, and launch it."""

    n_regs = 32
    n_spills = 0

    def __init__(self, kernel: Any, kwargs: dict[str, Any]) -> None:
        self._kernel = kernel
        self._kwargs = kwargs
        self.metadata = SimpleNamespace(shared=1024, num_warps=kwargs.get("num_warps", 4))

    def _init_handles(self) -> None:
        pass

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def run(*args: Any, stream: Any = None) -> Any:
            given = self._kernel.arg_names[: len(args)]
            return self._kernel[grid](*args, **{k: v for k, v in self._kwargs.items() if k not in given})

        return run


@cache
def _let_types_reach_the_builder() -> None:
    """IR types have no sign, and NumPy needs one. The compiler's builders are left as they were."""
    compiled = tl.dtype.to_ir

    def to_ir(dtype: tl.dtype, builder: Any) -> Any:
        return builder.admit(dtype) if hasattr(builder, "admit") else compiled(dtype, builder)

    tl.dtype.to_ir = to_ir


def _undo_leaked_patches() -> None:
    """Triton's own interpreter leaves `tl.core` bound to its builder after running a device function."""
    for owner in (tl, tl.core, tl.math, tl.tensor):
        for name, value in vars(owner).items():
            if isinstance(value, FunctionType) and (original := (value.__kwdefaults__ or {}).get("member")):
                setattr(owner, name, original)


def _kernel_value(runtime: Runtime, addresses: AddressSpace, name: str, value: Any, kind: Any) -> Any:
    """`kind` is the JIT's name for the argument's type, or a tuple of them."""
    if isinstance(kind, tuple):
        items = [
            _kernel_value(runtime, addresses, f"{name}[{index}]", item, item_kind)
            for index, (item, item_kind) in enumerate(zip(value, kind, strict=True))
        ]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if kind == "constexpr" or value is None:
        return runtime.constant(value)
    if kind.startswith("tensordesc"):
        return _descriptor(
            runtime, _kernel_value(runtime, addresses, name, value.base, mangle_type(value.base)), value
        )
    dtype = tl.str_to_ty(kind, None)
    runtime.builder.admit(dtype.element_ty if dtype.is_ptr() else dtype)
    if hasattr(value, "data_ptr"):
        tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
        value = value.data_ptr() if tensor is None else addresses.admit(name, tensor)
    return tl.tensor(runtime.builder.scalar(value, dtype), dtype)


def _descriptor(runtime: Runtime, base: tl.tensor, host: Any) -> Any:
    shape, strides, block = (
        [tl.constexpr(size) for size in sizes] for sizes in (host.shape, host.strides, host.block_shape)
    )
    descriptor = runtime.semantic.make_tensor_descriptor(base, shape, strides, block, host.padding)
    descriptor.handle.round_f32_to_tf32 = getattr(host, "round_f32_to_tf32", False)
    return descriptor


def _checked_grid(kernel: JITFunction, grid: Any) -> tuple[int, ...]:
    sizes = (*map(operator.index, grid), 1, 1)[:3]
    for axis, size, largest in zip("xyz", sizes, _LARGEST_GRID, strict=True):
        if size > largest and all(sizes):
            code = kernel.fn.__code__
            raise KernelFault(
                f"{kernel.__name__} ({code.co_filename}:{code.co_firstlineno}) is launched with {size:,} "
                f"programs along {axis}, and a GPU takes at most {largest:,}"
            )
    return sizes
