"""A call's sizes and strides, as a case writes them."""

import math
from collections.abc import Mapping

import torch

from harness.api.describe import guessed_limits
from harness.case.schema import Layout, Strides
from harness.inputs.layouts import dense_strides

USUAL_MULTIPLE = 8


def layout_of(tensor: torch.Tensor) -> Layout:
    """Returns the plainest layout with the tensor's strides, and with its alignment."""
    offset = int(tensor.storage_offset()) % max(16 // tensor.itemsize, 1)
    if tensor.is_contiguous() or not tensor.numel():
        return "offset" if offset else "contiguous"
    order = sorted(range(tensor.ndim), key=tensor.stride().__getitem__, reverse=True)
    dense = dense_strides([tensor.shape[axis] for axis in order])
    if not offset and all(
        tensor.stride(axis) == step or tensor.shape[axis] == 1
        for axis, step in zip(order, dense, strict=True)
    ):
        return tuple(order)
    return Strides(strides=tensor.stride(), offset=offset)


def tied_axes(dims: Mapping[int, str], tensors: Mapping[str, torch.Tensor]) -> dict[int, str]:
    """Returns each size as it is written. A last axis that is two or three times another stays so."""
    axes = dict(dims)
    widths = sorted({each.shape[-1] for each in tensors.values() if each.ndim} & dims.keys())
    for width in widths:
        for factor in (2, 3):
            if width % factor == 0 and width // factor in widths:
                axes[width] = f"{factor} * {axes[width // factor]}"
    return axes


def size_limits(tensors: Mapping[str, torch.Tensor], dims: Mapping[int, str]) -> dict[str, dict[str, int]]:
    """Returns what other sizes must keep to. No reference can tell that a width must be even, say."""
    limits = guessed_limits(tensors, dims)
    for width in {each.shape[-1] for each in tensors.values() if each.ndim > 1} & dims.keys():
        if (step := math.gcd(width, USUAL_MULTIPLE)) > 1:
            limits[dims[width]]["multiple_of"] = step
    stated = {name: {key: value for key, value in own.items() if value} for name, own in limits.items()}
    return {name: own for name, own in stated.items() if own}
