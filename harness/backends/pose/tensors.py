"""Where tensors seem to be, and what becomes of a request to put one on the GPU."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor
from torch._ops import OperatorBase, OpOverloadPacket
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils import _device

from harness.backends.pose.audience import Level, is_posing, level, never_compiled_alone, sees
from harness.backends.pose.device import POSED_DEVICE, names_a_gpu
from harness.backends.replacing import Replacement
from harness.errors import Unsupported

# Marks what a GPU's run would have on the host: what the case's code put there, or made with no `device`.
_ON_HOST = "_is_on_the_host"
_REAL = torch._C.TensorBase
_PARSE_TO = torch._C._nn._parse_to  # how `Module.to` reads its arguments


@cache
def tensor_answers() -> list[Replacement]:
    @never_compiled_alone
    def get_device(tensor: Tensor) -> int:
        return 0 if sees(sys._getframe(1)) and _seems_on_the_gpu(tensor) else _REAL.get_device(tensor)

    answers = {"is_cuda": True, "is_cpu": False, "device": POSED_DEVICE}
    return [
        *((Tensor, name, _attribute(name, answer)) for name, answer in answers.items()),
        (Tensor, "get_device", get_device),
    ]


def _attribute(name: str, answer: object) -> property:
    real = getattr(_REAL, name).__get__

    @never_compiled_alone
    def read(tensor: Tensor) -> Any:
        # A subclass's `__torch_function__` would ask again, and hand its own answer to whoever asked first.
        with torch._C.DisableTorchFunction():
            return answer if sees(sys._getframe(1)) and _seems_on_the_gpu(tensor) else real(tensor)

    return property(read)


def _seems_on_the_gpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and not _is_on_the_host(tensor)


def _is_on_the_host(tensor: Tensor) -> bool:
    return _ON_HOST in vars(tensor)


def placing() -> AbstractContextManager[Any]:
    """Redirects this thread's requests for the GPU's memory, if that is not being done already."""
    kind = _Placement if is_posing() else _Redirection
    is_on = any(isinstance(mode, kind) for mode in _get_current_function_mode_stack())
    return nullcontext() if is_on or level() == Level.OFF else kind()


def with_placing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A mode is off while it handles a call. This is for those calls that lead back to a case's code."""

    def placed(*args: Any, **kwargs: Any) -> Any:
        with placing():
            return function(*args, **kwargs)

    return placed


@cache
def placing_replacements() -> list[Replacement]:
    real = _device.DeviceContext.__init__

    @wraps(real)
    def default_to(context: _device.DeviceContext, device: Any) -> None:
        real(context, "cpu" if names_a_gpu(device) else device)
        if names_a_gpu(device):
            context.device = POSED_DEVICE

    return [
        (_device.DeviceContext, "__init__", default_to),
        (torch.autograd, "_engine_run_backward", with_placing(torch.autograd._engine_run_backward)),
    ]


class _Redirection(TorchFunctionMode):
    """Serves requests for the GPU's memory from the CPU's."""

    @never_compiled_alone
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func, args, kwargs, _ = _on_the_cpu(func, args, kwargs or {})
        return func(*args, **kwargs)


class _Placement(_Redirection):
    """Also follows which tensors a GPU's run would have on the host.

    torch.compile guards on the kinds of mode that are on, so a reference never gets code traced under this.
    """

    @never_compiled_alone
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func, args, kwargs, wanted = _on_the_cpu(func, args, kwargs or {})
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        try:
            result = func(*args, **kwargs)
        except NotImplementedError as error:
            if operator := _gpu_only_operator(func):
                raise Unsupported(f"`{operator}` is compiled for a GPU, and has no form for a CPU") from error
            raise
        if func is _PARSE_TO and names_a_gpu(wanted):
            return POSED_DEVICE, *result[1:]
        if not isinstance(result, Tensor) or isinstance(func, OperatorBase | OpOverloadPacket):
            return result
        given = list(_tensors((*args, *kwargs.values())))
        return _placed(result, given, wanted, is_the_cases=sees(sys._getframe(1)))


def _on_the_cpu(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any], Any]:
    """Returns the same call for the CPU, and then the device that it asked for, if any."""
    if func is torch.device:
        is_posed = len(args) == 1 and (args[0] is POSED_DEVICE or type(args[0]) is int)
        return _posed_device if is_posed else func, args, kwargs, None
    if func is _REAL.pin_memory:
        return _REAL.clone, args[:1], {}, None
    if func is _REAL.cpu:
        return func, args, kwargs, "cpu"
    if func is _REAL.cuda:
        layout = kwargs.get("memory_format", torch.preserve_format)
        return _REAL.to, (args[0], "cpu"), {"memory_format": layout}, "cuda"
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    position = 0 if func is _PARSE_TO else 1 if func is _REAL.to else len(args)
    wanted = args[position] if position < len(args) else kwargs.get("device")
    if not names_a_gpu(wanted):
        return func, args, kwargs, wanted
    if position < len(args):
        return func, (*args[:position], "cpu", *args[position + 1 :]), kwargs, wanted
    return func, args, {**kwargs, "device": torch.device("cpu")}, wanted


def _posed_device(spelling: object) -> Any:
    return POSED_DEVICE


def _placed(result: Tensor, given: list[Tensor], wanted: object, is_the_cases: bool) -> Tensor:
    """Returns a call's result, marked if it is on the host. A move either way is a copy, as on a GPU."""
    if names_a_gpu(wanted) or (isinstance(wanted, Tensor) and not _is_on_the_host(wanted)):
        return result.clone() if _is_on_the_host(result) else result
    if isinstance(wanted, str | torch.device):
        is_for_the_host = is_the_cases
    elif given:
        is_for_the_host = all(map(_is_on_the_host, given))
    else:
        is_for_the_host = is_the_cases and _device.CURRENT_DEVICE is not POSED_DEVICE
    if is_for_the_host and not _is_on_the_host(result):
        result = result.clone() if any(result is each for each in given) else result
        vars(result)[_ON_HOST] = True
    return result


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from (each for each in value if isinstance(each, Tensor))


def _gpu_only_operator(func: Any) -> OpOverloadPacket | None:
    """Returns the operator behind a function, if a GPU can run an overload of it that a CPU cannot."""
    packet = getattr(func, "overloadpacket", func)
    if not isinstance(packet, OpOverloadPacket):
        packet = getattr(torch.ops.aten, getattr(func, "__name__", ""), None)
    if not isinstance(packet, OpOverloadPacket):
        return None
    names = [getattr(packet, overload).name() for overload in packet.overloads()]
    runs_on = torch._C._dispatch_has_computed_kernel_for_dispatch_key
    lacking = [name for name in names if torch._C._dispatch_has_kernel(name) and not runs_on(name, "CPU")]
    # A torch that was built with no CUDA does not list its own CUDA kernels.
    return packet if any(name.startswith("aten::") or runs_on(name, "CUDA") for name in lacking) else None
