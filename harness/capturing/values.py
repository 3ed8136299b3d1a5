"""The real values that a case keeps, and what stands in for the others."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch

from harness.api.describe import guessed_domain
from harness.case.inits import Init
from harness.codes import is_inexact

_SMALLEST_CORNER = 1 << 12  # bytes
_SAMPLED_ELEMENTS = 1 << 20


def stand_in_for(tensor: torch.Tensor) -> Init | None:
    """Returns an init that draws values like the tensor's, if there is one."""
    return guessed_domain(_corner(tensor, _SAMPLED_ELEMENTS * tensor.itemsize))


def kept_values(tensors: Mapping[str, torch.Tensor], budget: int) -> dict[str, torch.Tensor]:
    """Returns whole tensors while they fit, and a corner of those that no init could stand in for."""
    kept = {}
    for name, tensor in sorted(tensors.items(), key=lambda item: (is_inexact(item[1]), item[1].nbytes)):
        if tensor.nbytes <= budget:
            kept[name] = dense_copy(tensor)
        elif not is_inexact(tensor) or not stand_in_for(tensor):
            kept[name] = dense_copy(_corner(tensor, max(budget // 2, _SMALLEST_CORNER)))
        budget -= kept[name].nbytes if name in kept else 0
    return kept


def _corner(tensor: torch.Tensor, most_bytes: int) -> torch.Tensor:
    for axis in range(tensor.ndim):
        if tensor.nbytes > most_bytes:
            tensor = tensor.narrow(axis, 0, max(tensor.shape[axis] * most_bytes // tensor.nbytes, 1))
    return tensor


def dense_copy(tensor: torch.Tensor) -> torch.Tensor:
    resolved = tensor.detach().resolve_conj().resolve_neg()
    return resolved.to("cpu", copy=True, memory_format=torch.contiguous_format)


def save_tensors(tensors: Mapping[str, torch.Tensor | None], path: Path) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    torch.save(dict(tensors), draft)
    draft.replace(path)
