"""Judges a random candidate by its values too, where it draws the very numbers that the reference does."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from harness.inputs.seeding import with_other_generators
from harness.reference.widening import draws_numbers, writes_first_argument
from harness.trial.expected import Expected

NEARER = 0.5  # than another draw of the reference is, that a result must be to eager's
FEWEST_ELEMENTS = 30  # among fewer, an independent draw may be that near by chance


class Float32Draws(TorchDispatchMode):
    """Has a float64 run draw what a float32 one does from the same seed."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not draws_numbers(func, args, kwargs) or torch.get_default_dtype() != torch.float64:
            return func(*args, **kwargs)
        with _disable_current_modes():
            torch.set_default_dtype(torch.float32)
            try:
                narrow = {
                    name: torch.float32 if each is torch.float64 else each for name, each in kwargs.items()
                }
                drawn = func(*_cast(args, torch.float32), **narrow)
            finally:
                torch.set_default_dtype(torch.float64)
            return args[0].copy_(drawn) if writes_first_argument(func) else _cast(drawn, torch.float64)


def has_same_draws(expected: Expected, results: Mapping[str, torch.Tensor | None]) -> bool:
    references = copy(expected.noise.references)
    references.inputs = with_other_generators(references.inputs)
    other = references.eager()
    varying = {name: each.double() for name, each in expected.eager.items() if not each.equal(other[name])}
    return bool(varying) and all(
        (got := results.get(name)) is not None
        and got.shape == eager.shape
        and eager.numel() >= FEWEST_ELEMENTS
        and (got.double() - eager).norm() < NEARER * (other[name].double() - eager).norm()
        for name, eager in varying.items()
    )


def _cast(values: Any, dtype: torch.dtype) -> Any:
    return tree_map_only(
        torch.Tensor, lambda each: each.to(dtype) if each.is_floating_point() else each, values
    )
