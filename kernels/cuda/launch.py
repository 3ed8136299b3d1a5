"""What the wrappers share: argument checks, and the launch shapes that the device helpers expect."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from harness.backends.cuda import CudaKernel

THREADS = 256  # column.cuh's COLUMN_THREADS
WARP = 32
FLOATS = (torch.float16, torch.bfloat16, torch.float32)

_PLACES_PER_THREAD = 4
_MOST_BLOCKS = 2**16


@cache
def kernel(file: str, name: str, *template: object) -> CudaKernel:
    return CudaKernel(Path(__file__).with_name(file), name, template)


def over_places(function: CudaKernel, view: Tensor, args: Sequence[object]) -> None:
    """For a kernel that calls `for_each_place(view, ...)`."""
    blocks = math.ceil(view.numel() / (THREADS * _PLACES_PER_THREAD))
    function.launch(min(blocks, _MOST_BLOCKS), THREADS, args)


def over_columns(function: CudaKernel, view: Tensor, args: Sequence[object]) -> None:
    """For a kernel that starts with `Column column(view)`."""
    batch, features, positions = view.shape
    # Neighbouring threads should read neighbouring addresses, whichever axis those lie along.
    along_features = view.stride(1) == 1 and features >= THREADS
    width = 1 if along_features else min(WARP, 1 << (positions - 1).bit_length())
    function.launch(batch * math.ceil(positions / width), (width, THREADS // width), args)


def expect(
    name: str,
    tensor: Tensor,
    shape: Sequence[int | None] | None = None,
    dtypes: Sequence[torch.dtype] = FLOATS,
) -> None:
    """None in `shape` is any size."""
    if tensor.dtype not in dtypes:
        raise ValueError(f"{name} is {tensor.dtype}; expected {' or '.join(map(str, dtypes))}")
    if shape is None:
        return
    sizes = zip(shape, tensor.shape, strict=False)
    if tensor.dim() != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        expected = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}; expected ({expected})")


def claim_for_writing(name: str, tensor: Tensor) -> None:
    """Refuses what cannot be overwritten safely, and tells autograd about the rest."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires a gradient, and the in-place kernels have no backward")
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride <= reach and tensor.numel():
            raise ValueError(
                f"{name} may overlap itself (strides {tensor.stride()}), so it cannot be written"
            )
        reach += stride * (size - 1)
    torch.autograd.graph.increment_version(tensor)


def three_axes(tensor: Tensor) -> Tensor:
    """Pads or merges the leading axes. Merging copies where their strides do not allow a view."""
    return tensor[(None,) * (3 - tensor.dim())] if tensor.dim() < 3 else tensor.flatten(0, -3)
