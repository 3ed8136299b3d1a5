"""Splits a call's arguments into named tensors, which each side gets its own copy of, and the rest."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from inspect import Parameter
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from harness.api.modules import Modules
from harness.backends.signatures import POSITIONAL, as_callable, parameters_of
from harness.case.expression import GRAMMAR_WORDS
from harness.dtypes import DTYPES, dtype_name
from harness.errors import UsageError

_RESERVED = frozenset({"dtype", "device", "upstream", "rng", "shape", *GRAMMAR_WORDS})


class Arguments:
    """`tensors` holds what was passed, then the parameters of whichever function is a module."""

    def __init__(
        self,
        kernel: Any,
        reference: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        taken: Collection[str],
    ) -> None:
        labels = _positional_names((reference, kernel), len(args))
        found, self._structure = tree_flatten_with_path((tuple(args), dict(kwargs)))
        self._leaves = [leaf for _, leaf in found]
        self._modules = Modules(kernel, reference)
        self._taken = {*_RESERVED, *taken}
        self.device = _device_of([*self._leaves, *self._modules.parameters.values()])
        self.tensors: dict[str, torch.Tensor] = {}
        for (_, key, *within), leaf in ((path, leaf) for path, leaf in found if torch.is_tensor(leaf)):
            label = key.key if hasattr(key, "key") else labels[key.idx]
            self._add(label + keystr(tuple(within)), leaf)
        self.passed = list(self.tensors)
        for label, parameter in self._modules.parameters.items():
            self._add(label, parameter)
        if not self.tensors:
            raise UsageError(
                "harness.check needs at least one tensor to pass to the kernel and the reference"
            )

    @property
    def integers(self) -> set[int]:
        return {leaf for leaf in self._leaves if type(leaf) is int}

    def call(self, function: Any, *copies: torch.Tensor) -> Any:
        """Calls `function` as the caller would have, with `copies` in place of `tensors`."""
        by_identity = dict(zip(map(id, self.tensors.values()), copies, strict=True))

        def replaced(value: Any) -> Any:
            if id(value) in by_identity:
                return by_identity[id(value)]
            return value.clone() if isinstance(value, torch.Tensor) else value

        args, kwargs = tree_unflatten(map(replaced, self._leaves), self._structure)
        return self._modules.run(_with_keywords(function, args, kwargs), replaced)

    def _add(self, label: str, tensor: torch.Tensor) -> None:
        if any(tensor is known for known in self.tensors.values()):
            return
        if tensor.layout != torch.strided or tensor.is_nested:
            raise UsageError(f"harness.check: `{label}` is sparse or nested; pass its parts instead")
        if dtype_name(tensor.dtype) not in DTYPES or tensor.device != self.device:
            if tensor.requires_grad:
                raise UsageError(
                    f"harness.check cannot check the gradient of `{label}`, which is "
                    f"{dtype_name(tensor.dtype)} on {tensor.device}; detach it"
                )
            return  # a complex table, or lengths kept on the host: both sides get it as a constant
        name = re.sub(r"\W+", "_", label).rstrip("_")
        name = name if name.isidentifier() else f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.tensors[name] = tensor


def _positional_names(functions: Sequence[Any], count: int) -> list[str]:
    """From the first of the `functions` that names each position."""
    names = [f"arg{index}" for index in range(count)]
    for function in reversed(functions):
        named = [
            parameter.name for parameter in parameters_of(function) or () if parameter.kind in POSITIONAL
        ]
        names[: len(named)] = named[:count]
    return names


def _device_of(values: Sequence[Any]) -> torch.device:
    devices = {value.device for value in values if isinstance(value, torch.Tensor) and not value.is_cpu}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        listed = " and ".join(sorted(map(str, devices)))
        raise UsageError(f"harness.check takes tensors on the CPU or on one CUDA device, not on {listed}")
    return next(iter(devices), torch.device("cpu"))


def _with_keywords(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[], Any]:
    """Keywords reach an `autograd.Function` too, though its `apply` takes none."""
    positional = [*args, *_popped_in_order((parameters_of(function) or ())[len(args) :], kwargs)]
    return lambda: as_callable(function)(*positional, **kwargs)


def _popped_in_order(parameters: Sequence[Parameter], kwargs: dict[str, Any]) -> Iterator[Any]:
    unnamed = [parameter for parameter in parameters if parameter.kind is Parameter.POSITIONAL_ONLY]
    for parameter in unnamed:
        if not any(other.name in kwargs for other in unnamed):
            return
        if parameter.name not in kwargs and parameter.default is Parameter.empty:
            raise TypeError(f"missing the argument `{parameter.name}`")
        yield kwargs.pop(parameter.name, parameter.default)
