"""Random numbers as a pure function of a key and a position, so that every device gives the same."""

import hashlib
from typing import Any

import torch

Array = Any  # a NumPy array, or a tensor on a GPU: only what the two have in common may be used


def key_of(*parts: object) -> int:
    """A 63-bit key that is the same in every process, which `hash` is not."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 1


def as_array(tensor: torch.Tensor) -> Array:
    """Returns a view with at least one axis; NumPy's on a CPU, where its integer ops are far quicker."""
    tensor = (tensor if tensor.ndim else tensor[None]).detach().resolve_neg()
    return tensor.numpy() if tensor.is_cpu else tensor


def uniform_from(counters: torch.Tensor, key: int) -> torch.Tensor:
    """Turns int64 counters into float64 in (0, 1)."""
    top_bits = torch.as_tensor(_shift_right(_mixed(as_array(counters), key), 12), device=counters.device)
    return top_bits.double().add_(0.5).mul_(2.0**-52).view(counters.shape)


def scale_by_centred(values: Array, counters: Array, key: int) -> Array:
    """Multiplies `values` in place by `uniform_from` less a half, and returns them."""
    centred = _mixed(counters, key)
    centred ^= _signed(1 << 63)
    values *= centred
    values *= 2.0**-64
    return values


def _mixed(counters: Array, key: int) -> Array:
    """SplitMix64's mixer."""
    mixed = counters * _signed(0x9E3779B97F4A7C15)
    mixed += key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= _shift_right(mixed, shift)
        mixed *= _signed(multiplier)
    return mixed


def _signed(value: int) -> int:
    return value - (1 << 64)


def _shift_right(values: Array, bits: int) -> Array:
    shifted = values >> bits
    shifted &= (1 << (64 - bits)) - 1  # signed integers are shifted arithmetically
    return shifted
