"""A kernel with one launch's types, constants and options, as the JIT would hand it to the compiler."""

import math
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.compiler import ASTSource
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction, create_function_from_signature

from harness.backends.pose.device import H100
from harness.backends.triton.compiler.answers import remembered
from harness.backends.triton.compiler.outline import Outline
from harness.backends.triton.compiler.stages import Compilation, backend
from harness.backends.triton.compiler.twins import posing_as_twins

_FOR_THE_BACK_END = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_MOST_LOWERED = 4096  # bytes of a tile for each thread; lowering unrolls them, and then takes minutes


class Specialization:
    """Binds a launch's arguments. Its methods raise what the launch would raise on the GPU."""

    def __init__(self, kernel: JITFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._kernel = kernel
        self.arguments, found, _ = _binder(kernel)(*args, **kwargs)
        self.kinds = [kind for kind, _ in found]  # the JIT's names for the arguments' types
        debug = bool(kwargs.get("debug", kernel.debug) or knobs.runtime.debug)
        # Overflow checks end in assertions, which only a debug build keeps. NumPy fuses nothing.
        fixed = {"debug": debug, "sanitize_overflow": debug, "enable_fp_fusion": False}
        self.options, *self._typed = kernel._pack_args(backend(), kwargs | fixed, self.arguments, found, {})

    @property
    def unaligned(self) -> ASTSource:
        """The kernel with its types and constants, and no word of what its arguments are multiples of."""
        return ASTSource(self._kernel, *self._typed[:2])

    def outline(self) -> Outline:
        """Asks the front end. Launches share its answer, whatever their warps, stages and alignments."""
        settings = {name: each for name, each in vars(self.options).items() if name not in _FOR_THE_BACK_END}
        return Outline(**self._ask(Compilation.outline, self.unaligned, settings))

    def load(self, outline: Outline) -> dict[str, int]:
        """Asks the back end where it might refuse, and returns the memory that it said a program needs."""
        options, most_shared = self.options, H100.shared_memory_per_block_optin
        threads = options.num_warps * H100.warp_size
        if threads > H100.max_threads_per_block:
            raise OutOfResources(threads, H100.max_threads_per_block, "threads")
        is_ordinary = outline.is_ordinary and options.num_ctas == 1 and options.maxnreg is None
        if not is_ordinary and outline.largest_tile <= _MOST_LOWERED * threads:
            question = Compilation.whole
        elif outline.most_shared_memory(options.num_stages) > most_shared:
            question = Compilation.shared_memory
        else:
            return {}
        needs: dict[str, int] = self._ask(question, ASTSource(self._kernel, *self._typed), vars(options))
        if needs["shared"] > most_shared:
            raise OutOfResources(needs["shared"], most_shared, "shared memory")
        return needs

    def allocate_scratch(self, needs: dict[str, int], grid: tuple[int, ...]) -> None:
        """Calls what `triton.set_allocator` was given, as a launch that makes tensor descriptors does."""
        if size := needs.get("global_scratch_size"):
            total = size * math.prod(grid) * self.options.num_ctas
            _allocation._allocator.get()(total, needs["global_scratch_align"], 0)

    def _ask(self, question: Callable[[Compilation], Any], source: ASTSource, settings: object) -> Any:
        def ask() -> Any:
            with posing_as_twins():
                return question(Compilation(source, self.options))

        if self._kernel.hash is None:
            _hash(self._kernel)
        environment = knobs.language.fp32_default, knobs.compilation.allow_non_constexpr_globals
        key = question.__name__, source.hash(), settings, environment, get_cache_invalidating_env_vars()
        return remembered(key, ask)


def _hash(kernel: JITFunction) -> None:
    """Hashing walks all that a kernel refers to, and refuses a plain Python function."""
    try:
        with posing_as_twins():
            hash(kernel)
    except Exception:
        kernel.hash = None  # Triton leaves a placeholder there, which would pass the next time
        raise


def _binder(kernel: JITFunction) -> Callable[..., Any]:
    # Kept on the kernel, whose hash may be refused.
    if "_stand_in_binder" not in vars(kernel):
        kernel._stand_in_binder = create_function_from_signature(kernel.signature, kernel.params, backend())
    return kernel._stand_in_binder
