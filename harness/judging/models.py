"""A KernelBench problem's model and inputs, at any sizes."""

import copy
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from harness.backends.pose import cuda_redirected
from harness.calling.pairing import is_blank, tensors_of
from harness.calling.signatures import POSITIONAL, parameters_of
from harness.inputs.assemble import seed_torch
from harness.inputs.copies import all_equal
from harness.inputs.value_edits import has_one_sign_by_chance
from harness.judging.instances import Calling, Instance, Slot, Tensors, checksum
from harness.judging.records import Sizes
from harness.judging.work import Counting, TooMuchWork, Work, tensors_in
from harness.problems.kernelbench import SEED, ModelProblem

MOST_COUNTED_OPS = 2500
MOST_TRIED_ELEMENTS = 1 << 22  # of a tensor, where the model cannot run without values
_TAKEN = re.compile(r"out\d*|dtype|device|upstream|grad|seed")


class ModelSource:
    def __init__(self, problem: ModelProblem, device: torch.device) -> None:
        self.problem, self._device = problem, device
        self.published = problem.sizes
        self.scalars: tuple[object, ...] = ()
        self._works: dict[tuple[int, ...], Work | None] = {}
        self._models: dict[tuple[int, ...], _Reference] = {}

    @cached_property
    def constructor_sizes(self) -> set[str]:
        def arguments(sizes: Sizes) -> str:
            with suppress(Exception), torch.device("meta"), cuda_redirected(), Counting():
                return repr(self._names(sizes)["get_init_inputs"]())
            return ""

        usual = arguments(self.published)
        return {name for name, size in self.published.items() if arguments({name: 2 * size}) != usual}

    @cached_property
    def groups(self) -> list[tuple[str, ...]]:
        alike = defaultdict(list)
        for name, size in self.published.items():
            alike[size, name in self.constructor_sizes, "batch" in name.lower()].append(name)
        return [tuple(names) for names in alike.values()]

    def work(self, sizes: Sizes) -> Work | None:
        if (key := tuple(sizes.values())) not in self._works:
            self._works[key] = None
            with suppress(Exception):
                self._works[key] = self._counted(sizes, self._runs_without_values)
        return self._works[key]

    def shapes(self, sizes: Sizes) -> list[tuple[int, ...]]:
        with cuda_redirected():
            return [tuple(each.shape) for each in tensors_in(self._names(sizes)["get_inputs"]())]

    def check(self) -> None:
        """Raises whatever keeps the problem from running as it is published."""
        if not self._runs_without_values:
            self._counted(self.published, without_values=False)

    def instance(self, sizes: Sizes, seed: int) -> Instance:
        with cuda_redirected(self._device):
            names = self._names(sizes)
            seed_torch(seed, self._device)
            given = list(names["get_inputs"]())
            labels = [
                each.name for each in parameters_of(names["Model"].forward) or () if each.kind in POSITIONAL
            ]
            arguments, template = _named(given, labels[1:], self._device)
            if (key := tuple(sizes.values())) not in self._models:
                self._models[key] = built = _Reference(names, template, arguments, self._device)
                constants = {name: (value, names[name]) for name, value in self._constants.items()}
                built.calling = replace(built.calling, constants=constants)
        reference = self._models[key]
        floats = [name for name, each in arguments.items() if each.is_floating_point() and each.ndim]
        one_signed = [name for name in floats if has_one_sign_by_chance(arguments[name])]
        signed = [name for name in floats if _is_signed(arguments[name])]
        return Instance(
            sizes,
            reference.calling,
            arguments,
            reference,
            one_signed,
            one_signed + signed,
            reference.blank,
            reference.scratch,
            reference.updated,
        )

    @cached_property
    def _constants(self) -> dict[str, Any]:
        with torch.device("meta"), Counting():
            names = self._names(self.published)
        plain = (name for name, value in names.items() if set(map(type, tree_leaves(value))) == {int})
        return {name: names[name] for name in plain}

    @cached_property
    def _runs_without_values(self) -> bool:
        with suppress(Exception):
            self._works[tuple(self.published.values())] = self._counted(self.published, without_values=True)
            return True
        return False

    def _counted(self, sizes: Sizes, without_values: bool) -> Work:
        limit = float("inf") if without_values else MOST_TRIED_ELEMENTS
        counting = Counting(MOST_COUNTED_OPS, limit)
        try:
            with torch.device("meta" if without_values else "cpu"), cuda_redirected(), torch.no_grad():
                with Counting(most_elements=limit):
                    names = self._names(sizes)
                    model, given = names["Model"](*names["get_init_inputs"]()), names["get_inputs"]()
                counting.work.weights = sum(each.numel() for each in tensors_of(model).values())
                counting.work.largest = max((each.numel() for each in tensors_in(given)), default=0)
                with counting:
                    returned = model(*given)
            if not all(each.numel() for each in tensors_in(returned)):
                raise ValueError("the result is empty")
        except TooMuchWork:
            counting.work.is_partial = True
        return counting.work

    def _names(self, sizes: Sizes) -> dict[str, Any]:
        names = {"__name__": "_problem", "__file__": str(self.problem.path)}
        exec(self.problem.compiled(sizes), names)
        return names


