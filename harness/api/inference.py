"""Guesses from given tensors what a case file would have said: their dimensions, and their domains.

Probes follow these guesses, so each errs towards changing less.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping

import torch

from harness.case.inits import Init, Normal, RandInt, Uniform
from harness.case.schema import DimLimits
from harness.case.values import Number

_INDEX_DTYPES = (torch.int32, torch.int64)


def dimensions(tensors: Mapping[str, torch.Tensor], integers: Collection[int]) -> dict[int, str]:
    """A name for each size that may vary. Axes of one size vary together."""
    # Size 1 may broadcast, and a size that is also passed as a number would no longer agree with it.
    fixed = {0, 1, *integers}
    for tensor in _indices(tensors):
        fixed |= {int(tensor.max()), *(tensor.shape if _is_structured(tensor) else ())}
    sizes = dict.fromkeys(size for tensor in tensors.values() for size in tensor.shape if size not in fixed)
    names = (name for index in itertools.count() if (name := f"dim{index}") not in tensors)
    return dict(zip(sizes, names, strict=False))


def shape_of(tensor: torch.Tensor, dims: Mapping[int, str]) -> list[Number]:
    return [dims.get(size, size) for size in tensor.shape]


def limits(tensors: Mapping[str, torch.Tensor], dims: Mapping[int, str]) -> dict[str, DimLimits]:
    """An axis that an index could point into never shrinks below that index."""
    highest = [int(tensor.max()) for tensor in _indices(tensors)]
    return {
        name: DimLimits(min=max((index + 1 for index in highest if index < size), default=0))
        for size, name in dims.items()
    }


def domain(tensor: torch.Tensor) -> Init | None:
    """Other values that would be as valid as these. None if there is no telling."""
    if tensor.numel() < 2:
        return None
    if not tensor.is_floating_point():
        return _integer_domain(tensor)
    values = tensor.float()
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
    """Sorted, as offsets are, or a permutation: repeating or redrawing such values would break them."""
    flat = indices.flatten()
    ordered = flat.sort().values
    return torch.equal(flat, ordered) or torch.equal(ordered, torch.arange(len(flat)).to(flat))
