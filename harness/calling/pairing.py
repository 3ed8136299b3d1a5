"""Pairs the parameters and buffers of two modules that were built from one seed, whatever their names."""

from collections.abc import Callable, Mapping
from difflib import SequenceMatcher

import torch
from torch import nn

Tensors = Mapping[str, torch.Tensor]


def tensors_of(module: nn.Module) -> dict[str, torch.Tensor]:
    """Returns a module's parameters, its buffers, and the tensors that it keeps as plain attributes."""
    plain = {
        f"{path}.{name}".lstrip("."): value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, torch.Tensor)
    }
    return dict(module.named_parameters()) | dict(module.named_buffers()) | plain


def is_blank(tensor: torch.Tensor) -> bool:
    """Whether it is a float with one value throughout, so that a kernel could misread it unnoticed."""
    if not (tensor.is_floating_point() and tensor.itemsize > 1 and tensor.numel()):
        return False
    if tensor.layout != torch.strided or not (first := tensor.flatten()[0]).isfinite():
        return False
    return bool((tensor == first).all() if tensor.numel() > 1 else first in (0, 1))


def paired(wanted: Tensors, offered: Tensors) -> dict[str, str]:
    """Returns, for each wanted tensor that has one, the name of an offered one with the same values.

    Among several, as with a norm's weights, the same name wins, then the same kind, then the order.
    """
    pairs: dict[str, str] = {}
    free = dict(offered)

    def is_same_kind(name: str, other: str) -> bool:
        return isinstance(wanted[name], nn.Parameter) == isinstance(offered[other], nn.Parameter)

    tests: list[Callable[[str, str], bool]] = [
        str.__eq__,
        lambda name, other: is_same_kind(name, other) and _is_spelled_alike(name, other, wanted),
        is_same_kind,
        lambda name, other: True,
    ]
    for test in tests:
        for name in [name for name in wanted if name not in pairs]:
            sized = (other for other, tensor in free.items() if tensor.numel() == wanted[name].numel())
            found = (other for other in sized if test(name, other) and _is_equal(wanted[name], free[other]))
            if (other := next(found, None)) is not None:
                pairs[name] = other
                del free[other]
    return pairs


def _is_spelled_alike(name: str, other: str, rivals: Tensors) -> bool:
    """Whether `other` is much like `name`, and more so than like any rival of its size."""

    def likeness(one: str) -> float:
        return SequenceMatcher(None, one.replace(".", "_"), other.replace(".", "_")).ratio()

    sized = (rival for rival, tensor in rivals.items() if tensor.numel() == rivals[name].numel())
    return (own := likeness(name)) > 0.6 and all(likeness(rival) < own for rival in sized if rival != name)


def _is_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.is_floating_point() != other.is_floating_point() or {one.layout, other.layout} != {torch.strided}:
        return False
    return torch.equal(one.detach().flatten().to(other), other.detach().flatten())
