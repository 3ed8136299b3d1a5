"""Hooks the launches of Triton kernels, of `CudaKernel`s and of compiled extensions' functions."""

import os
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, ModuleType
from typing import Any

import torch

from harness.backends import triton
from harness.backends.observers import observing
from harness.capturing.calls import Callee
from harness.capturing.hooks.tracker import Run, Tracker, replace_for_good
from harness.capturing.imports import when_imported
from harness.capturing.naming import Address, Uncapturable, address_in, is_infrastructure, programs_frame


def hook_triton(tracker: Tracker) -> None:
    jit = sys.modules["triton.runtime.jit"]
    real = jit.KernelInterface.__getitem__

    def with_grid(kernel: Any, grid: Any) -> Any:
        if torch.compiler.is_compiling():
            return real(kernel, grid)

        def launch(*args: Any, **kwargs: Any) -> Any:
            prepare_triton(tracker)
            run = partial(real(kernel, grid), *args, **kwargs)
            if tracker.is_covered or (caller := programs_frame(sys._getframe(1))) is not sys._getframe(1):
                with tracker.frames.paused():
                    return run()
            assert caller
            return tracker.launch(caller, run, partial(_launch_bare, tracker, run, [*args, *kwargs.values()]))

        return launch

    def announcing(construct: Callable[..., None]) -> Callable[..., None]:
        def constructed(kernel: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
            construct(kernel, fn, *args, **kwargs)
            if not is_infrastructure(getattr(fn, "__globals__", {})):
                tracker.frames.start()

        return constructed

    def hook_constructor(module: str, name: str) -> None:
        kind = getattr(sys.modules[module], name)
        replace_for_good(kind, "__init__", announcing(kind.__init__))

    replace_for_good(jit.KernelInterface, "__getitem__", with_grid)
    for module, name in (("jit", "JITFunction"), ("interpreter", "InterpretedFunction")):
        when_imported(f"triton.runtime.{module}", partial(hook_constructor, f"triton.runtime.{module}", name))


@cache
def prepare_triton(tracker: Tracker) -> None:
    """Not before the first launch, as a program may set TRITON_INTERPRET after it has imported torch."""
    has_its_own = os.environ.get("TRITON_INTERPRET", "0").lower() in ("1", "true", "on", "yes", "y")
    is_ours = tracker.settings.poses or (tracker.settings.interprets and not has_its_own)
    with tracker.frames.paused(), torch._C.DisableTorchFunction(), torch.inference_mode(False):
        triton.prepare("cpu" if is_ours else "cuda")


def _launch_bare(tracker: Tracker, run: Run, values: list[Any]) -> Any:
    recorder = tracker.recorder
    from harness.capturing.bare import BareLaunch

    with observing(launch := BareLaunch(recorder, values)):
        return tracker.run_covered(launch, run)


def hook_cuda(tracker: Tracker) -> None:
    kind = sys.modules["harness.backends.cuda.kernel"].CudaKernel
    real = kind.launch

    def launch(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        run = partial(real, kernel, *args, **kwargs)
        if torch.compiler.is_compiling() or tracker.is_covered:
            return run()

        def unnamed() -> Address:
            raise Uncapturable("the function that launches it has no case")

        callee = Callee(label := kernel.source.expression, unnamed, list)
        return tracker.launch(sys._getframe(1), run, partial(tracker.around, label, callee, (), {}, run))

    replace_for_good(kind, "launch", launch)
    tracker.frames.start()


def hook_extensions(tracker: Tracker) -> None:
    real = ExtensionFileLoader.exec_module

    def exec_module(loader: Any, module: ModuleType) -> None:
        real(loader, module)
        for name, function in list(vars(module).items()) if not is_infrastructure(vars(module)) else ():
            # pybind11 starts each docstring with the signature.
            signature = (function.__doc__ or "") if isinstance(function, BuiltinFunctionType) else ""
            if signature.startswith(f"{name}(") and (
                "torch.Tensor" in signature or "at::Tensor" in signature
            ):
                # Like the builtin, it must not become a method of a class that holds it.
                replace_for_good(module, name, _compiled(tracker, module, name, function), staticmethod)
                tracker.frames.start()

    replace_for_good(ExtensionFileLoader, "exec_module", exec_module)


def _compiled(
    tracker: Tracker, module: ModuleType, name: str, real: Callable[..., Any]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        run = partial(real, *args, **kwargs)
        if torch.compiler.is_compiling() or tracker.is_covered:
            return run()
        caller, label = sys._getframe(1), f"{module.__name__.rpartition('.')[2]}.{name}"

        def address() -> Address:
            for variable, value in caller.f_globals.items():
                if value is module or value is vars(module)[name]:
                    return address_in(caller.f_globals, f"{variable}.{name}" if value is module else variable)
            if sys.modules.get(module.__name__) is not module:
                raise Uncapturable("no global variable of its caller holds its extension")
            return address_in(vars(module), name)

        alone = partial(tracker.around, label, Callee(label, address, list), args, kwargs, run)
        return tracker.launch(caller, run, alone)

    return call
