"""Turns the arguments of `harness.check` into the point that a case file would have given.

Dimensions and domains are guessed from the tensors. Probes follow them, so each errs towards changing less.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

import torch

from harness.api.arguments import Arguments
from harness.api.domains import Domains
from harness.case.expand import expand
from harness.case.expression import Names
from harness.case.inits import Init, Normal, RandInt, Uniform
from harness.case.point import Point
from harness.case.values import Live
from harness.casefile.build import build_case
from harness.codes import WIDE_UNSIGNED, as_numbers, is_inexact, main_dtype
from harness.dtypes import dtype_name, number_format
from harness.inputs.value_edits import resized

_INDEX_DTYPES = (torch.int32, torch.int64)


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    named = owner if isinstance(owner, type | torch.nn.Module) else getattr(function, "func", function)
    return getattr(named, "__name__", type(named).__name__).strip("<>")


def described(
    arguments: Arguments,
    differentiated: Collection[str],
    keys: Names,
    seed: int,
    stated: Domains | None = None,
) -> Point:
    """Returns the point of a call. `keys` are those of a case file, and are refused for the same reasons."""
    tensors = {name: tensor.detach() for name, tensor in arguments.tensors.items()}
    given = {name: tensor for name, tensor in tensors.items() if name not in arguments.buffers}
    stated = stated or {}
    dims = guessed_dimensions(given, arguments.integers)
    params = arguments.params(taken=dims.values()) if keys.get("probes") is not False else {}
    params |= arguments.seeds if keys.get("random") else {}

    def declared(name: str, tensor: torch.Tensor) -> dict[str, Any]:
        # Beside tensors that are trained, a float that is not may be a table with a structure.
        is_table = is_inexact(tensor) and differentiated and name not in differentiated
        is_guessed = not is_table and name in given and name not in stated
        init = guessed_domain(tensor) if is_guessed else stated.get(name)
        return {
            "shape": [dims.get(size, size) for size in tensor.shape],
            "dtype": dtype_name(tensor.dtype),
            "requires_grad": name in differentiated,
            **(init.as_written() if init else {"init": Live(partial(resized, tensor), name)}),
        }

    case = {
        "name": name_of(arguments.functions["kernel"]),
        **{
            key: Live(arguments.bound(one, params), name_of(one))
            for key, one in arguments.functions.items()
            if one is not None
        },
        "inputs": {name: declared(name, tensor) for name, tensor in tensors.items()},
        "shapes": {name: size for size, name in dims.items()},
        "params": params,
        "dims": guessed_limits(given, dims),
        # A module lays its own buffers out.
        "exclude": [{"probe": [f"layout:{name}=*", f"offsets:{name}"]} for name in arguments.buffers],
        "dtypes": main_dtype((given or tensors).values()),
    }
    return next(expand(build_case({**case, **keys}, "harness.check"), seed))


def guessed_dimensions(tensors: Mapping[str, torch.Tensor], integers: Collection[int]) -> dict[int, str]:
    """A name for each size that may vary. Axes of one size vary together."""
    # Size 1 may broadcast, and a size that is also passed as a number would no longer agree with it.
    fixed = {0, 1, *integers}
    for tensor in _indices(tensors):
        fixed |= {int(tensor.max()), *(tensor.shape if _is_structured(tensor) else ())}
    sizes = dict.fromkeys(size for tensor in tensors.values() for size in tensor.shape if size not in fixed)
    names = (name for index in itertools.count() if (name := f"dim{index}") not in tensors)
    return dict(zip(sizes, names, strict=False))


def guessed_limits(tensors: Mapping[str, torch.Tensor], dims: Mapping[int, str]) -> dict[str, Any]:
    """Returns each dimension's minimum, so that an axis never shrinks below an index into it."""
    ends = [int(end) for tensor in _indices(tensors) for end in (tensor.min(), tensor.max())]
    highest = [max(end, -end - 1) for end in ends]  # an index of -k needs an axis of k
    least = {size: max((index + 1 for index in highest if index < size), default=0) for size in dims}
    return {name: {"min": least[size]} for size, name in dims.items()}


def guessed_domain(tensor: torch.Tensor) -> Init | None:
    """Returns an init whose values would be as valid as these; None if there is no telling."""
    if tensor.numel() < 2 or number_format(tensor.dtype).is_coded or tensor.dtype == torch.uint64:
        return None
    if not is_inexact(tensor):
        return _integer_domain(tensor.long() if tensor.dtype in WIDE_UNSIGNED else tensor)
    values = as_numbers(tensor).float()
    if not values.isfinite().all():
        return None
    low, high = values.aminmax()
    if low < 0 < high:
        return Normal(mean=float(values.mean()), std=float(values.std()))
    return Uniform(low=float(low), high=float(high)) if low < high else None


def _integer_domain(tensor: torch.Tensor) -> Init | None:
    if tensor.dtype in _INDEX_DTYPES:
        if _is_structured(tensor):
            return None
        tensor = tensor[tensor >= 0]  # the others are markers, such as an ignore index
    return RandInt(low=int(tensor.min()), high=int(tensor.max()) + 1) if tensor.numel() else None


def _indices(tensors: Mapping[str, torch.Tensor]) -> Iterable[torch.Tensor]:
    return (tensor for tensor in tensors.values() if tensor.dtype in _INDEX_DTYPES and tensor.numel())


def _is_structured(indices: torch.Tensor) -> bool:
    """Whether they are sorted, as offsets are, or a permutation: repeating or redrawing would break them."""
    flat = indices.flatten()
    ordered = flat.sort().values
    return torch.equal(flat, ordered) or torch.equal(ordered, torch.arange(len(flat)).to(flat))
