"""`triton.autotune`: runs the config that a probe chose, and on a CPU does what tuning does to the buffers.

Triton's own tuner decides when to tune, keeps the choice and calls the hooks. Only its timing is replaced.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner, Config
from triton.runtime.errors import OutOfResources, PTXASError

from harness.backends.observers import LaunchLog, most_programs, observers, observing, unobserved
from harness.backends.replacing import replaced
from harness.backends.shadows import shadow_memory
from harness.errors import Unsupported

# Triton's autotuner passes over a config that raises one of these.
_UNFIT_CONFIG = (OutOfResources, CompileTimeAssertionFailure, PTXASError)


def benchmark(tuner: Autotuner, bench: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Times one config. Its many launches are not the kernel's work, so no observer hears of them."""
    for observer in observers:
        observer.on_tuning(tuner.base_fn.__name__)
    with unobserved():
        return bench(tuner, *args, **kwargs)


class TunedLaunch:
    def __init__(self, tuner: Autotuner, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tuner, self._args, self._kwargs = tuner, args, kwargs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        self._configs = list(tuner.prune_configs(kwargs)) if len(tuner.configs) > 1 else tuner.configs
        tuner.nargs = None

    def run(self, tune_and_run: Callable[[], Any], is_interpreted: bool) -> Any:
        tuner, configs = self._tuner, self._configs
        descriptions = tuple(map(self._describe, configs))
        choices = [observer.choose_config(descriptions) for observer in observers]
        index = next((choice for choice in reversed(choices) if choice is not None), None)
        if index is not None and len(configs) > 1:
            index %= len(configs)
            try:
                return self._run_config(configs[index])
            except _UNFIT_CONFIG as error:
                raise Unsupported(f"the autotuner never picks {descriptions[index]}: {error}") from error
        if not is_interpreted:
            return tune_and_run()
        if shadow_memory():
            return self._run_as_before()
        winner = cache(partial(self._imitate_tuning, tuner._bench))
        # Times that were made up must not reach the cache on disk, which a GPU would read.
        made_up = [(tuner, "_bench", lambda *args, config, **kwargs: [float(config != winner())] * 3)]
        with replaced([*made_up, (tuner, "cache_results", False)]):
            return tune_and_run()

    def _imitate_tuning(self, bench: Callable[..., Any]) -> Config:
        """Compiles every config, launches the last that fits, and returns the first that does.

        A GPU launches each config hundreds of times. One launch is enough to spoil what a kernel updates, and
        another config than the winner may also leave behind what the winner does not write.
        """
        most = most_programs()

        def once(launch: Callable[[], None], quantiles: object) -> list[float]:
            with observing(LaunchLog(most)):
                launch()
            return [0.0]

        def fits(config: Config, **changes: Any) -> bool:
            try:
                return math.isfinite(bench(*self._args, config=config, **self._kwargs | changes)[0])
            except Unsupported:
                return False
            except Exception as error:
                error.add_note(f"The autotuner was trying {self._describe(config)}")
                raise

        with replaced([(self._tuner, "do_bench", once)]):
            compiled = [config for config in self._configs if fits(config, warmup=True)]
            any(map(fits, reversed(compiled)))
            return next((config for config in compiled if fits(config, grid=(0,))), self._configs[0])

    def _run_as_before(self) -> Any:
        """Runs the config that the real run took, or else the first that compiles."""
        if (taken := getattr(self._tuner, "best_config", None)) in self._configs:
            return self._run_config(taken)
        for config in self._configs[:-1]:
            with suppress(*_UNFIT_CONFIG):
                return self._run_config(config)
        return self._run_config(self._configs[-1])

    def _run_config(self, config: Config) -> Any:
        """Launches one config as after tuning, when `reset_to_zero` and `restore_value` no longer act."""
        tuner, args, kwargs = self._tuner, self._args, self._kwargs
        tuner.best_config = config
        if config.pre_hook is not None:
            config.pre_hook(dict(zip(tuner.arg_names, args, strict=False)) | kwargs | config.all_kwargs())
        return tuner.fn.run(*args, **kwargs, **config.all_kwargs())

    def _describe(self, config: Config) -> str:
        settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
        listed = ", ".join(f"{name}={value}" for name, value in settings.items())
        return f"{self._tuner.base_fn.__name__}({listed})"
