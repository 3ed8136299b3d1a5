"""Says whose fault an exception is: the kernel's, the reference's, the case's or the harness's own."""

import re
import traceback
from pathlib import Path
from typing import Literal

import torch

from harness.errors import KernelFault, OutOfBounds, Unsupported, UsageError
from harness.results.records import Row

Stage = Literal["import", "inputs", "reference", "kernel", "comparison"]

_PACKAGE = f"{Path(__file__).parents[1]}/"
_PLUMBING = (
    _PACKAGE,
    "<frozen importlib",
    *(str(Path(torch.__file__).parent / part) for part in ("autograd", "_dynamo", "_compile.py", "_ops.py")),
)
_DEVICE_FAULT = re.compile(
    r"illegal (memory|instruction|address)|misaligned address|device-side assert|launch failure"
    r"|CUDA_ERROR_|CUDA error|Triton Error \[CUDA\]",
    re.I,
)
_NO_MEMORY = re.compile(
    r"out of memory|can't allocate memory|cannot allocate memory|ALLOC_FAILED|bad_alloc", re.I
)
_NOT_CAPTURABLE = re.compile(r"(graph|during|stream).?capture|capturing", re.I)
# These are mistakes, never a way of saying that an input is unsupported.
_BUGS = (ArithmeticError, LookupError, AttributeError, NameError, ImportError, SystemExit)
_AUTOGRAD_COMPLAINT = re.compile(
    r"returned an (invalid gradient|incorrect number)|modified by an inplace operation"
)


def row_for(error: BaseException, stage: Stage, is_probe: bool) -> Row | None:
    """None drops a derived point: its inputs are outside what the reference takes."""
    summary, detail = _summary(error), _user_traceback(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        who = {"kernel": "the kernel", "reference": "the reference, not the kernel,"}.get(
            stage, "the harness, not the kernel,"
        )
        return Row(
            status="skip" if is_probe else "error",
            cause="memory",
            reason=f"{who} ran out of memory: {summary[:200]}",
        )
    if isinstance(error, Unsupported):
        return Row(status="skip", cause="unsupported", reason=str(error))
    if isinstance(error, OutOfBounds):
        return Row(status="fail", cause="out-of-bounds", reason=str(error), detail=detail)
    if is_probe and stage in ("inputs", "reference"):
        return None
    if is_probe and stage == "kernel" and _is_refusal(error):
        return Row(status="skip", cause="refused", reason=f"refused: {summary}")
    if isinstance(error, UsageError):
        return Row(status="error", cause="case", reason=str(error))
    if stage == "comparison" and not _DEVICE_FAULT.search(str(error)):
        return Row(
            status="error",
            cause="internal",
            reason=f"a fault in the harness: {summary}",
            detail="".join(traceback.format_exception(error)),
        )
    who, cause = {
        "import": ("importing the case's code", "exception"),
        "inputs": ("making the inputs", "reference"),
        "reference": ("the reference", "reference"),
    }.get(stage, ("the kernel", "exception"))
    notes = "".join(f". {note}" for note in getattr(error, "__notes__", ()))
    return Row(status="error", cause=cause, reason=f"{who} raised {summary}{notes}", detail=detail)


def _is_refusal(error: BaseException) -> bool:
    text = str(error)
    if _NOT_CAPTURABLE.search(text):
        return True  # a host synchronisation cannot be captured in a graph, which is a limit and no fault
    if isinstance(error, (*_BUGS, KernelFault)) or _DEVICE_FAULT.search(text):
        return False
    return not _AUTOGRAD_COMPLAINT.search(text)


def _summary(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" ^")]
    # Triton's compiler quotes the source first, and says what is wrong last.
    text = lines[-1 if type(error).__name__.startswith("Compil") else 0] if lines else ""
    if not text and (frames := traceback.extract_tb(error.__traceback__)):
        text = frames[-1].line or ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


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
