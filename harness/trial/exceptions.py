"""Says whose fault an exception is: the kernel's, the reference's, the case's or the harness's own."""

import sys
import traceback
from functools import partial
from pathlib import Path

import torch

from harness.backends.triton import as_compile_error
from harness.calling import torch_errors
from harness.calling.targets import name_clash
from harness.errors import CompileError, KernelFault, OutOfBounds, Unsupported, UsageError
from harness.results.causes import Cause
from harness.results.records import Row, Stage

_PACKAGE = f"{Path(__file__).parents[1]}/"
_PLUMBING = (
    _PACKAGE,
    "<frozen importlib",
    *(str(Path(torch.__file__).parent / part) for part in ("autograd", "_dynamo", "_compile.py", "_ops.py")),
)
# These are mistakes, never a way of saying that an input is unsupported.
_BUGS = (ArithmeticError, LookupError, AttributeError, NameError, ImportError, SystemExit)
_CULPRITS = {
    "import": ("importing the case's code", Cause.EXCEPTION),
    "inputs": ("making the inputs", Cause.REFERENCE),
    "reference": ("the reference", Cause.REFERENCE),
}


class Reported(Exception):
    """Stands for an exception in another process, which has already been made a row."""

    def __init__(self, row: Row) -> None:
        super().__init__(row.reason)
        self.row = row


def row_for(error: BaseException, stage: Stage, is_probe: bool) -> Row:
    """Returns the row that an exception makes."""
    if isinstance(error, Reported):
        return error.row
    summary, detail = summary_of(error), _user_traceback(error)
    told = as_compile_error(error) or error
    source = str(told.line or "") if isinstance(told, KernelFault | CompileError) else ""
    row = partial(Row, stage=stage, exception=type(error).__name__, source=source)
    if torch_errors.is_out_of_memory(error):
        culprit = "reference" if stage == "reference" else "harness"
        who = "the kernel" if stage == "kernel" else f"the {culprit}, not the kernel,"
        return row(
            status="skip" if is_probe else "error",
            cause=Cause.MEMORY,
            reason=f"{who} ran out of memory: {summary[:200]}",
            requested_bytes=torch_errors.requested_bytes(error),
        )
    if isinstance(error, Unsupported):
        return row(status="skip", cause=Cause.UNSUPPORTED, reason=str(error))
    if _missed_in_harness(error) and (clash := name_clash()):
        return row(status="error", cause=Cause.CASE, reason=clash, detail=detail)
    if isinstance(error, OutOfBounds):
        return row(status="fail", cause=Cause.OUT_OF_BOUNDS, reason=str(error), detail=detail)
    if is_probe and stage in ("inputs", "reference"):
        return row(status="skip", cause=Cause.REFERENCE, reason=f"outside what the case takes: {summary}")
    if is_probe and stage == "kernel" and _is_refusal(told):
        return row(status="skip", cause=Cause.REFUSED, reason=f"refused: {summary}")
    if isinstance(told, CompileError) and stage in ("import", "kernel"):
        return row(status="error", cause=Cause.DOES_NOT_COMPILE, reason=_first_line(told), detail=detail)
    if isinstance(error, UsageError):
        return row(status="error", cause=Cause.CASE, reason=str(error))
    if stage == "comparison" and not torch_errors.is_device_fault(error):
        whole = "".join(traceback.format_exception(error))
        return row(
            status="error", cause=Cause.INTERNAL, reason=f"a fault in the harness: {summary}", detail=whole
        )
    who, cause = _CULPRITS.get(stage, ("the kernel", Cause.EXCEPTION))
    notes = "".join(f". {note}" for note in getattr(error, "__notes__", ()))
    return row(status="error", cause=cause, reason=f"{who} raised {summary}{notes}", detail=detail)


def _missed_in_harness(error: BaseException) -> bool:
    if isinstance(error, ImportError):
        return (error.name or "").partition(".")[0] == "harness"
    return isinstance(error, AttributeError) and error.obj is sys.modules["harness"]


def _is_refusal(error: BaseException) -> bool:
    if torch_errors.is_not_capturable(error):
        return True  # a host synchronisation cannot be captured in a graph, which is a limit and no fault
    if isinstance(error, CompileError):
        error = error.__cause__ or error  # what went wrong inside the compiler
    is_bug = isinstance(error, (*_BUGS, KernelFault)) or torch_errors.is_bad_gradient(error)
    return not is_bug and not torch_errors.is_device_fault(error)


def summary_of(error: BaseException) -> str:
    """Returns the exception's type and the line of its message that says most."""
    text = _first_line(as_compile_error(error) or error)
    if not text and (frames := traceback.extract_tb(error.__traceback__)):
        text = frames[-1].line or ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _first_line(error: BaseException) -> str:
    return next(filter(None, map(str.strip, torch_errors.message_of(error).splitlines())), "")


def _user_traceback(error: BaseException) -> str:
    described = traceback.TracebackException.from_exception(error)
    own = [
        frame
        for frame in described.stack
        if not frame.filename.startswith(_PLUMBING) or "/ops/" in frame.filename
    ]
    if not own and isinstance(error, KernelFault):
        return ""  # a bare kernel has no Python frames, and the message names its line
    described.stack[:] = own or described.stack
    return "".join(described.format())
