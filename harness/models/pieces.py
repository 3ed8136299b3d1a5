"""A module's own code as a function, on both sides, with the modules that it calls cut out.

Its inputs are the module's, its parameters, and what the inner modules returned in the reference. Its results
are the module's, and what it passed to the inner modules. So no module's error reaches another.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import torch
from torch import nn

from harness.backends.replacing import replaced
from harness.backends.storage import without_repeats
from harness.inputs.copies import copy_tensors
from harness.models.calls import ModuleCall, Pair, called_with, named_arguments
from harness.models.values import is_plain, rebuilt, tensors_in

Side = Literal["candidate", "reference"]
Tensors = dict[str, torch.Tensor]


class Piece:
    def __init__(self, pair: Pair, is_whole: bool = False) -> None:
        self.pair, self._inner = pair, [] if is_whole else pair.inner
        self.tensors: Tensors = {}
        self.differing: list[str] = []  # the parameters and buffers that each side keeps its own values of
        self.unshared: list[str] = []  # the parameters that only one side has
        self.times: dict[str, int] = {}  # when each result was ready, in the candidate
        self.on_inner_call: Callable[[int], None] = lambda time: None
        self._names: dict[tuple[ModuleCall, str, str], str] = {}  # by call, "arguments" or "result", and path
        self._dtypes: dict[str, torch.dtype] = {}  # of the results
        self._take(pair, "arguments", pair.inputs, "")
        self._give(pair, "result", pair.outputs, "out", pair.candidate.ended)
        for inner in self._inner:
            label = inner.candidate.label.removeprefix(f"{pair.candidate.name}.").replace("#", "_")
            self._give(inner, "arguments", inner.inputs, f"to_{label}", inner.candidate.started)
            self._take(inner, "result", inner.outputs, f"from_{label}")
        self.activations = set(self.tensors)
        self._shared = self._share_state()

    def function(self, side: Side) -> Callable[..., Tensors]:
        def piece(**tensors: torch.Tensor) -> Tensors:
            return self._run(side, tensors)

        return piece

    def _take(self, pair: Pair, part: str, paths: Mapping[str, str], prefix: str) -> None:
        """Makes inputs with the reference's values, in the candidate's dtypes and layouts."""
        ours, theirs = (tensors_in(getattr(call, part)) for call in (pair.candidate, pair.reference))
        for own, other in paths.items():
            tensor = copy_tensors({own: ours[own].detach()})[own]
            without_repeats(tensor).copy_(without_repeats(theirs[other].detach(), tensor))
            name = self._add(
                f"{prefix}_{own}",
                tensor.requires_grad_(ours[own].requires_grad or theirs[other].requires_grad),
            )
            self._names |= {(pair.candidate, part, own): name, (pair.reference, part, other): name}

    def _give(self, pair: Pair, part: str, paths: Mapping[str, str], prefix: str, time: int) -> None:
        ours = tensors_in(getattr(pair.candidate, part))
        for own, other in paths.items():
            name = f"{prefix}.{own}" if len(paths) > 1 or (part == "result" and own) else prefix
            self._names |= {(pair.candidate, part, own): name, (pair.reference, part, other): name}
            self._dtypes[name], self.times[name] = ours[own].dtype, time

    def _add(self, label: str, tensor: torch.Tensor) -> str:
        name = re.sub(r"\W+", "_", label).strip("_")
        name = name if name.isidentifier() else f"_{name}"
        while name in self.tensors or name in ("out", "dtype", "device", "shape", "rng", "upstream"):
            name += "_"
        self.tensors[name] = tensor
        return name

    def _state(self, side: Side) -> Tensors:
        """Returns the parameters and buffers that belong to no inner module."""
        module = getattr(self.pair, side).module
        cut = {each for inner in self._inner for each in getattr(inner, side).module.modules()}
        return {
            f"{prefix}.{name}".lstrip("."): tensor
            for prefix, owner in module.named_modules()
            if owner not in cut
            for name, tensor in (*owner.named_parameters(recurse=False), *owner.named_buffers(recurse=False))
        }

    def _share_state(self) -> dict[str, str]:
        ours, theirs = (
            {_uncompiled(key): each for key, each in self._state(side).items()}
            for side in ("candidate", "reference")
        )
        shared = {}
        for key in {**ours, **theirs}:
            own, other = ours.get(key), theirs.get(key)
            if own is None or other is None or own.shape != other.shape or not is_plain(own):
                self.unshared += [key] * isinstance(other if own is None else own, nn.Parameter)
            elif torch.equal(own.detach(), other.detach().to(own)):
                shared[key] = self._add(key, own.detach().requires_grad_(own.requires_grad))
            else:
                self.differing.append(key)
        return shared

    def _run(self, side: Side, tensors: Tensors) -> Tensors:
        call: ModuleCall = getattr(self.pair, side)
        results: Tensors = {}

        def filled(owner: ModuleCall, part: str) -> Any:
            def fill(path: str, like: torch.Tensor) -> torch.Tensor:
                name = self._names.get((owner, part, path))
                return _as_in(like, tensors[name]) if name else like.detach().clone()

            return rebuilt(getattr(owner, part), fill)

        def collect(owner: ModuleCall, part: str, value: Any) -> None:
            for path, tensor in tensors_in(value).items():
                if name := self._names.get((owner, part, path)):
                    results[name] = (tensor if side == "candidate" else tensor.to(self._dtypes[name])).clone()

        def stand_in(waiting: deque[ModuleCall], /, *args: Any, **kwargs: Any) -> Any:
            inner = waiting.popleft()
            collect(inner, "arguments", named_arguments(inner.module, args, kwargs))
            self.on_inner_call(inner.started)
            return filled(inner, "result")

        waiting: dict[nn.Module, deque[ModuleCall]] = defaultdict(deque)
        for inner in sorted((getattr(each, side) for each in self._inner), key=lambda each: each.started):
            waiting[inner.module].append(inner)
        state = {
            key: _as_in(own, tensors[self._shared[_uncompiled(key)]])
            if _uncompiled(key) in self._shared
            else own
            if isinstance(own, nn.Parameter)
            else own.clone()
            for key, own in self._state(side).items()
        }
        kwargs = filled(call, "arguments")
        args = tuple(kwargs.pop(name) for name in call.positional)
        with replaced(
            [(module, "_call_impl", partial(stand_in, calls)) for module, calls in waiting.items()]
        ):
            collect(
                call,
                "result",
                called_with(call.module, state, args, kwargs, tie_weights=False),
            )
        return results


def _as_in(like: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor in the dtype that this side had, and contiguous if it was."""
    tensor = tensor.to(like.dtype) if like.dtype != tensor.dtype else tensor
    return tensor.contiguous() if like.is_contiguous() else tensor


def _uncompiled(key: str) -> str:
    return key.replace("_orig_mod.", "")
