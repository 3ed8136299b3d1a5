"""Records each call of a model's modules, and pairs those of two models."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import nn

from harness.backends.replacing import replaced
from harness.calling.signatures import POSITIONAL, parameters_of
from harness.inputs.copies import copy_tensors
from harness.models.values import is_dense, is_plain, rebuilt, tensors_in


@dataclass(eq=False)
class ModuleCall:
    """Its tensors are copies, which require grad if the originals did."""

    name: str  # empty for the model itself
    occurrence: int
    module: nn.Module
    parent: "ModuleCall | None"
    positional: list[str]  # the names of the arguments that were passed by position
    arguments: dict[str, Any]
    started: int
    ended: int = 0
    result: Any = None

    @property
    def label(self) -> str:
        return self.name + f"#{self.occurrence + 1}" * bool(self.occurrence)


@dataclass(eq=False)
class Pair:
    """One call in both models. `inputs` and `outputs` map the candidate's paths to the reference's."""

    candidate: ModuleCall
    reference: ModuleCall
    inputs: dict[str, str]
    outputs: dict[str, str]
    inner: list["Pair"] = field(default_factory=list)  # the nearest paired calls that it makes


def named_arguments(module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a call's arguments by name: the positional ones, and then the rest in the signature's order."""
    parameters = parameters_of(module) or ()
    names = [each.name for each in parameters if each.kind in POSITIONAL]
    names += [f"arg{index}" for index in range(len(names), len(args))]
    order = {each.name: index for index, each in enumerate(parameters)}
    keywords = sorted(kwargs, key=lambda name: (order.get(name, len(order)), name))
    return dict(zip(names, args, strict=False)) | {name: kwargs[name] for name in keywords}


