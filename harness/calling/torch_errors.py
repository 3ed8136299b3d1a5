"""Sorts what torch, Triton and the driver raise. They give most of it one type, so only its text can tell."""

import re

from harness.text import encodable

_DEVICE_FAULT = re.compile(
    r"illegal (memory|instruction|address)|misaligned address|device-side assert|launch failure"
    r"|CUDA_ERROR_|CUDA error|Triton Error \[CUDA\]",
    re.I,
)
_NO_MEMORY = re.compile(r"out of memory|can(no|')t allocate memory|ALLOC_FAILED|bad_alloc", re.I)
_NOT_CAPTURABLE = re.compile(r"(graph|during|stream).?capture|capturing", re.I)
_BAD_GRADIENT = re.compile(
    r"returned an (invalid gradient|incorrect number)|modified by an inplace operation"
)


def message_of(error: BaseException) -> str:
    """Returns an exception's text, fit to be written to a file."""
    try:
        return encodable(str(error))
    except Exception:  # its own `__str__` is broken
        return ""


def is_device_fault(error: BaseException) -> bool:
    return bool(_DEVICE_FAULT.search(message_of(error)))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(message_of(error)))


def requested_bytes(error: BaseException) -> int:
    found = re.search(r"Tried to allocate ([\d.]+) GiB", message_of(error))
    return int(float(found[1]) * 2**30) if found else 0


def is_not_capturable(error: BaseException) -> bool:
    return bool(_NOT_CAPTURABLE.search(message_of(error)))


def is_bad_gradient(error: BaseException) -> bool:
    return bool(_BAD_GRADIENT.search(message_of(error)))
