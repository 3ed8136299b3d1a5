"""Who sees the pose, and when. It holds for the whole process, as autograd may use threads of its own."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from types import FrameType
from typing import Any, TypeVar

import torch
from torch._C._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy

Function = TypeVar("Function", bound=Callable[..., Any])


class Level(IntEnum):
    OFF = 0
    REDIRECTING = 1  # what is asked of a GPU is done on the CPU
    POSING = 2  # and questions are answered as an H100 would


# They act on what they are told, and would call into a CUDA runtime that is not there.
_INSIDERS = ("torch", "harness")
# These parts of torch only pass on a case's requests. Autocast would switch itself off with no GPU.
_GO_BETWEENS = ("torch.amp.autocast_mode", "torch.cuda.amp.common", "torch.random")
_level = Level.OFF


def level() -> Level:
    return _level


def is_posing() -> bool:
    return _level == Level.POSING


@contextmanager
def at_level(wanted: Level) -> Iterator[None]:
    global _level
    before, _level = _level, wanted
    try:
        yield
    finally:
        _level = before


def sees(caller: FrameType, least: Level = Level.POSING) -> bool:
    """Whether the code in this frame gets what is posed from the level `least` on."""
    module = caller.f_globals.get("__name__") or ""
    if module in _GO_BETWEENS:
        return _level > Level.OFF
    return _level >= least and module.partition(".")[0] not in _INSIDERS


def never_compiled_alone(function: Function) -> Function:
    """After a graph break, torch.compile would trace it as a frame of its own, which has no caller to see."""
    set_code_exec_strategy(function.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
    return function


def for_the_case(real: Callable[..., Any], posed: Callable[..., Any], least: Level = Level.POSING) -> Any:
    """Returns a function that is `posed` to those who see the pose, and `real` to all others.

    A module imported meanwhile may keep it, and gets the real answer once the pose has ended.
    """

    @wraps(real)
    @never_compiled_alone
    def either(*args: Any, **kwargs: Any) -> Any:
        is_traced = torch.compiler.is_dynamo_compiling()  # and so has no frame
        is_posed = _level >= least if is_traced else sees(sys._getframe(1), least)
        return posed(*args, **kwargs) if is_posed else real(*args, **kwargs)

    return either
