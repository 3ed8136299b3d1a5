"""Follows which calls a case already stands for, and hands the recorder the others."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, wraps
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.backends.observers import observers
from harness.calling.signatures import POSITIONAL, parameters_of
from harness.capturing.calls import PLAIN_TENSORS, Call, Callee
from harness.capturing.frames import Frames, Running
from harness.capturing.journal import Settings
from harness.capturing.naming import address_of_code, is_infrastructure

if TYPE_CHECKING:
    from harness.capturing.recorder import Recorder

Run = Callable[[], Any]


class _Depth(threading.local):
    covered = 0  # calls that a case stands for
    backward = 0  # backward passes of such calls


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._depth, self.frames = _Depth(), Frames(_may_launch, _versions)
        self.covered: set[Hashable] = set()  # the kernels that have had a case, or are part of one
        self.communications = 0  # collectives that the process has begun

    @cached_property
    def recorder(self) -> "Recorder":
        """It brings in Triton, which must wait for the program to set Triton's environment variables."""
        with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.inference_mode(False):
            from harness.capturing.recorder import Recorder

        return Recorder(self.settings, lambda: self.communications)

    @property
    def is_covered(self) -> bool:
        if observers:  # the program is calling `harness.check`
            return True
        # Checkpointing runs forward passes within a backward one, with gradients on.
        return bool(self._depth.covered or (self._depth.backward and not torch.is_grad_enabled()))

    def note_a_node(self, key: Hashable) -> None:
        """A Function that an op's case leaves in the graph is that op's backward pass, and so is covered."""
        if self._depth.covered and torch.is_grad_enabled():
            self.covered.add(key)

    def around(
        self, key: Hashable, callee: Callee, args: Sequence[Any], kwargs: dict[str, Any], run: Run
    ) -> Any:
        with self.frames.paused():
            if call := self.recorder.begin(key, callee, args, kwargs):
                self.covered.add(key)
                return self.run_covered(call, run)
        return run()

    def run_covered(self, call: Call, run: Run) -> Any:
        self._depth.covered += 1
        try:
            result = run()
        except BaseException as error:
            call.raised(error)
            raise
        finally:
            self._depth.covered -= 1
        call.returned(result)
        return result

    def launch(self, caller: FrameType, run: Run, alone: Run) -> Any:
        """Runs a launch as part of its caller's case, or else `alone`, which gives it a case of its own."""
        while caller.f_back and caller.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>"):
            caller = caller.f_back
        with self.frames.paused():
            running = self.frames.running(caller)
            if running and running.is_covered is None:
                self._begin_launcher(running)
            if not (running and running.is_covered):
                return alone()
            try:
                return self.run_covered(Call(), run)
            except BaseException as error:
                running.on_exit[:] = [partial(_failed, hear, error) for hear in running.on_exit]
                raise

    @contextmanager
    def in_a_backward_pass(self) -> Iterator[None]:
        self._depth.backward += 1
        try:
            with self.frames.paused():
                yield
        finally:
            self._depth.backward -= 1

    def _begin_launcher(self, running: Running) -> None:
        code, scope = running.frame.f_code, running.frame.f_globals
        callee = Callee(
            code.co_qualname.rpartition("<locals>.")[2],
            partial(address_of_code, code, scope),
            lambda: code.co_varnames[: code.co_argcount],
        )
        call = self.recorder.begin((code.co_filename, code.co_qualname), callee, running.args, running.kwargs)
        running.is_covered = call is not None
        if call:
            call.changed_already(running.changed())
            running.on_exit.append(
                lambda has_returned, value: (call.returned if has_returned else call.raised)(value)
            )


def replace_for_good(owner: Any, name: str, wrapper: Callable[..., Any], kind: Any = None) -> None:
    real = vars(owner)[name]
    wraps(getattr(real, "__func__", real))(wrapper)
    setattr(owner, name, kind(wrapper) if kind else wrapper)


def _failed(hear: Callable[[bool, Any], None], error: BaseException, has_returned: bool, value: Any) -> None:
    hear(has_returned, value if has_returned else error)


def positional_names(function: Any) -> list[str]:
    return [each.name for each in parameters_of(function) or () if each.kind in POSITIONAL]


def _may_launch(running: Running) -> bool:
    if is_infrastructure(running.frame.f_globals):
        return False
    values = (*running.args, *running.kwargs.values())
    held = (each[0] if type(each) in (list, tuple) and each else each for each in values)
    return any(issubclass(type(each), torch.Tensor) for each in held)


def _versions(running: Running) -> list[tuple[torch.Tensor, int]]:
    with torch._C.DisableTorchFunction():
        tensors = (each for each in (*running.args, *running.kwargs.values()) if type(each) in PLAIN_TENSORS)
        return [(each, each._version) for each in tensors if not each.is_inference()]
