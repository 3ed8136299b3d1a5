"""What the parent and a worker say to each other, and how it is pickled. No torch."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from harness.case.point import Point
from harness.case.schema import Case
from harness.probes.neighbourhood import Probing
from harness.results.records import Device, PointResult

Value = TypeVar("Value")


@dataclass(frozen=True)
class Job:
    """Work on a point other than a plain trial. Only the worker imports `function`.

    It is called with the point, the device, `on_stage` and `arguments`, and returns a result and a payload.
    """

    function: str  # package.module:name
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Task:
    point: Point
    order: int
    oracle: str = "auto"
    record: bool = True  # False when it runs only so that its probes can be derived
    probing: Probing | None = None
    alone: bool = False  # it ran out of memory beside others, and gets the device to itself
    job: Job | None = None
    unrounded: bool = True


@dataclass(frozen=True)
class TaskReply:
    result: PointResult | None  # None from a job that has none, or a point that was not run
    derived: list[Point] = field(default_factory=list)
    gpu_context_lost: bool = False  # so the worker must be replaced
    payload: Any = None  # a job's answer; None if the worker died
    # What the case's code left the process fit for. Anything else gets a fresh one.
    fit_for: Literal["any case", "this case", "nothing"] = "any case"


@dataclass(frozen=True)
class Machine:
    device: Device
    versions: dict[str, str]


class Worker(Protocol):
    """Runs one task at a time. `execute` blocks, and is called from a thread of its own."""

    place: str  # workers of one place share its memory
    memory_bytes: int

    def execute(self, task: Task) -> TaskReply: ...

    def release(self) -> None:
        """Gives up its memory while idle; the next task starts it afresh."""


class WorkerLost(Exception):
    """The worker's machine went away, through no fault of the task, which another worker should run."""


def pack(message: object, case: Case) -> bytes:
    """Pickles a message without `case`, which the other side has, and which grows with its points."""

    class Pickler(pickle.Pickler):
        # Not `persistent_id`, which is called for every number of an error map.
        def reducer_override(self, value: object) -> Any:
            return (_the_case, ()) if value is case else NotImplemented

    return _dumps(Pickler, message)


def unpack(data: bytes, case: Case) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return (lambda: case) if found is _the_case else found

    return Unpickler(io.BytesIO(data)).load()


def with_strings_changed(value: Value, change: Callable[[str], str]) -> Value:
    """A deep copy, with `change` applied to every string in it."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            return item if type(item) is str else None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, text: str) -> str:
            return change(text)

    return Unpickler(io.BytesIO(_dumps(Pickler, value))).load()


def _the_case() -> Case:
    raise pickle.UnpicklingError("a packed message must be read with `unpack`")


def _dumps(pickler: type[pickle.Pickler], message: object) -> bytes:
    buffer = io.BytesIO()
    pickler(buffer).dump(message)
    return buffer.getvalue()
