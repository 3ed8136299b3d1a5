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

from harness.backends.pose.audience import Level, is_posing, level, sees
from harness.backends.pose.device import POSED_DEVICE, names_a_gpu
from harness.backends.replacing import Replacement

# Marks what a GPU's run would have on the host: what the case's code put there, or made with no `device`.
_ON_HOST = "_is_on_the_host"
_REAL = torch._C.TensorBase
_PARSE_TO = torch._C._nn._parse_to  # how `Module.to` reads its arguments


@cache
def tensor_answers() -> list[Replacement]:
    def get_device(tensor: Tensor) -> int:
        return 0 if sees(sys._getframe(1)) and _seems_on_the_gpu(tensor) else _REAL.get_device(tensor)

    answers = {"is_cuda": True, "is_cpu": False, "device": POSED_DEVICE}
    return [
        *((Tensor, name, _attribute(name, answer)) for name, answer in answers.items()),
        (Tensor, "get_device", get_device),
    ]


def _attribute(name: str, answer: object) -> property:
    real = getattr(_REAL, name).__get__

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
    is_on = any(isinstance(mode, _Placement) for mode in _get_current_function_mode_stack())
    return nullcontext() if is_on or level() == Level.OFF else _Placement()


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


class _Placement(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.device:
            is_posed = len(args) == 1 and (args[0] is POSED_DEVICE or type(args[0]) is int)
            return POSED_DEVICE if is_posed else func(*args, **kwargs)
        if func is _REAL.pin_memory:
            func, args, kwargs = _REAL.clone, args[:1], {}
        if func is _REAL.cuda:
            func, args, kwargs = _REAL.to, (args[0], "cuda"), _only(kwargs, "memory_format")
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}

        position = 0 if func is _PARSE_TO else 1 if func is _REAL.to else len(args)
        wanted = args[position] if position < len(args) else kwargs.get("device")
        if to_gpu := names_a_gpu(wanted):
            if position < len(args):
                args = (*args[:position], "cpu", *args[position + 1 :])
            else:
                kwargs = {**kwargs, "device": torch.device("cpu")}
        result = func(*args, **kwargs)
        if torch.compiler.is_dynamo_compiling() or not is_posing():
            return result

        if func is _PARSE_TO:
            return (POSED_DEVICE, *result[1:]) if to_gpu else result
        if not isinstance(result, Tensor) or isinstance(func, OperatorBase | OpOverloadPacket):
            return result
        if to_gpu or (isinstance(wanted, Tensor) and not _is_on_the_host(wanted)):
            return result.clone() if _is_on_the_host(result) else result
        given = list(_tensors((*args, *kwargs.values())))
        if func is _REAL.cpu or _names_the_cpu(wanted):
            is_for_the_host = sees(sys._getframe(1))
        elif given:
            is_for_the_host = all(map(_is_on_the_host, given))
        else:
            is_for_the_host = sees(sys._getframe(1)) and _device.CURRENT_DEVICE is not POSED_DEVICE
        if is_for_the_host and not _is_on_the_host(result):
            result = result.clone() if any(result is each for each in given) else result
            vars(result)[_ON_HOST] = True
        return result


def _names_the_cpu(device: object) -> bool:
    return isinstance(device, str | torch.device) and str(device).startswith("cpu")


def _only(kwargs: dict[str, Any], name: str) -> dict[str, Any]:
    return {name: kwargs[name]} if name in kwargs else {}


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from (each for each in value if isinstance(each, Tensor))
