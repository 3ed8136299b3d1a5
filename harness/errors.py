"""Errors that cross the package's layers, and the exit status that each outcome maps to."""

from dataclasses import dataclass, field
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    INTERNAL = 3
    NOTHING_COMPARED = 5
    INTERRUPTED = 130


@dataclass(frozen=True, order=True)
class SourceLine:
    file: str
    number: int
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def quoted(self) -> str:
        return f"{self}: {self.text}" if self.text else str(self)


class UsageError(ValueError):
    """Bad usage or a bad file. The message is complete, so it is shown with no traceback."""

    is_labelled = False  # the message has an `error:` of its own


class CaseWarning(UserWarning):
    """Something in a case that is valid, but unlikely to be meant. The message has its place."""


class Unsupported(Exception):
    """What stands in for the GPU cannot run this kernel. The point is skipped with this reason."""


class CompileError(RuntimeError):
    """A kernel would not compile for the GPU, or not fit on it. The message is the compiler's own."""

    def __init__(self, message: str = "", line: SourceLine | None = None) -> None:
        super().__init__(message)
        self.line = line


class KernelFault(Exception):
    """A stand-in saw the kernel do what a GPU would not survive. The message has the source line."""

    def __init__(self, message: str, line: SourceLine | None = None) -> None:
        super().__init__(message)
        self.line = line


class OutOfBounds(KernelFault):
    """A load or a store outside every tensor that the launch was given."""


class RaceWarning(RuntimeWarning):
    """A stand-in saw two threads or programs do what nothing puts in order. The message has both lines."""


class HarnessFault(RuntimeError):
    """The harness itself cannot go on, through no fault of the case."""
