"""Sends each Triton launch to the GPU or to the interpreter, and counts it."""

from collections.abc import Callable, Iterable
from functools import cache, partial, partialmethod
from typing import Any

import torch
from triton.runtime.autotuner import Autotuner
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from harness.backends.cuda.cache import building
from harness.backends.observers import (
    Backend,
    Launch,
    chosen_kernel,
    failures_told,
    observers,
    tell_launch,
    tell_return,
)
from harness.backends.shadows import shadow_memory
from harness.backends.triton.interpreter import launch, self_check
from harness.backends.triton.tuning import TunedLaunch, benchmark

_interpreting = False


@cache
def install() -> None:
    _hook(JITFunction, _run_kernel, "cuda")
    _hook(InterpretedFunction, _run_kernel, "triton-interpreter")  # `triton.jit` under TRITON_INTERPRET=1
    _hook(Autotuner, _run_autotuned)
    Autotuner._bench = partialmethod(benchmark, Autotuner._bench)
    JITFunction._do_compile = building()(JITFunction._do_compile)
    self_check.refusals()  # once here, rather than in each forked worker


def interpret_cpu_launches() -> None:
    global _interpreting
    _interpreting = True


def _hook(owner: Any, replacement: Callable[..., Any], *extra: str) -> None:
    # With no GPU, torch.compile takes a launch for plain Python, and would trace the interpreter.
    owner.run = partialmethod(torch.compiler.disable(replacement), owner.run, *extra)


@failures_told()
def _run_kernel(
    kernel: Any,
    run: Callable[..., Any],
    backend: Backend,
    /,
    *args: Any,
    grid: Any,
    warmup: bool,
    **kwargs: Any,
) -> Any:
    def tell(backend: Backend, sizes: Iterable[int]) -> None:
        tell_launch(Launch(backend, kernel.fn.__name__, tuple(sizes), (*args, *kwargs.values())))

    chosen_kernel(kernel, args, kwargs)
    if _is_interpreted(args, kwargs):
        launch.interpret(
            kernel,
            None if warmup else grid,
            args,
            kwargs,
            refused=self_check.refusals(),
            memory=shadow_memory(),
            before_running=partial(tell, "triton-interpreter"),
            compiles=not any(observer.spares_the_compiler for observer in observers),
        )
        tell_return()
        return launch.CompiledStandIn(kernel, kwargs)

    def counted_grid(arguments: dict[str, Any]) -> Any:
        sizes = grid(arguments) if callable(grid) else grid
        if all(sizes):
            tell(backend, sizes)
        return sizes

    compiled = run(kernel, *args, grid=counted_grid, warmup=warmup, **kwargs)
    tell_return()
    return compiled


def _is_interpreted(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if shadow_memory():
        return True
    if not _interpreting:
        return False
    on_cpu = [tensor.is_cpu for tensor in launch.tensors_in((*args, *kwargs.values()))]
    return all(on_cpu) if on_cpu else not torch.cuda.is_available()


def _run_autotuned(tuner: Autotuner, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    interpreted = _is_interpreted(args, kwargs)
    if not observers and not interpreted:
        return run(tuner, *args, **kwargs)
    return TunedLaunch(tuner, args, kwargs).run(partial(run, tuner, *args, **kwargs), interpreted)
