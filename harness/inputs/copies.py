"""Private copies of tensors that keep strides, offsets and shared storage, which `clone` does not."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from harness.backends.storage import flat_storage, same_view

LARGEST_JOINED = 1 << 20  # bytes


def storage_id(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage()._cdata


def copy_tensors(
    values: Mapping[str, Any], convert: Callable[[str, torch.Tensor], torch.Tensor] | None = None
) -> dict[str, Any]:
    """Copies the tensors among `values`. `convert` makes each storage's flat copy, once however shared."""
    copied: dict[tuple[int, torch.dtype], torch.Tensor] = {}

    def copy(name: str, value: torch.Tensor) -> torch.Tensor:
        key = (storage_id(value), value.dtype)
        if key not in copied:
            flat = flat_storage(value)
            copied[key] = convert(name, flat) if convert else flat.clone()
        view = same_view(copied[key], value, copied[key].dtype)
        return view.conj() if value.is_conj() else view

    result = {name: copy(name, value) for name, value in values.items() if isinstance(value, torch.Tensor)}
    return {name: result[name] if name in result else _within(name, values[name], copy) for name in values}


def _within(name: str, value: Any, copy: Callable[[str, torch.Tensor], torch.Tensor]) -> Any:
    """Copies the plain tensors in a list, tuple or dict that `setup` made."""
    if type(value) in (list, tuple):
        return type(value)(_within(f"{name}[{index}]", item, copy) for index, item in enumerate(value))
    if type(value) is dict:
        return {key: _within(f"{name}[{key}]", item, copy) for key, item in value.items()}
    return copy(name, value) if type(value) is torch.Tensor and value.layout == torch.strided else value


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """Integers of the same width, so that NaN equals itself and 0.0 differs from -0.0."""
    widths = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.resolve_neg()
    return tensor.detach().view(widths[tensor.itemsize])


def all_equal(pairs: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> bool:
    """Whether each pair has the same bits. It waits once for a GPU, where small tensors are joined first."""
    joined: dict[torch.device, list[list[torch.Tensor]]] = {}
    differing: dict[torch.device, list[torch.Tensor]] = {}
    for first, second in pairs:
        if (first.dtype, first.shape, first.device) != (second.dtype, second.shape, second.device):
            return False
        if not (first.is_contiguous() and second.is_contiguous()) or first.is_complex():
            sides = [as_bits(first), as_bits(second)]
        else:
            sides = [_as_bytes(first), _as_bytes(second)]
            if first.is_cuda and first.nbytes <= LARGEST_JOINED:
                joined.setdefault(first.device, []).append(sides)
                continue
            if all(side.storage_offset() % 8 == 0 for side in sides) and first.nbytes % 8 == 0 < first.nbytes:
                sides = [side.view(torch.int64) for side in sides]  # an eighth of the temporary
        if first.is_cuda:
            differing.setdefault(first.device, []).append(torch.ne(*sides).any())
        elif not torch.equal(*sides):
            return False
    for device, group in joined.items():
        differing.setdefault(device, []).append(torch.ne(*map(torch.cat, zip(*group, strict=True))).any())
    return not any(torch.stack(flags).any() if flags[1:] else flags[0] for flags in differing.values())


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == torch.uint8 and tensor.ndim == 1:
        return tensor
    return tensor.detach().as_strided((tensor.numel(),), (1,)).view(torch.uint8)
