"""Treats the parameters of a module given to `harness.check` as inputs, so that their gradients count."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from harness.errors import UsageError


class Modules:
    """Where the kernel and the reference are both modules, both run on the kernel's parameters."""

    def __init__(self, *functions: Any) -> None:
        owners = (getattr(function, "__self__", function) for function in functions)
        modules = (getattr(owner, "_orig_mod", owner) for owner in owners if isinstance(owner, nn.Module))
        self._holder = _Holder(dict.fromkeys(modules))
        held = [found for module in self._holder if (found := dict(module.named_parameters()))]
        self.parameters: dict[str, torch.Tensor] = dict(held[0]) if held else {}
        if held and _described(held[0]) != _described(held[-1]):
            raise UsageError(
                f"the kernel's parameters are {_described(held[0])} and the reference's "
                f"{_described(held[-1])}; make the reference a function of the kernel's own"
            )

    def run(self, call: Callable[[], Any], copy_of: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        if not self._holder:
            return call()
        state = {name: copy_of(buffer) for name, buffer in self._holder.named_buffers()}
        for index, module in enumerate(self._holder):
            state |= {
                f"{index}.{name}": copy_of(self.parameters[name]) for name, _ in module.named_parameters()
            }
        return torch.func.functional_call(self._holder, state, (call,))


class _Holder(nn.ModuleList):
    """Keeps the copies in place for a whole call, so a function that reads `module.weight` sees them too."""

    def forward(self, call: Callable[[], Any]) -> Any:
        return call()


def _described(parameters: dict[str, nn.Parameter]) -> str:
    return ", ".join(f"{name} {list(value.shape)}" for name, value in sorted(parameters.items()))
