"""Imports or builds a candidate, and calls it as its benchmark would."""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import nn

from harness.backends.pose import POSED_DEVICE
from harness.calling.pairing import paired, tensors_of
from harness.calling.targets import resolve
from harness.inputs.assemble import seed_torch
from harness.judging.candidate.extensions import built_entry
from harness.judging.instances import Calling, Tensors, by_output, checksum
from harness.problems.candidates import COMPILED, Candidate
from harness.problems.kernelbench import SEED

MOST_KEPT_MODELS = 2
SAME_CHECKSUM = 1e-3  # relative, which leaves room for a weight that is kept in 16 bits


class Loaded:
    """Every method is to be called under the pose."""

    def __init__(self, candidate: Candidate, device: torch.device) -> None:
        self.candidate, self._device = candidate, device
        self._models: dict[str, BoundModel] = {}
        self._resized: list[str] = []

    @cached_property
    def entry(self) -> Any:
        candidate = self.candidate
        if candidate.file.suffix in COMPILED:
            return built_entry(candidate)
        return resolve(f"{candidate.file}:{candidate.entry}")

    def is_ready(self, calling: Calling, model: str) -> bool:
        """Whether `bound` would run none of the candidate's code."""
        is_built = calling.constructor is None or (model in self._models and not calling.has_memory)
        return is_built and "entry" in vars(self)

    def bound(self, calling: Calling, model: str) -> Callable[[Tensors], Any]:
        """Returns the candidate as a function of the instance's tensors."""
        if calling.constructor is None:
            return BoundFunction(self.entry, calling, self.candidate.fills_outputs, self._device)
        self._resize(calling.constants)
        if not self.is_ready(calling, model):
            self._models = dict(list(self._models.items())[-MOST_KEPT_MODELS:])
            self._models[model] = BoundModel(self.entry, calling, self._device)
        return self._models[model]

    def _resize(self, constants: Mapping[str, tuple[Any, Any]]) -> None:
        """Gives it the problem's global sizes, as KernelBench does, unless it has others of those names."""
        names = vars(sys.modules[self.entry.__module__])
        if not self._resized:
            self._resized = [
                name for name, (old, _) in constants.items() if repr(names.get(name, old)) == repr(old)
            ]
        names |= {name: constants[name][1] for name in self._resized}


class BoundModel:
    def __init__(self, build: Callable[..., nn.Module], calling: Calling, device: torch.device) -> None:
        self._calling = calling
        seed_torch(SEED, device)
        self.module = build(*calling.constructor or ()).to(device if device.type == "cuda" else POSED_DEVICE)
        wanted = {label.removeprefix("self."): each for label, each in calling.state.items()}
        pairs = paired(wanted, tensors_of(self.module))
        self._pairs = {
            label: pairs[name] for label, name in zip(calling.state, wanted, strict=True) if name in pairs
        }

    def __call__(self, tensors: Tensors) -> Any:
        with torch.no_grad():
            self._copy(lambda own, given: own.copy_(given.view(own.shape)), tensors)
            returned = self.module(*self._calling.filled(tensors))
            self._copy(lambda own, given: given.copy_(own.reshape(given.shape)), tensors)
        return returned

    def hints(self) -> list[str]:
        """Says which of the reference's tensors the model lacks, or starts with other values for."""
        lacking = [label for label in self._calling.state if label not in self._pairs]
        own = {name: checksum(each) for name, each in self.module.named_parameters()}
        others = [
            name
            for name, total in self._calling.weights.items()
            if not any(abs(each - total) <= SAME_CHECKSUM * total for each in own.values())
        ]
        return [
            *(f"it has no tensor that starts as the reference's `{name}` does" for name in lacking[:1]),
            *(
                f"from the seed {SEED}, none of its weights is the reference's `{name}`"
                for name in others[:1]
            ),
        ]

    def _copy(self, copy: Callable[[torch.Tensor, torch.Tensor], object], tensors: Tensors) -> None:
        own = tensors_of(self.module) if self._pairs else {}
        for label, name in self._pairs.items():
            if name in own and own[name].numel() == tensors[label].numel():
                copy(own[name], tensors[label])


class BoundFunction:
    def __init__(self, function: Any, calling: Calling, fills_outputs: bool, device: torch.device) -> None:
        self._function, self._calling = function, calling
        self._fills_outputs, self._device = fills_outputs, device

    def __call__(self, tensors: Tensors) -> Any:
        arguments, outputs = self._calling.filled(tensors), self._calling.outputs
        with torch.no_grad():
            if not self._fills_outputs:
                return by_output(self._function(*arguments), outputs, self._device)
            buffers = {
                name: torch.empty(spec.shape or (), dtype=spec.dtype, device=self._device)
                for name, spec in outputs.items()
            }
            self._function(*arguments, *buffers.values())
        return buffers
