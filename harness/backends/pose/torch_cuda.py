"""`torch.cuda`, `torch.accelerator` and autocast, as a machine with one H100 has them."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.utils import _triton

from harness.backends.observers import tell_stream
from harness.backends.pose.audience import Level, for_the_case, sees
from harness.backends.pose.device import H100, POSED_DEVICE
from harness.backends.replacing import Replacement, always
from harness.errors import Unsupported

CUDA_VERSION = "13.0"  # for a torch that was built with none
_RAW_STREAM = "_cuda_getCurrentRawStream"  # such a torch lacks it, and libraries look it up on import


def _wait(*args: Any, **kwargs: Any) -> None:
    tell_stream("wait")


class _Finished(nullcontext[None]):
    """A stream, or an event. Work on a CPU is done when its call returns, so nothing ever waits."""

    cuda_stream = cuda_event = stream_id = device_index = priority = 0
    device = POSED_DEVICE
    synchronize = wait = wait_stream = wait_event = _wait
    record = always(None)
    query = always(True)
    elapsed_time = always(1000.0)  # ms: a wrapper's own tuner finds its configs all alike, and repeats none

    def record_event(self, event: object = None) -> "_Finished":
        return _EVENT


class _Stream(_Finished):
    __class__: Any = property(lambda self: torch.cuda.Stream)  # for `isinstance`


class _SideStream(_Stream):
    """One that the case's code made. Observers hear when work goes to it."""

    wait = wait_stream = wait_event = always(None)  # its own waiting finishes nothing

    def __enter__(self) -> None:
        tell_stream("side")

    def __exit__(self, *exception: object) -> None:
        tell_stream("main")


_STREAM, _SIDE_STREAM, _EVENT = _Stream(), _SideStream(), _Finished()


def _set_stream(stream: object) -> None:
    tell_stream("side" if stream is _SIDE_STREAM else "main")


@cache
def cuda_answers() -> list[Replacement]:
    """Returns what tells a case's code that there is a GPU, and which."""
    of_both = {"device_count": 1}
    cuda = {
        "is_initialized": True,
        "get_device_properties": H100,
        "get_device_capability": (H100.major, H100.minor),
        "get_device_name": H100.name,
        "get_arch_list": [f"sm_{H100.major}{H100.minor}"],
        "mem_get_info": (H100.total_memory, H100.total_memory),
        "is_tf32_supported": True,
    }
    accelerator = {"is_available": True, "current_accelerator": torch.device("cuda")}
    # Torch caches these for its compiler, so they must not be worked out from posed answers.
    triton = ["", "_tma", "_tma_device", "_stable_tma_api", "_tensor_descriptor_host_tma"]
    return [
        *_answering(torch.cuda, of_both | cuda),
        *_answering(torch.accelerator, of_both | accelerator),
        *_answering(torch.backends.cuda, {"is_built": True}),
        *_answering(_triton, {f"has_triton{feature}": True for feature in triton}),
    ]


@cache
def cuda_commands() -> list[Replacement]:
    """Returns what lets code that believes in a GPU run on: streams, guards, seeds and autocast."""
    cuda, generator, least = torch.cuda, torch.default_generator, Level.REDIRECTING
    of_both = {"current_stream": _STREAM}
    own = {
        "init": None,
        "set_device": None,
        "reset_peak_memory_stats": None,
        "current_device": 0,
        "is_current_stream_capturing": False,
        "is_bf16_supported": True,
        "default_stream": _STREAM,
    }
    accelerator = {"set_device_index": None, "current_device_index": 0}
    guard, index_guard = cuda.device.__init__, torch.accelerator.device_index.__init__
    doing: list[tuple[object, str, Callable[..., Any]]] = [
        (cuda, "manual_seed", generator.manual_seed),
        (cuda, "manual_seed_all", generator.manual_seed),
        (cuda, "initial_seed", generator.initial_seed),
        (cuda, "get_rng_state", lambda device=None: generator.get_state()),
        (cuda, "set_rng_state", lambda new_state, device=None: generator.set_state(new_state)),
        # Classes are changed in place: torch subclasses them and tests for their instances.
        (cuda.device, "__init__", lambda self, device: guard(self, -1)),  # torch's own way to guard nothing
        (torch.accelerator.device_index, "__init__", lambda self, device: index_guard(self, None)),
        *((owner, "synchronize", _wait) for owner in (cuda, torch.accelerator)),
        *((owner, "set_stream", _set_stream) for owner in (cuda, torch.accelerator)),
        (cuda, "stream", lambda stream: stream if stream is _SIDE_STREAM else _STREAM),
        (cuda.Stream, "__new__", always(_SIDE_STREAM)),
        (cuda.ExternalStream, "__new__", always(_STREAM)),
        (cuda.Event, "__new__", always(_EVENT)),
        (cuda.CUDAGraph, "__new__", _refuse_a_graph),
    ]
    ranges = ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")
    return [
        *_answering(cuda, of_both | own, least),
        *_answering(torch.accelerator, of_both | accelerator, least),
        *_answering(torch.Tensor, {"record_stream": None}, least),
        *_answering(cuda, {"is_available": True}),  # here, as autocast asks it for a reference too
        *((owner, name, for_the_case(getattr(owner, name), posed, least)) for owner, name, posed in doing),
        (torch._C, _RAW_STREAM, for_the_case(getattr(torch._C, _RAW_STREAM, always(0)), always(0), least)),
        (cuda.nvtx, "_nvtx", SimpleNamespace(**dict.fromkeys(ranges, always(0)))),
        *_autocast_on_the_cpu_too(),
    ]


def _answering(
    owner: object, answers: Mapping[str, object], least: Level = Level.POSING
) -> list[Replacement]:
    return [
        (owner, name, for_the_case(getattr(owner, name), always(answer), least))
        for name, answer in answers.items()
        if hasattr(owner, name)  # in this release of torch
    ]


def _refuse_a_graph(*args: Any, **kwargs: Any) -> None:
    raise Unsupported("it captures a CUDA graph, which needs a GPU")


def _autocast_on_the_cpu_too() -> list[Replacement]:
    enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

    @wraps(enter)
    def enter_both(region: Any) -> Any:
        if region.device == "cuda":
            region.on_the_cpu = enter(torch.autocast("cpu", region.fast_dtype, region._enabled))
        return enter(region)

    @wraps(leave)
    def leave_both(region: Any, *exception: Any) -> Any:
        leave(region, *exception)
        return region.device == "cuda" and leave(region.on_the_cpu, *exception)

    return [(torch.autocast, "__enter__", enter_both), (torch.autocast, "__exit__", leave_both)]


class _PosedVersion(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        real = super().__getattribute__(name)
        return CUDA_VERSION if name == "cuda" and real is None and sees(sys._getframe(1)) else real


@contextmanager
def cuda_version_posed() -> Iterator[None]:
    """Gives `torch.version.cuda` a value, by which libraries tell an NVIDIA GPU from an AMD one."""
    torch.version.__class__ = _PosedVersion
    try:
        yield
    finally:
        torch.version.__class__ = ModuleType
