"""Hooks custom ops, and counts the collectives, which no case can repeat."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS

from harness.capturing.calls import Callee
from harness.capturing.hooks.tracker import Tracker, positional_names, replace_for_good
from harness.capturing.naming import (
    Address,
    Globals,
    Uncapturable,
    address_in,
    address_of,
    is_infrastructure,
    programs_frame,
)


class OperatorHook:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._registered_in: dict[str, Globals | None] = {}  # by operator; None for torch's own
        self._torchs = {name.partition("::")[0] for name in torch._C._dispatch_get_all_op_names()}
        self._torchs |= {"aten", "prim"}

    def install(self) -> None:
        def recording(real: Callable[..., Any], name_of: Callable[[Any], str]) -> Callable[..., Any]:
            def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
                is_a_query = not (args or kwargs)  # as for a library's version
                if (
                    is_a_query
                    or torch.compiler.is_compiling()
                    or not self._is_custom(name := name_of(operator))
                ):
                    return real(operator, *args, **kwargs)
                address = partial(self._address_of_operator, name, sys._getframe(1))
                callee = Callee(
                    name.replace("::", "."), address, partial(positional_names, operator), has_backward=True
                )
                return self._tracker.around(
                    name, callee, args, kwargs, partial(real, operator, *args, **kwargs)
                )

            return call

        overload, packet = torch._ops.OpOverload, torch._ops.OpOverloadPacket
        replace_for_good(overload, "__call__", recording(overload.__call__, lambda each: each._name))
        replace_for_good(packet, "__call__", recording(packet.__call__, lambda each: each._qualified_op_name))
        real = torch.library.Library.define

        def define(library: Any, *args: Any, **kwargs: Any) -> Any:
            name = real(library, *args, **kwargs)
            frame: FrameType | None = sys._getframe(1)
            while frame and frame.f_code.co_name != "<module>":
                frame = frame.f_back
            is_torchs = frame is None or is_infrastructure(frame.f_globals)
            is_torchs |= programs_frame(sys._getframe(1)) is None
            self._registered_in[f"{library.ns}::{name}"] = None if is_torchs or not frame else frame.f_globals
            return name

        replace_for_good(torch.library.Library, "define", define)

    def _is_custom(self, name: str) -> bool:
        self._tracker.communications += name.startswith(("c10d", "_c10d"))
        if name in self._registered_in:
            return self._registered_in[name] is not None and not self._tracker.is_covered
        return name.partition("::")[0] not in self._torchs and not self._tracker.is_covered

    def _address_of_operator(self, name: str, caller: FrameType) -> Address:
        registering = self._registered_in.get(name)
        if definition := OPDEFS.get(name):
            try:
                return address_of(definition)
            except Uncapturable:
                if not registering or registering.get("__name__") == "__main__":
                    raise
        # One that is compiled has been loaded by the time that its caller is imported.
        frame = programs_frame(caller)
        scope = registering or (frame.f_globals if frame else {})
        return address_in(scope, "torch.ops." + name.replace("::", "."))


def hook_collectives(tracker: Tracker) -> None:
    """Each of torch's collectives starts by asking this."""
    c10d = sys.modules["torch.distributed.distributed_c10d"]
    real = c10d._rank_not_in_group

    def counted(group: Any) -> Any:
        if not torch.compiler.is_compiling():
            tracker.communications += 1
        return real(group)

    replace_for_good(c10d, "_rank_not_in_group", counted)
