"""Answers as an H100 would when a kernel's wrapper asks about the GPU, though its tensors are on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import torch

H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    gcnArchName="NVIDIA H100 80GB HBM3",  # torch.compile reads it, on NVIDIA GPUs too
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 * 2**30,
    L2_cache_size=50 * 2**20,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 * 1024,
    shared_memory_per_block_optin=227 * 1024,
    shared_memory_per_multiprocessor=228 * 1024,
    is_integrated=0,
    is_multi_gpu_board=0,
)

Replacement = tuple[object, str, object]  # an owner, the name of its attribute, and the value to put there
_MISSING = object()
_depth = 0


@contextmanager
def cuda_stand_in(device: torch.device | None = None) -> Iterator[None]:
    """Answers for a GPU, unless `device` is one. `is_available()` and `is_cuda` keep telling the truth."""
    global _depth
    if device and device.type == "cuda":
        yield
        return
    with replaced([*_torch_replacements(), *_driver_replacements()]):
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1


@contextmanager
def driver_stand_in() -> Iterator[None]:
    with replaced(_driver_replacements()):
        yield


@contextmanager
def replaced(replacements: list[Replacement]) -> Iterator[None]:
    originals = [(owner, name, vars(owner).get(name, _MISSING)) for owner, name, _ in replacements]
    for owner, name, value in replacements:
        setattr(owner, name, value)
    try:
        yield
    finally:
        for owner, name, original in originals:
            if original is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, original)


def _always(answer: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: answer


def _while_standing_in(real: Callable[..., Any], answer: object) -> Callable[..., Any]:
    """A module imported meanwhile may keep the function, and must get the real answer afterwards."""

    @wraps(real)
    def ask(*args: Any, **kwargs: Any) -> Any:
        return answer if _depth else real(*args, **kwargs)

    return ask


@cache
def _torch_replacements() -> list[Replacement]:
    nothing = _always(None)
    # Work on a CPU is done when its call returns, so there is never anything to wait for.
    finished = {"synchronize": nothing, "query": _always(True)}
    event = SimpleNamespace(record=nothing, wait=nothing, **finished)
    stream = SimpleNamespace(
        cuda_stream=0, wait_stream=nothing, wait_event=nothing, record_event=_always(event), **finished
    )
    answers = {
        "get_device_properties": H100,
        "get_device_capability": (H100.major, H100.minor),
        "get_device_name": H100.name,
        "mem_get_info": (H100.total_memory, H100.total_memory),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_device": 0,
        "set_device": None,
        "synchronize": None,
        "current_stream": stream,
        "default_stream": stream,
        "set_stream": None,
        "stream": nullcontext(),
    }
    cuda = torch.cuda
    return [
        *((cuda, name, _while_standing_in(getattr(cuda, name), answer)) for name, answer in answers.items()),
        # Classes are changed in place: torch subclasses them and tests for their instances.
        *((cuda.device, method, nothing) for method in ("__init__", "__enter__", "__exit__")),
        (cuda.Stream, "__new__", _always(stream)),
        (cuda.Event, "__new__", _always(event)),
    ]


@cache
def _driver_replacements() -> list[Replacement]:
    if find_spec("triton") is None:
        return []
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    properties = {
        "max_shared_mem": H100.shared_memory_per_block_optin,
        "max_num_regs": H100.regs_per_multiprocessor,
        "multiprocessor_count": H100.multi_processor_count,
        "warpSize": H100.warp_size,
        "sm_clock_rate": 1_980_000,
        "mem_clock_rate": 2_619_000,
        "mem_bus_width": 5120,
    }
    active = SimpleNamespace(
        get_current_target=_always(GPUTarget("cuda", 10 * H100.major + H100.minor, H100.warp_size)),
        get_device_capability=_always((H100.major, H100.minor)),
        get_current_device=_always(0),
        set_current_device=_always(None),
        get_current_stream=_always(0),
        get_active_torch_device=_always(torch.device("cpu")),
        get_device_interface=_always(torch.cuda),
        get_benchmarker=_always(_always([0.0] * 3)),  # a wrapper's own tuner finds its configs all alike
        utils=SimpleNamespace(get_device_properties=_always(properties)),
    )
    return [(driver, "_active", active)]
