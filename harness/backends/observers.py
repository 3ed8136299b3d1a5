"""The one way to watch launches. The stack is global, as autograd launches from threads of its own."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal

from harness.errors import RaceWarning, SourceLine, Unsupported
from harness.results.coverage import Coverage, Site

if TYPE_CHECKING:
    import numpy as np

Backend = Literal["cuda", "triton-interpreter", "cuda-emulator"]
LOCKSTEP_GAIN = 30  # times as many programs as the Triton interpreter may run one at a time
# Work now goes to this kind of stream; a launch was left on a side stream; or something waits for those.
StreamEvent = Literal["side", "main", "left", "wait"]


@dataclass(frozen=True)
class Launch:
    backend: Backend
    kernel: str
    grid: tuple[int, ...]
    arguments: Sequence[object]


@dataclass(frozen=True)
class Access:
    """What one line of one program, or block, did to memory on a stand-in."""

    kind: Literal["load", "store", "atomic"]
    addresses: "np.ndarray"
    itemsize: int
    program: tuple[int, ...]
    line: SourceLine | None
    leaves_undefined: bool = False  # a masked load with no `other`, of which some lanes were off


class Schedule(Enum):
    """Ways in which a GPU may run a launch's programs, which the stand-ins run one at a time."""

    FORWARDS = auto()
    BACKWARDS = auto()
    AT_ONCE = auto()  # a load that races with another program's store comes before it


