"""Lets a dispatch mode see inside `torch.cond`, `flex_attention` and torch's other higher-order ops."""

import sys
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from harness.backends.replacing import Replacement, replaced

_PLAIN = torch._C.DispatchKey.CompositeExplicitAutograd


def run_plainly(op: HigherOrderOperator, *args: Any, **kwargs: Any) -> Any:
    """Runs the op's own eager form, whose steps are ordinary ops that the present modes see."""
    if (plain := op.py_kernels.get(_PLAIN)) is None:
        with _disable_current_modes():
            return op(*args, **kwargs)
    # Some assert that no mode is on, which holds when they are reached in the usual way.
    with replaced(_answering(plain.__module__, "_get_current_dispatch_mode")):
        return plain(*args, **kwargs)


class InliningMode(TorchDispatchMode):
    """A mode under which higher-order ops are plain Python, which autograd follows as it does any other."""

    _entered: ExitStack | None = None
    _depth = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Nothing is compiled under this mode, so each op is spared switching the compiler off and on.
        return False

    def __enter__(self) -> Self:
        if not self._depth:
            self._entered = ExitStack()
            self._entered.enter_context(replaced(_inlining()))
            # They compile themselves first, which torch refuses to do under a mode.
            self._entered.enter_context(torch.compiler.set_stance("force_eager"))
        self._depth += 1
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        self._depth -= 1
        if self._entered and not self._depth:
            self._entered.close()


_dispatch = HigherOrderOperator.dispatch


def _dispatch_plainly(op: HigherOrderOperator, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    if torch._C._len_torch_dispatch_stack():
        return run_plainly(op, *args, **kwargs)
    return _dispatch(op, key, *args, **kwargs)


def _inlining() -> list[Replacement]:
    flex = "torch.nn.attention.flex_attention"
    # Its plain form has a backward pass on a CPU too, where float64 may run for a GPU's point.
    return [(HigherOrderOperator, "dispatch", _dispatch_plainly), *_answering(flex, "_validate_device")]


def _answering(module: str, function: str) -> list[Replacement]:
    """Returns what makes a module's function do nothing, if the module is imported and has it."""
    owner = sys.modules.get(module)
    return [(owner, function, lambda *_: None)] if hasattr(owner, function) else []
