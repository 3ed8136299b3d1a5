"""Watches which kernels a point launches, and swaps a mutant into them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from harness.backends.cuda.cache import building_in
from harness.backends.cuda.source import KernelSource
from harness.backends.observers import Observer, observing
from harness.mutate.cuda.builds import CudaBuild
from harness.mutate.records import Likeness, Mutant


class Build(Protocol):
    """A kernel as one launch has it compiled."""

    key: str  # the same in every process

    @property
    def mutants(self) -> list[Mutant]: ...

    def mutated(self, mutant: Mutant) -> AbstractContextManager[Any]: ...

    def likeness(self, mutant: Mutant) -> Likeness: ...


class Builds(Observer):
    def __init__(self) -> None:
        self.seen: dict[str, Build] = {}

    def choose_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(kernel, KernelSource):
            build: Build = CudaBuild(kernel)
        else:
            from harness.mutate.triton.builds import TritonBuild, is_users

            if not is_users(kernel):
                return None
            build = TritonBuild(kernel, args, kwargs)
        self.seen.setdefault(build.key, build)
        return self._in_place_of(build)

    def _in_place_of(self, build: Build) -> Any:
        return None


class _Mutating(Builds):
    def __init__(self, mutant: Mutant, swaps: ExitStack) -> None:
        super().__init__()
        self._mutant, self._swaps = mutant, swaps

    def _in_place_of(self, build: Build) -> Any:
        return self._swaps.enter_context(build.mutated(self._mutant))


@contextmanager
def mutating(mutant: Mutant) -> Iterator[Builds]:
    """Has every launch in the block run the mutant."""
    with ExitStack() as swaps, observing(observer := _Mutating(mutant, swaps)):
        yield observer


@contextmanager
def compiling_into(scratch: Path) -> Iterator[None]:
    """Keeps what the block compiles out of the user's caches."""
    with ExitStack() as stack:
        stack.enter_context(building_in(scratch))
        if find_spec("triton"):
            from triton import knobs

            stack.enter_context(knobs.cache.scope())
            knobs.cache.dir = str(scratch / "triton")
        yield
