"""Random numbers as a pure function of a key and a position, so that every device gives the same."""

import hashlib

import torch


def key_of(*parts: object) -> int:
    """A 63-bit key that is the same in every process, which `hash` is not."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little") >> 1


def uniform_from(counters: torch.Tensor, key: int) -> torch.Tensor:
    """Turns int64 counters into float64 in (0, 1), by the SplitMix64 mixer."""
    mixed = counters * _signed(0x9E3779B97F4A7C15) + key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= _shift_right(mixed, shift)
        mixed *= _signed(multiplier)
    return _shift_right(mixed, 12).double().add_(0.5).mul_(2.0**-52)


def _signed(value: int) -> int:
    return value - (1 << 64)


def _shift_right(values: torch.Tensor, bits: int) -> torch.Tensor:
    # torch shifts signed integers arithmetically.
    return (values >> bits).bitwise_and_((1 << (64 - bits)) - 1)
