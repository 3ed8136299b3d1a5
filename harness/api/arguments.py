"""Splits a call's arguments into named tensors, which each side gets its own copy of, and the rest.

The parameters of a module count as inputs, so that their gradients are checked.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from harness.api.stateful import is_stateful, own_copies, tensors_inside
from harness.calling.pairing import paired
from harness.calling.signatures import POSITIONAL, as_callable, parameters_of
from harness.case.expression import GRAMMAR_WORDS, Names
from harness.dtypes import DTYPES, dtype_name
from harness.errors import UsageError
from harness.inputs.copies import all_equal
from harness.inputs.seeding import is_seed

_RESERVED = frozenset({"dtype", "device", "upstream", "rng", "shape", *GRAMMAR_WORDS})
_MATCH_KEYS = ("probe", "tensor", "reason", "dtypes", "requires")


class Arguments:
    """`tensors` holds what was passed, then the parameters of whichever function is a module."""

    def __init__(
        self, kernel: Any, reference: Any, args: Sequence[Any], kwargs: Names, taken: Collection[str]
    ) -> None:
        self._positional = _positional_names((reference, kernel), len(args), kwargs)
        by_name = dict(zip(self._positional, args, strict=True), **kwargs)
        found, self._structure = tree_flatten_with_path(by_name)
        self._leaves = [leaf for _, leaf in found]
        self.seeds = {
            name: value for name, value in by_name.items() if type(value) is int and is_seed(name, value)
        }
        self._scalars = {name: value for name, value in by_name.items() if type(value) in (bool, int, float)}
        self.functions = {"kernel": kernel, "reference": reference}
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
        given = set(self.tensors)
        self.parameters = given.difference(self.passed)
        for label, buffer in self._modules.buffers.items():
            self._add(label, buffer)
        self._objects = [leaf for leaf in self._leaves if is_stateful(leaf)]
        for path, leaf in found:
            for label, tensor in tensors_inside(keystr(path), leaf) if is_stateful(leaf) else ():
                self._add(re.sub(r"\W+", " ", label).strip(), tensor)
        self.buffers = [name for name in self.tensors if name not in given]
        if not self.tensors:
            raise UsageError(
                "harness.check needs at least one tensor to pass to the kernel and the reference"
            )

    @property
    def integers(self) -> set[int]:
        return {leaf for leaf in self._leaves if type(leaf) is int}

    def params(self, taken: Collection[str]) -> dict[str, Any]:
        """Returns the numbers and flags that were passed, and whose names a case may give to params."""
        unusable = {*self._taken, *taken, *_MATCH_KEYS}
        return {
            name: value
            for name, value in self._scalars.items()
            if name.isidentifier() and not iskeyword(name) and name not in unusable
        }

    def bound(self, function: Any, params: Collection[str]) -> Callable[..., Any]:
        """Returns `function` as a case calls it: with copies of `tensors`, and then `params` by name."""
        bound: Any = partial(self.call, function)
        named = (Parameter(name, Parameter.KEYWORD_ONLY) for name in params)
        bound.__signature__ = Signature([Parameter("copies_", Parameter.VAR_POSITIONAL), *named])
        return bound

    def call(self, function: Any, /, *copies: torch.Tensor, **params: Any) -> Any:
        """Calls `function` as the caller would have, but on `copies` of `tensors` and with these `params`."""
        by_identity = dict(zip(map(id, self.tensors.values()), copies, strict=True))

        by_identity |= own_copies(self._objects, by_identity)

        def replaced(value: Any) -> Any:
            if id(value) in by_identity:
                return by_identity[id(value)]
            return value.clone() if isinstance(value, torch.Tensor) else value

        kwargs = tree_unflatten(map(replaced, self._leaves), self._structure) | params
        args = [kwargs.pop(name) for name in self._positional]
        return self._modules.run(_with_keywords(function, args, kwargs), replaced)

    def _add(self, label: str, tensor: torch.Tensor) -> None:
        if any(tensor is known for known in self.tensors.values()):
            return
        if tensor.layout != torch.strided or tensor.is_nested:
            raise UsageError(f"harness.check: `{label}` is sparse or nested; pass its parts instead")
        if dtype_name(tensor.dtype) not in DTYPES or tensor.device != self.device:
            if tensor.requires_grad:
                found = f"`{label}`, which is {dtype_name(tensor.dtype)} on {tensor.device}"
                raise UsageError(f"harness.check cannot check the gradient of {found}; detach it")
            return  # such as lengths kept on the host: both sides get it as a constant
        name = re.sub(r"\W+", "_", label)
        name = name if name.isidentifier() else f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.tensors[name] = tensor


def _positional_names(functions: Sequence[Any], count: int, keywords: Collection[str]) -> list[str]:
    """Names each positional argument, after the first of the `functions` that has a name for it."""
    names = [f"arg{index}" for index in range(count)]
    for function in reversed(functions):
        named = [each.name for each in parameters_of(function) or () if each.kind in POSITIONAL]
        names[: len(named)] = named[:count]
    clashes = {index for index, name in enumerate(names) if name in keywords or name in names[:index]}
    return [f"{name} {index}" if index in clashes else name for index, name in enumerate(names)]


def _device_of(values: Sequence[Any]) -> torch.device:
    devices = {value.device for value in values if isinstance(value, torch.Tensor) and not value.is_cpu}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        listed = " and ".join(sorted(map(str, devices)))
        raise UsageError(f"harness.check takes tensors on the CPU or on one CUDA device, not on {listed}")
    return next(iter(devices), torch.device("cpu"))


def _with_keywords(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[], Any]:
    """Binds the call, so that keywords reach an `autograd.Function` too, though its `apply` takes none."""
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


class Modules:
    """Where the kernel and the reference are both modules, both run on the kernel's parameters."""

    def __init__(self, kernel: Any, reference: Any) -> None:
        owners = [getattr(function, "__self__", function) for function in (kernel, reference)]
        modules = (getattr(owner, "_orig_mod", owner) for owner in owners if isinstance(owner, nn.Module))
        self._holder = _Holder(dict.fromkeys(modules))
        held = [found for module in self._holder if (found := dict(module.named_parameters()))]
        self.parameters: dict[str, torch.Tensor] = dict(held[0]) if held else {}
        # A buffer that starts alike in both is one input, so that what each side makes of it is compared.
        kept = [dict(module.named_buffers()) for module in self._holder]
        kept = kept if isinstance(owners[-1], nn.Module) else [{}]  # the kernel's own are its own affair
        twins = {name: name for name, buffer in kept[0].items() if _is_alike(buffer, kept[-1].get(name))}
        # Modules that were built from one seed may have other names for the same values.
        twins |= paired(_only_in(kept[0], kept[-1]), _only_in(kept[-1], kept[0]))
        is_renamed = bool(held) and _described(held[0]) != _described(held[-1])
        self.buffers = {name: buffer for name, buffer in kept[0].items() if name in twins}
        pairs = paired(held[0], held[-1]) if is_renamed else {}
        self._kernels_name = {theirs: own for own, theirs in (twins | pairs).items()}  # by the reference's
        if is_renamed and not len(pairs) == len(held[0]) == len(held[-1]):
            raise UsageError(
                f"the kernel's parameters are {_described(held[0])} and the reference's "
                f"{_described(held[-1])}; build both from one seed, or make the reference a function of the "
                "kernel's own"
            )

    def run(self, call: Callable[[], Any], copy_of: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        if not self._holder:
            return call()
        copies: dict[str, torch.Tensor] = {}
        for index, module in enumerate(self._holder):
            own = dict(module.named_buffers()) | dict(module.named_parameters())
            shared = self.buffers | self.parameters
            for name, tensor in own.items():
                source = shared.get(self._kernels_name.get(name, name) if index else name, tensor)
                copy = copy_of(source)
                copies[f"{index}.{name}"] = (
                    copy if source.shape == tensor.shape else copy.reshape(tensor.shape)
                )
        result = torch.func.functional_call(self._holder, state := dict(copies), (call,))
        for name, copy in copies.items():  # a module may also update a buffer by assigning to it
            if isinstance(new := state[name], torch.Tensor) and new is not copy and new.shape == copy.shape:
                copy.detach().copy_(new.detach())
        return result


class _Holder(nn.ModuleList):
    """Keeps the copies in place for a whole call, so a function that reads `module.weight` sees them too."""

    def forward(self, call: Callable[[], Any]) -> Any:
        return call()


def _only_in(one: dict[str, torch.Tensor], other: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in one.items() if name not in other}


def _is_alike(buffer: torch.Tensor, other: torch.Tensor | None) -> bool:
    return other is not None and buffer.layout == torch.strided and all_equal([(buffer, other)])


def _described(parameters: dict[str, nn.Parameter]) -> str:
    return ", ".join(f"{name} {list(value.shape)}" for name, value in sorted(parameters.items()))
