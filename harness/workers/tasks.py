"""What the parent and a worker say to each other. No torch."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from harness.case.point import Point
from harness.results.records import Device, PointResult


@dataclass(frozen=True)
class Probing:
    """How a declared point is to be probed; see `BaseRun`."""

    thorough: bool
    narrowest: bool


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


@dataclass(frozen=True)
class TaskReply:
    result: PointResult | None  # None for a derived point that the reference rejects
    derived: list[Point] = field(default_factory=list)
    gpu_context_lost: bool = False  # so the worker must be replaced
    payload: Any = None  # a job's answer; None if the worker died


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
