"""Small kernels of a decoding loop. Buffers are (batch, features, positions). Forward only."""

import torch
from torch import Tensor

from .launch import claim_for_writing, expect, kernel, over_places, three_axes
from .pointwise import fill


def write_position(cache: Tensor, value: Tensor, position: int) -> Tensor:
    column = _select("cache", cache, position)
    expect("value", value, column.shape, [cache.dtype])
    claim_for_writing("cache", cache)
    fill(column, "copy", value)
    return cache


def read_position(cache: Tensor, position: int) -> Tensor:
    column = _select("cache", cache, position)
    return fill(cache.new_empty(column.shape), "copy", column)


def grow_buffer(cache: Tensor, extra: int) -> Tensor:
    """A copy with `extra` more positions, which are zero."""
    expect("cache", cache, (None, None, None))
    if extra < 0:
        raise ValueError(f"extra is {extra}; a buffer cannot shrink")
    batch, features, positions = cache.shape
    grown = cache.new_empty((batch, features, positions + extra))
    fill(grown[..., :positions], "copy", cache)
    fill(grown[..., positions:], "copy", 0.0)
    return grown


def add_to_slot(counts: Tensor, slot: int, amount: int) -> Tensor:
    expect("counts", counts, (None,), [torch.int32])
    _expect_index("slot", slot, len(counts))
    claim_for_writing("counts", counts)
    kernel("decoding.cu", "add_to_slot").launch(1, 1, [counts[slot], amount])
    return counts


def has_nan_inf(x: Tensor, flag: Tensor) -> Tensor:
    """Sets the bool `flag` of shape (1,) if x holds a NaN or an infinity, and otherwise leaves it."""
    expect("x", x)
    expect("flag", flag, (1,), [torch.bool])
    claim_for_writing("flag", flag)
    view = three_axes(x)
    over_places(kernel("decoding.cu", "has_nan_inf", x.dtype), view, [view, flag])
    return flag


def penalize_logits(
    logits: Tensor, counts: Tensor, temperature: float, frequency_penalty: float, presence_penalty: float
) -> Tensor:
    expect("logits", logits)
    expect("counts", counts, logits.shape, [torch.int32])
    out = logits.new_empty(logits.shape)
    return fill(out, "penalize", logits, counts, temperature, frequency_penalty, presence_penalty)


def _select(name: str, buffer: Tensor, position: int) -> Tensor:
    expect(name, buffer, (None, None, None))
    _expect_index("position", position, buffer.shape[2])
    return buffer[..., position]


def _expect_index(name: str, index: int, length: int) -> None:
    if not -length <= index < length:
        raise ValueError(f"{name} {index} is outside a length of {length}")
