"""Takes gradients through autograd, the same way on every side."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from harness.case.roles import Role
from harness.case.schema import Case


class _Computed(torch.autograd.Function):
    """Makes a tensor look computed from a leaf, since autograd forbids writing to a leaf itself."""

    @staticmethod
    def forward(ctx: Any, leaf: torch.Tensor, held: list[torch.Tensor]) -> torch.Tensor:
        return held[0]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


def writable_names(case: Case) -> set[str]:
    """What the kernel may overwrite, in its forward or its backward pass."""
    calls = [case] if isinstance(case.backward, bool) else [case, case.backward]
    names = {name for call in calls for name in call.mutates}
    outputs = (entry for call in calls for entry in call.outputs if entry)
    return names | {spec.source or name for name, spec in outputs if spec.source or spec.shape is not None}


def track(
    names: dict[str, Any], differentiated: Collection[str], writable: Collection[str]
) -> dict[str, torch.Tensor]:
    """Turns on gradients for the `differentiated` tensors in `names`, and returns their leaves."""
    leaves = {}
    for name in differentiated:
        if name in writable:
            leaves[name] = names[name].new_zeros(()).expand(names[name].shape).requires_grad_()
            names[name] = _Computed.apply(leaves[name], [names[name]])
        else:
            leaves[name] = names[name].requires_grad_()
    return leaves


def backpropagate(
    outputs: Mapping[str, Any], upstream: Mapping[str, torch.Tensor], leaves: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor | None]:
    """Returns each leaf's gradient as `grad.NAME`; None where none arrives."""
    roots = [name for name in upstream if outputs.get(name) is not None and outputs[name].requires_grad]
    live = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
    found = {}
    if roots and live:
        results, seeds = [outputs[name] for name in roots], [upstream[name] for name in roots]
        gradients = torch.autograd.grad(results, list(live.values()), seeds, allow_unused=True)
        found = dict(zip(live, gradients, strict=True))
    return {Role.GRADIENT.name_for(name): _dense(found.get(name)) for name in leaves}


def _dense(gradient: torch.Tensor | None) -> torch.Tensor | None:
    return gradient.to_dense() if gradient is not None and gradient.is_sparse else gradient
