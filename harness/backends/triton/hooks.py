"""Sends each Triton launch to the GPU or to the interpreter, counts it, and picks its autotune config."""

from collections.abc import Callable, Iterable
from functools import cache, partial, partialmethod
from typing import Any

import torch
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner, Config
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from harness.backends.observers import Backend, Launch, chosen_kernel, observers, tell_launch, unobserved
from harness.backends.shadows import shadow_memory
from harness.backends.triton.interpreter import launch, self_check
from harness.errors import Unsupported

# Triton's autotuner passes over a config that raises one of these.
_UNFIT_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_interpreting = False


@cache
def install() -> None:
    _hook(JITFunction, _run_kernel, "cuda")
    _hook(InterpretedFunction, _run_kernel, "triton-interpreter")  # `triton.jit` under TRITON_INTERPRET=1
    _hook(Autotuner, _run_autotuned)
    Autotuner._bench = unobserved()(Autotuner._bench)  # the tuner's many trials are not the kernel's work
    self_check.refusals()  # once here, rather than in each forked worker


def interpret_cpu_launches() -> None:
    global _interpreting
    _interpreting = True


def _hook(owner: Any, replacement: Callable[..., Any], *extra: str) -> None:
    # With no GPU, torch.compile takes a launch for plain Python, and would trace the interpreter.
    owner.run = partialmethod(torch.compiler.disable(replacement), owner.run, *extra)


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
        )
        return launch.CompiledStandIn(kernel, kwargs)

    def counted_grid(arguments: dict[str, Any]) -> Any:
        sizes = grid(arguments) if callable(grid) else grid
        if all(sizes):
            tell(backend, sizes)
        return sizes

    return run(kernel, *args, grid=counted_grid, warmup=warmup, **kwargs)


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

    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = list(tuner.prune_configs(kwargs)) if len(tuner.configs) > 1 else tuner.configs
    tuner.nargs = None
    descriptions = tuple(_describe(tuner, config) for config in configs)
    choices = [observer.choose_config(descriptions) for observer in observers]
    index = next((choice for choice in reversed(choices) if choice is not None), None)
    if index is not None and len(configs) > 1:
        index %= len(configs)
        try:
            return _run_config(tuner, configs[index], args, kwargs)
        except _UNFIT_CONFIG as error:
            raise Unsupported(f"the autotuner never picks {descriptions[index]}: {error}") from error
    if not interpreted:
        return run(tuner, *args, **kwargs)
    if shadow_memory() and getattr(tuner, "best_config", None) in configs:
        return _run_config(tuner, tuner.best_config, args, kwargs)  # the one that the real run took
    for config in configs[:-1]:
        try:
            return _run_config(tuner, config, args, kwargs)
        except _UNFIT_CONFIG:
            continue
    return _run_config(tuner, configs[-1], args, kwargs)


def _run_config(tuner: Autotuner, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Launches one config as after tuning, when `reset_to_zero` and `restore_value` no longer act."""
    tuner.best_config = config
    if config.pre_hook is not None:
        config.pre_hook(dict(zip(tuner.arg_names, args, strict=False)) | kwargs | config.all_kwargs())
    return tuner.fn.run(*args, **kwargs, **config.all_kwargs())


def _describe(tuner: Autotuner, config: Config) -> str:
    settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
    return f"{tuner.base_fn.__name__}({', '.join(f'{name}={value}' for name, value in settings.items())})"