class _Reference:
    """Runs a copy of the model for each call, so that none sees what another left behind."""

    def __init__(self, names: dict[str, Any], template: list[Any], arguments: Tensors, device: torch.device):
        seed_torch(SEED, device)
        constructor = list(names["get_init_inputs"]())
        seed_torch(SEED, device)
        self._model: nn.Module = names["Model"](*constructor).to(device).requires_grad_(False)
        self._own = tensors_of(self._model)
        self._parameters = set(dict(self._model.named_parameters()))
        self._wide: Tensors = {}
        self._state: dict[str, str] = {}  # the model's name for each of its tensors that is an input
        self.scratch: list[str] = []
        self.calling = Calling(template)
        given = {name: each.clone() for name, each in arguments.items()}
        after = tensors_of(self._run(given)[1])
        self.scratch = [name for name in given if not all_equal([(given[name], arguments[name])])]
        changed = {
            name
            for name, each in after.items()
            if name not in self._own
            or (each is not self._own[name] and not all_equal([(each, self._own[name])]))
        }
        buffers = set(dict(self._model.named_buffers()))
        # A count of calls, such as a batch norm's, enters no result.
        updated = {name for name in changed & buffers if self._own[name].is_floating_point()}
        learned = self._parameters | updated | {name for name in buffers if "running_" in name}
        blank = {name for name in learned if is_blank(self._own[name])}
        taken = {
            f"self.{name}" if name in arguments or _TAKEN.match(name) else name: name for name in self._own
        }
        self._state = {label: name for label, name in taken.items() if name in blank | updated}
        self.updated = [label for label, name in self._state.items() if name in updated]
        self.blank = [label for label, name in self._state.items() if name in blank]
        self.calling = Calling(
            template,
            constructor=constructor,
            state={label: self._own[name] for label, name in self._state.items()},
            weights={name: checksum(self._own[name]) for name in self._parameters - blank},
            has_memory=bool(changed - buffers),
        )

    def __call__(self, tensors: Tensors) -> Any:
        returned, model = self._run(tensors | {name: tensors[name].clone() for name in self.scratch})
        after = tensors_of(model) if self._state else {}
        for label, name in self._state.items():  # a module may also update a buffer by assigning to it
            if after[name] is not tensors[label] and after[name].shape == tensors[label].shape:
                tensors[label].copy_(after[name])
        return returned

    def _run(self, tensors: Tensors) -> tuple[Any, nn.Module]:
        own = self._in_float64() if torch.get_default_dtype() == torch.float64 else self._own
        copies = {name: each if name in self._parameters else each.clone() for name, each in own.items()}
        copies |= {name: tensors[label] for label, name in self._state.items()}
        model = copy.deepcopy(self._model, {id(self._own[name]): each for name, each in copies.items()})
        with torch.no_grad():
            return model(*self.calling.filled(tensors)), model

    def _in_float64(self) -> Tensors:
        with _disable_current_modes():
            self._wide = self._wide or {
                name: each.double() if each.is_floating_point() else each for name, each in self._own.items()
            }
        return self._wide


def _named(given: list[Any], labels: list[str], device: torch.device) -> tuple[Tensors, list[Any]]:
    """Returns the tensors among the arguments by name, and the arguments with a slot in place of each."""
    tensors: Tensors = {}
    template = []
    for index, argument in enumerate(given):
        label = labels[index] if index < len(labels) else f"arg{index}"
        label += "_" * bool(_TAKEN.fullmatch(label))
        is_nested = len(tree_leaves(argument)) > 1 or isinstance(argument, list | tuple | Mapping)

        def slot(tensor: torch.Tensor, label: str = label, is_nested: bool = is_nested) -> Slot:
            name = f"{label}_{len(tensors)}" if is_nested else label
            tensors[name] = tensor.detach().to(device)
            return Slot(name)

        template.append(tree_map_only(torch.Tensor, slot, argument))
    return tensors, template


def _is_signed(values: torch.Tensor) -> bool:
    """Whether it has both signs, and is neither labels nor a mask."""
    wide = values.double()
    return bool(wide.numel() and wide.isfinite().all() and wide.min() < 0 < wide.max() and (wide % 1).any())