class Observer:
    """Override what you need. Accesses cost time, so they are told only to one that `watches_accesses`."""

    watches_accesses = False
    spares_the_compiler = False  # Triton's is then not asked about an interpreted launch
    poisons_undefined_lanes = False  # they then hold NaN, or a large integer, in place of zero
    schedule: Schedule | None = None
    most_programs = math.inf  # of a launch, that it lets a stand-in run one at a time

    def on_launch(self, launch: Launch) -> None:
        """Hears of a launch before it runs, and may refuse it by raising."""

    def on_failure(self, error: Exception) -> None:
        """Hears that a launch or a build raised, which the caller may yet catch."""

    def on_return(self) -> None:
        """Hears that a launch of Triton's has returned."""

    def on_stream(self, event: StreamEvent) -> None:
        """Hears what a case's code does with streams: under the CPU's pose, or in a compiled extension."""

    def on_access(self, access: Access) -> None:
        """Hears of an access to a tensor's memory."""

    def on_steps(self, steps: int, effort: float) -> None:
        """Hears of accesses in the Triton interpreter, and their `effort`: 1 each, unless in lockstep."""

    def on_race(self, message: str, line: SourceLine | None) -> bool:
        """Hears of a race, and returns whether it will report it. If none will, it is a warning."""
        return False

    def on_undefined(self, message: str, line: SourceLine | None) -> bool:
        """Hears of what a GPU leaves undefined, other than a race, and returns whether it will report it."""
        return False

    def on_tuning(self, kernel: str) -> None:
        """Hears that the autotuner is about to try a config on the caller's buffers."""

    def on_coverage(self, reached: set[Site], possible: set[Site]) -> None:
        """Hears what of the kernel's source a launch on a stand-in reached, and what else it could have."""

    def choose_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Hears of a jit function or a CUDA source before it is compiled, and may return another source."""

    def choose_config(self, configs: Sequence[str]) -> int | None:
        """Returns the index of the autotune config to run with no benchmarking, or None for no choice."""
        return None


observers: list[Observer] = []


@contextmanager
def observing(*added: Observer) -> Iterator[None]:
    observers.extend(added)
    try:
        yield
    finally:
        del observers[len(observers) - len(added) :]


@contextmanager
def unobserved() -> Iterator[None]:
    held, observers[:] = list(observers), []
    try:
        yield
    finally:
        observers[:] = held


def chosen_kernel(kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    for observer in observers:
        kernel = observer.choose_kernel(kernel, args, kwargs) or kernel
    return kernel


def tell_launch(launch: Launch) -> None:
    for observer in observers:
        observer.on_launch(launch)


@contextmanager
def failures_told() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for observer in observers:
            observer.on_failure(error)
        raise


def tell_return() -> None:
    for observer in observers:
        observer.on_return()


def tell_stream(event: StreamEvent) -> None:
    for observer in observers:
        observer.on_stream(event)


def tell_steps(steps: int, effort: float) -> None:
    for observer in observers:
        observer.on_steps(steps, effort)


def tell_coverage(reached: set[Site], possible: set[Site]) -> None:
    for observer in observers:
        observer.on_coverage(reached, possible)


def tell_race(message: str, line: SourceLine | None) -> None:
    if not sum(observer.on_race(message, line) for observer in observers):
        warnings.warn(message, RaceWarning, stacklevel=2)


def tell_undefined(what: str, line: SourceLine | None) -> None:
    message = f"{what}, at {line.quoted}" if line else what
    if not sum(observer.on_undefined(message, line) for observer in observers):
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def current_schedule() -> Schedule:
    return next((each.schedule for each in reversed(observers) if each.schedule), Schedule.FORWARDS)


def most_programs() -> float:
    return min((observer.most_programs for observer in observers), default=math.inf)


def too_many_programs(most: float) -> Unsupported:
    return Unsupported(f"a grid of more than {most} programs is too slow without a GPU")


def access_watchers() -> list[Observer]:
    return [observer for observer in observers if observer.watches_accesses]


class LaunchLog(Observer):
    """Counts launches, and keeps their races and coverage. A stand-in is refused too much work."""

    def __init__(self, most_programs: float = math.inf, most_steps: float = math.inf) -> None:
        self.counts: Counter[str] = Counter()
        self.programs = self.steps = 0
        self.effort = 0.0
        self.grids: set[tuple[int, ...]] = set()
        self.failure: str = ""  # the type of what a launch or a build raised, with no launch since
        self.races: dict[str, SourceLine | None] = {}
        self.undefined: dict[SourceLine | None, str] = {}
        self.most_programs, self._most_steps = most_programs, most_steps
        self._reached: set[Site] = set()
        self._possible: set[Site] = set()

    @property
    def coverage(self) -> Coverage | None:
        return Coverage.of(self._reached, self._possible) if self._reached else None

    def on_coverage(self, reached: set[Site], possible: set[Site]) -> None:
        self._reached |= reached
        self._possible |= possible

    def on_launch(self, launch: Launch) -> None:
        most = self.most_programs * (LOCKSTEP_GAIN if launch.backend == "triton-interpreter" else 1)
        if launch.backend != "cuda" and math.prod(launch.grid) > most:
            raise too_many_programs(most)
        self.counts[launch.backend] += 1
        self.programs += math.prod(launch.grid)
        self.grids.add(launch.grid)
        self.failure = ""

    def on_failure(self, error: Exception) -> None:
        self.failure = type(error).__name__

    def on_steps(self, steps: int, effort: float) -> None:
        self.steps += steps
        self.effort += effort
        if self.effort > self._most_steps:
            raise Unsupported(f"more than {self._most_steps} loads and stores are too slow without a GPU")

    def on_race(self, message: str, line: SourceLine | None) -> bool:
        self.races[message] = line
        return True

    def on_undefined(self, message: str, line: SourceLine | None) -> bool:
        self.undefined.setdefault(line, message)
        return True


class AutotuneChoice(Observer):
    """Every autotuned kernel runs config `index % n`. With None, the autotuner chooses."""

    def __init__(self, index: int | None) -> None:
        self.index = index
        self.offered: dict[Sequence[str], None] = {}  # each launch's configs after pruning, as an ordered set
        self.tuned: dict[str, None] = {}  # the kernels that the autotuner reran, likewise

    def on_tuning(self, kernel: str) -> None:
        self.tuned[kernel] = None

    def choose_config(self, configs: Sequence[str]) -> int | None:
        self.offered[configs] = None
        return self.index

    @property
    def config_count(self) -> int:
        return max(map(len, self.offered), default=0)

    def describe(self, index: int) -> str:
        """The config that `index` selects for each autotuned kernel launched so far."""
        return "; ".join(dict.fromkeys(configs[index % len(configs)] for configs in self.offered))


class Rescheduling(Observer):
    """The stand-ins follow `schedule`, and raise Unsupported where it leaves a program waiting for ever."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule


class UndefinedLanes(Observer):
    """Poisons the lanes that masked loads leave undefined, and keeps those loads' lines in order."""

    watches_accesses = poisons_undefined_lanes = True

    def __init__(self) -> None:
        self.lines: dict[SourceLine, None] = {}

    def on_access(self, access: Access) -> None:
        if access.leaves_undefined and access.line:
            self.lines[access.line] = None
