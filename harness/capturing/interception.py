"""Starts capturing in a process, once it has imported torch."""

import atexit
import os
from contextlib import ExitStack
from functools import partial
from types import CodeType, FunctionType

import torch

from harness.capturing import frames
from harness.capturing.hooks import functions, launches, operators, tracker
from harness.capturing.imports import when_imported
from harness.capturing.journal import VARIABLE, Entry, Settings, note


def start_from_environment() -> None:
    if written := os.environ.get(VARIABLE):
        intercept(Settings.model_validate_json(written))


def intercept(settings: Settings) -> None:
    """Installs the hooks for the rest of the process."""
    note(settings, Entry(kind="started"))
    calls = tracker.Tracker(settings)
    functions.hook_functions(calls)
    operators.OperatorHook(calls).install()
    launches.hook_extensions(calls)
    when_imported("triton.runtime.jit", partial(launches.hook_triton, calls))
    when_imported("harness.backends.cuda.kernel", partial(launches.hook_cuda, calls))
    when_imported("torch._dynamo", _keep_from_the_compiler)
    when_imported("torch.distributed.distributed_c10d", partial(operators.hook_collectives, calls))
    if settings.poses and not torch.cuda.is_available():
        from harness.backends.pose import posing_as_cuda

        launches.prepare_triton(calls)
        (pose := ExitStack()).enter_context(posing_as_cuda())
        atexit.register(pose.close)  # while the modules that it changed are still whole


def _keep_from_the_compiler() -> None:
    """After a graph break, torch.compile would take each wrapper for a function to compile."""
    from torch._C._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    owners = (functions, launches, operators, operators.OperatorHook, tracker.Tracker, frames.Frames)
    found = (each for owner in owners for each in vars(owner).values() if isinstance(each, FunctionType))
    codes = [each.__code__ for each in found if each.__module__.startswith(__package__)]
    for code in codes:
        set_code_exec_strategy(code, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