def separable_modules(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Yields a model's modules, less the insides of a compiled one, which are no longer called."""
    yield name, module
    is_compiled = hasattr(module, "_orig_mod") or getattr(module, "_compiled_call_impl", None)
    if not (is_compiled or isinstance(module, torch.jit.ScriptModule)):
        for own, child in module.named_children():
            yield from separable_modules(child, f"{name}.{own}" if name else own)


class _Holder(nn.Module):
    def __init__(self, held: nn.Module) -> None:
        super().__init__()
        self.held = held

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.held(*args, **kwargs)


def called_with(
    module: nn.Module, state: Mapping[str, torch.Tensor], args: Any, kwargs: Any, tie_weights: bool
) -> Any:
    """Calls a module with these tensors as its state. Torch takes a scripted one only inside another."""
    state = {f"held.{name}": tensor for name, tensor in state.items()}
    return torch.func.functional_call(_Holder(module), state, args, kwargs, tie_weights=tie_weights)


def recorded_calls(model: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[ModuleCall]:
    """Runs the model once, on copies of its inputs and buffers. The first call is its own."""
    calls: list[ModuleCall] = []
    running: list[ModuleCall] = []
    counts: dict[str, Iterator[int]] = defaultdict(itertools.count)
    clock = itertools.count()

    def record(name: str, module: nn.Module, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        arguments = named_arguments(module, args, kwargs)
        parent, positional = running[-1] if running else None, list(arguments)[: len(args)]
        calls.append(
            ModuleCall(name, next(counts[name]), module, parent, positional, _kept(arguments), next(clock))
        )
        running.append(call := calls[-1])
        try:
            result = run(*args, **kwargs)
        finally:
            running.pop()
        call.result, call.ended = _kept(result), next(clock)
        return result

    modules = {module: name for name, module in reversed(list(separable_modules(model)))}
    recorders = [
        (each, "_call_impl", partial(record, name, each, each._call_impl))
        for each, name in modules.items()
        if name
    ]
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    args, kwargs = rebuilt((tuple(args), dict(kwargs)), lambda _, tensor: tensor.clone())
    with replaced([*recorders]):
        record(
            "",
            model,
            lambda *args, **kwargs: called_with(model, buffers, args, kwargs, tie_weights=True),
            *args,
            **kwargs,
        )
    return calls


def paired(candidate: Sequence[ModuleCall], reference: Sequence[ModuleCall]) -> list[Pair]:
    """Returns the calls that both models make alike, from the same callers. The models' own comes first."""
    sides: list[dict[str, list[ModuleCall]]] = [defaultdict(list), defaultdict(list)]
    for side, calls in zip(sides, (candidate, reference), strict=True):
        for call in calls[1:]:
            side[call.name].append(call)
    pairs = {}
    for name, calls in sides[0].items():
        found = [_pair(*both) for both in zip(calls, sides[1][name], strict=False)]
        if len(calls) == len(sides[1][name]) and all(found):
            pairs[name] = list(filter(None, found))

    def caller(call: ModuleCall) -> tuple[str, int]:
        assert call.parent
        return (
            (call.parent.name, call.parent.occurrence)
            if call.parent.name in ("", *pairs)
            else caller(call.parent)
        )

    while apart := [
        name
        for name, own in pairs.items()
        if any(caller(each.candidate) != caller(each.reference) for each in own)
    ]:
        del pairs[apart[0]]
    inputs = dict(
        zip(tensors_in(candidate[0].arguments), _in_given_order(candidate[0], reference[0]), strict=True)
    )
    pairs[""] = [
        root := Pair(candidate[0], reference[0], inputs, _shared(candidate[0].result, reference[0].result))
    ]
    others = sorted(
        (each for own in pairs.values() for each in own if each is not root),
        key=lambda each: each.candidate.started,
    )
    for each in others:
        name, occurrence = caller(each.candidate)
        pairs[name][occurrence].inner.append(each)
    return [root, *others]


def _in_given_order(candidate: ModuleCall, reference: ModuleCall) -> list[str]:
    """Returns the reference's paths for the models' inputs, whose positional names may differ."""
    names = dict(zip(candidate.positional, reference.positional, strict=True))
    parts = (path.partition(".") for path in tensors_in(candidate.arguments))
    return [names.get(first, first) + dot + rest for first, dot, rest in parts]


def _pair(candidate: ModuleCall, reference: ModuleCall) -> Pair | None:
    inputs = _matched(candidate.arguments, reference.arguments)
    if inputs is None:
        inputs = _apart_from_masks(candidate.arguments, reference.arguments)
    outputs = _matched(candidate.result, reference.result) or _apart_from_none(
        candidate.result, reference.result
    )
    return Pair(candidate, reference, inputs, outputs) if inputs is not None and outputs else None


def _apart_from_masks(candidate: Any, reference: Any) -> dict[str, str] | None:
    """One model may pass a mask as booleans, the other as a bias or not at all. Each then keeps its own."""
    ours, theirs = tensors_in(candidate), tensors_in(reference)
    paths = {path: path for path in ours if path in theirs and _are_alike(ours[path], theirs[path])}
    others = (each for side in (ours, theirs) for path, each in side.items() if path not in paths)
    return (
        paths
        if paths and all(is_dense(each) and len(each.detach().unique()) <= 2 for each in others)
        else None
    )


def _apart_from_none(candidate: Any, reference: Any) -> dict[str, str] | None:
    """Fused attention returns None for its weights."""
    if not (type(candidate) is type(reference) is tuple and len(candidate) == len(reference)):
        return None
    given = [
        at
        for at, pair in enumerate(zip(candidate, reference, strict=True))
        if all(each is not None for each in pair)
    ]
    return _matched({at: candidate[at] for at in given}, {at: reference[at] for at in given})


def _matched(candidate: Any, reference: Any) -> dict[str, str] | None:
    """Pairs all the tensors of both, by path or else in order. None if their shapes do not allow it."""
    ours, theirs = tensors_in(candidate), tensors_in(reference)
    if len(ours) != len(theirs):
        return None
    paths = dict(zip(ours, ours if ours.keys() == theirs.keys() else theirs, strict=True))
    return paths if all(_are_alike(ours[own], theirs[other]) for own, other in paths.items()) else None


def _shared(candidate: Any, reference: Any) -> dict[str, str]:
    """A fused loss returns no logits, so of the models' own results those that both give are compared."""
    theirs = tensors_in(reference)
    common = {path: path for path in tensors_in(candidate) if path in theirs}
    return _matched(candidate, reference) or common


def _are_alike(first: torch.Tensor, second: torch.Tensor) -> bool:
    if not (is_dense(first) and is_dense(second)):
        return False
    return first.shape == second.shape and first.is_floating_point() == second.is_floating_point()


def _kept(value: Any) -> Any:
    def keep(path: str, tensor: torch.Tensor) -> torch.Tensor:
        copy = copy_tensors({path: tensor.detach()})[path] if is_plain(tensor) else tensor.detach().clone()
        return copy.requires_grad_(tensor.requires_grad)

    return rebuilt(value, keep)
