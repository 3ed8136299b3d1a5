"""Turns a torch function into a kernel that runs PyTorch's decompositions in place of its ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

Function = Callable[..., tuple[torch.Tensor, ...]]


class Decomposing(TorchDispatchMode):
    """Replaces each op that has a decomposition. The ops that a decomposition calls run as they are."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[Any] = set()
        self._replaced: set[Any] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.detach.default:  # autograd's own
            return func(*args, **kwargs)
        self._seen.add(func)
        if func in decomposition_table:
            result = decomposition_table[func](*args, **kwargs)
            if result is not NotImplemented:
                self._replaced.add(func)
                return result
        return func(*args, **kwargs)

    @property
    def applied(self) -> bool:
        """Whether it replaced an op that computes. A view counts only where nothing is computed."""
        computing = {func for func in self._seen if not func.is_view}
        return bool(self._replaced & (computing or self._seen))


class Decomposed:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.forward, self.backward = Decomposing(), Decomposing()

    def __call__(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return _BothPasses.apply(self, *tensors)


class _BothPasses(torch.autograd.Function):
    """Keeps a graph of its own, since the caller's backward pass runs outside the mode."""

    @staticmethod
    def forward(ctx: Any, kernel: Decomposed, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        needs = ctx.needs_input_grad[1:]
        ctx.kernel = kernel
        ctx.inputs = [each.detach().requires_grad_(need) for each, need in zip(tensors, needs, strict=True)]
        with torch.enable_grad(), kernel.forward:
            ctx.outputs = kernel.function(*ctx.inputs)
        results = tuple(output.detach() for output in ctx.outputs)
        ctx.mark_non_differentiable(
            *(each for each, output in zip(results, ctx.outputs, strict=True) if not output.requires_grad)
        )
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        roots = [output for output, seed in zip(ctx.outputs, upstream, strict=True) if seed is not None]
        seeds = [seed for seed in upstream if seed is not None]
        leaves = [each for each in ctx.inputs if each.requires_grad]
        with ctx.kernel.backward:
            gradients = iter(torch.autograd.grad(roots, leaves, seeds, allow_unused=True))
        return None, *(next(gradients) if each.requires_grad else None for each in ctx.inputs)
