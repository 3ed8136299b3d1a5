"""A problem at one size: its tensors, its reference, and how a candidate is called on them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch
from torch.utils._pytree import tree_map_only

from harness.judging.records import Sizes
from harness.judging.work import Work

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Slot:
    """Stands for the tensor of this name among a call's arguments."""

    name: str


class OutputSpec(NamedTuple):
    shape: tuple[int, ...] | None  # None for a Python number
    dtype: torch.dtype


@dataclass(frozen=True)
class Calling:
    """All that a candidate's process is told of the problem."""

    arguments: list[Any]
    outputs: dict[str, OutputSpec] = field(default_factory=dict)  # a definition's
    constructor: list[Any] | None = None  # a model's arguments
    state: Tensors = field(default_factory=dict)  # those of the model's tensors that are inputs, as built
    weights: dict[str, float] = field(default_factory=dict)  # a checksum of each of its others
    # The problem's globals that depend on its sizes, each as published and as it is here.
    constants: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    has_memory: bool = False  # a call changes the model in a way that the inputs do not undo

    def filled(self, tensors: Mapping[str, torch.Tensor]) -> list[Any]:
        return tree_map_only(Slot, lambda slot: tensors[slot.name], self.arguments)


@dataclass(frozen=True)
class Instance:
    sizes: Sizes
    calling: Calling
    arguments: Tensors
    reference: Callable[[Tensors], Any]  # takes the arguments, and the state
    one_signed: list[str]  # the arguments that are so only for the way they were drawn
    unbounded: list[str]  # those that may hold anything, once they have both signs
    blank: list[str]  # the tensors that are constant only because training has not begun
    scratch: list[str] = field(default_factory=list)  # arguments that the reference overwrites to no purpose
    updated: list[str] = field(default_factory=list)  # the model's buffers that a call changes

    @property
    def tensors(self) -> Tensors:
        return self.arguments | {name: each.detach() for name, each in self.calling.state.items()}


class Source(Protocol):
    """A KernelBench problem, or one workload of a definition."""

    published: Sizes
    scalars: tuple[object, ...]  # the numbers that a workload passes

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The sizes that may change. Those of a group stay equal."""

    @property
    def constructor_sizes(self) -> set[str]: ...

    def work(self, sizes: Sizes) -> Work | None:
        """Returns what the reference does at these sizes, or None if they are not valid."""

    def instance(self, sizes: Sizes, seed: int) -> Instance: ...

    def shapes(self, sizes: Sizes) -> list[tuple[int, ...]]:
        """Returns those of the tensors among the arguments, whether or not the reference takes them."""


def checksum(tensor: torch.Tensor) -> float:
    """Returns a number that tells two draws of a weight apart, in whatever order its elements lie."""
    return float(tensor.detach().abs().sum(dtype=torch.float32))


def by_output(returned: Any, outputs: Mapping[str, OutputSpec], device: torch.device) -> dict[str, Any]:
    """Names what a definition's function returned: one value, a sequence, or a dict."""
    if not isinstance(returned, Mapping):
        values = returned if isinstance(returned, tuple | list) else [returned]
        extra = (f"out{index}" for index in range(len(outputs), len(values)))
        returned = dict(zip([*outputs, *extra], values, strict=False))
    return {
        name: torch.tensor(value, dtype=outputs[name].dtype, device=device)
        if name in outputs and isinstance(value, int | float)
        else value
        for name, value in returned.items()
    }
