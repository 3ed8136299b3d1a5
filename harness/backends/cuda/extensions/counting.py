"""Tells the observers of the launches that compiled extensions make on a GPU, which CUPTI reports.

Extensions and torch's own ops launch through CUDA's runtime. Triton and NVRTC's kernels go to the driver, and
tell the observers themselves.
"""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from harness.backends.observers import Launch, tell_launch, tell_stream
from harness.backends.shadows import shadow_memory

_RUNTIME_API = 2  # CUpti_CallbackDomain
_EXIT = 1  # CUpti_ApiCallbackSite
_MOST_CALLS = 1024
_LAUNCHES = re.compile(rb"_*cudaLaunch(Cooperative)?Kernel(ExC)?_.*")
_WAITS = re.compile(rb"cuda((Device|Stream|Event)Synchronize|StreamWaitEvent).*")
# Where a launch's stream lies: among its parameters, or in the config that the first of them points to.
_STREAM_OFFSET, _STREAM_OFFSET_IN_A_CONFIG = 48, 32
_LAST_DEFAULT_STREAM = 2  # cudaStreamPerThread
_NON_BLOCKING = 1


class _Call(ctypes.Structure):
    """The start of CUpti_CallbackData."""

    _fields_ = (
        ("site", ctypes.c_int),
        ("function", ctypes.c_char_p),
        ("parameters", ctypes.c_void_p),
        ("status", ctypes.POINTER(ctypes.c_int)),
    )


@ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_int, ctypes.c_uint32, ctypes.POINTER(_Call))
def _on_call(modes: int, domain: int, number: int, call: Any) -> None:
    # A dispatch mode is off while it handles one of torch's ops.
    is_torchs = torch._C._len_torch_dispatch_stack() < modes
    is_torchs |= torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)  # or is hidden
    if domain != _RUNTIME_API or call[0].site != _EXIT or is_torchs or call[0].status[0]:
        return
    if _WAITS.fullmatch(call[0].function):
        tell_stream("wait")
    elif memory := shadow_memory():
        memory.refuse("a compiled extension runs in float64 only on a CPU")
    else:
        tell_launch(Launch("cuda", "a compiled extension's kernel", (), ()))
        if _is_on_a_side_stream(call[0]):
            tell_stream("left")


def _is_on_a_side_stream(call: _Call) -> bool:
    """Whether a launch went to a stream that the default one does not wait for by itself."""
    if call.function.startswith(b"cudaLaunchKernelExC"):
        place = (ctypes.c_void_p.from_address(call.parameters).value or 0) + _STREAM_OFFSET_IN_A_CONFIG
    elif call.function.startswith(b"cudaLaunch"):
        place = call.parameters + _STREAM_OFFSET
    else:
        return False
    stream, flags = ctypes.c_void_p.from_address(place), ctypes.c_uint()
    if (stream.value or 0) <= _LAST_DEFAULT_STREAM:
        return False
    return not ctypes.CDLL("libcuda.so.1").cuStreamGetFlags(stream, ctypes.byref(flags)) and bool(
        flags.value & _NON_BLOCKING
    )


@contextmanager
def counting_launches(device: torch.device) -> Iterator[None]:
    """Counts under a dispatch mode, unless a profiler or compute-sanitizer has CUPTI's one subscription."""
    modes, subscriber = torch._C._len_torch_dispatch_stack(), ctypes.c_void_p()
    cupti = _cupti() if device.type == "cuda" and modes else None
    if not cupti or cupti.cuptiSubscribe(ctypes.byref(subscriber), _on_call, ctypes.c_size_t(modes)):
        yield
        return
    try:
        for number in _watched_numbers(cupti):
            cupti.cuptiEnableCallback(1, subscriber, _RUNTIME_API, number)
        yield
    finally:
        cupti.cuptiUnsubscribe(subscriber)


@cache
def _cupti() -> ctypes.CDLL | None:
    """Returns the library that torch's profiler has loaded. A build of torch without one has none."""
    try:
        return ctypes.CDLL(f"libcupti.so.{(torch.version.cuda or '').partition('.')[0]}")
    except OSError:
        return None


@cache
def _watched_numbers(cupti: ctypes.CDLL) -> list[int]:
    name = ctypes.c_char_p()
    return [
        number
        for number in range(1, _MOST_CALLS)
        if not cupti.cuptiGetCallbackName(_RUNTIME_API, number, ctypes.byref(name))
        and (_LAUNCHES.fullmatch(name.value or b"") or _WAITS.fullmatch(name.value or b""))
    ]
