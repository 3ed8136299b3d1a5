"""Splits a call's arguments into named tensors, which each side gets its own copy of, and the rest."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from inspect import Parameter
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from harness.api.modules import Modules
from harness.calling.signatures import POSITIONAL, as_callable, parameters_of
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
        self._positional = _positional_names((reference, kernel), len(args), kwargs)
        found, self._structure = tree_flatten_with_path(
            dict(zip(self._positional, args, strict=True), **kwargs)
        )
        self._leaves = [leaf for _, leaf in found]
        self._modules = Modules(kernel, reference)
        self._taken = {*_RESERVED, *taken}
        self.device = _device_of([*self._leaves, *self._modules.parameters.values()])
        self.tensors: dict[str, torch.Tensor] = {}
        for path, leaf in found:
            if isinstance(leaf, torch.Tensor):
                self._add(re.sub(r"\W+", " ", keystr(path)).strip(), leaf)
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

        kwargs = tree_unflatten(map(replaced, self._leaves), self._structure)
        args = [kwargs.pop(name) for name in self._positional]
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
        name = re.sub(r"\W+", "_", label)
        name = name if name.isidentifier() else f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.tensors[name] = tensor


def _positional_names(functions: Sequence[Any], count: int, keywords: Collection[str]) -> list[str]:
    """From the first of the `functions` that names each position."""
    names = [f"arg{index}" for index in range(count)]
    for function in reversed(functions):
        named = [
            parameter.name for parameter in parameters_of(function) or () if parameter.kind in POSITIONAL
        ]
        names[: len(named)] = named[:count]
    return [
        f"{name} {index}" if name in keywords or name in names[:index] else name
        for index, name in enumerate(names)
    ]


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
