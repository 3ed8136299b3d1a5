"""Hooks `autograd.Function`, forward and backward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction, Function

from harness.capturing.calls import Callee, key_of
from harness.capturing.hooks.tracker import Tracker, positional_names, replace_for_good
from harness.capturing.naming import address_of


def hook_functions(tracker: Tracker) -> None:
    real = vars(Function)["apply"].__func__

    def apply(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return real(cls, *args, **kwargs)
        tracker.note_a_node(key_of(cls))
        if tracker.is_covered or cls.__module__.startswith("torch."):
            return real(cls, *args, **kwargs)
        callee = Callee(
            cls.__name__, partial(address_of, cls), partial(positional_names, cls), has_backward=True
        )
        return tracker.around(key_of(cls), callee, args, kwargs, partial(real, cls, *args, **kwargs))

    def covering(backward: Callable[..., Any]) -> Callable[..., Any]:
        def covered(context: Any, *gradients: Any) -> Any:
            if torch.compiler.is_compiling() or key_of(context._forward_cls) not in tracker.covered:
                return backward(context, *gradients)
            with tracker.in_a_backward_pass():
                return backward(context, *gradients)

        return covered

    replace_for_good(Function, "apply", apply, classmethod)
    for name in vars(BackwardCFunction).keys() & {"apply", "apply_boxed"}:
        replace_for_good(BackwardCFunction, name, covering(vars(BackwardCFunction)[name]))
