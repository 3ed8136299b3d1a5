"""The built-in inits. Values depend on the tensor's name, its spec, its shape and the seed alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harness.backends.transfers import sent_to
from harness.case.changes import SetLength
from harness.case.inits import (
    Distinct,
    Gaussian,
    Init,
    Integers,
    LogSigmoid,
    LogUniform,
    Mask,
    Normal,
    Ones,
    Outliers,
    Ragged,
    Ramp,
    RandInt,
    Softmax,
    Sorted,
    Uniform,
    Xavier,
    Zeros,
)
from harness.case.point import Point
from harness.codes import FP4, WIDE_UNSIGNED, from_numbers
from harness.dtypes import number_format
from harness.errors import UsageError
from harness.inputs.bits import key_of, uniform_from
from harness.inputs.structures import distinct, ragged

# On a GPU, larger tensors are drawn there. Smaller ones get the same values on every back end.
LARGEST_DRAWN_ON_HOST = 1 << 18
CHUNK = 1 << 23


@dataclass
class Chunk:
    """A run of a tensor's elements to fill, and its sources of randomness."""

    point: Point
    shape: tuple[int, ...]
    key: int
    generator: np.random.Generator | None  # None: draw on the device
    device: torch.device
    start: int
    stop: int

    def positions(self) -> torch.Tensor:
        return torch.arange(self.start, self.stop, device="cpu" if self.generator else self.device)

    def uniform(self) -> torch.Tensor:
        if self.generator:
            return torch.from_numpy(self.generator.random(self.stop - self.start))
        return uniform_from(self.positions(), self.key)

    def normal(self) -> torch.Tensor:
        # Not torch.randn: its values differ between instruction sets, and between GPU models.
        if self.generator:
            return torch.from_numpy(self.generator.standard_normal(self.stop - self.start))
        return self.uniform().mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))


def _normal(chunk: Chunk, init: Gaussian) -> torch.Tensor:
    return chunk.normal().mul_(chunk.point.number(init.std)).add_(chunk.point.number(init.mean))


def _uniform(chunk: Chunk, init: Uniform) -> torch.Tensor:
    low, high = init.bounds(chunk.point.number)
    return chunk.uniform().mul_(high - low).add_(low)


def _log_uniform(chunk: Chunk, init: LogUniform) -> torch.Tensor:
    low, high = init.bounds(chunk.point.number)
    return chunk.uniform().mul_(math.log(high / low)).exp_().mul_(low)


def _randint(chunk: Chunk, init: Integers) -> torch.Tensor:
    low, high = map(int, init.bounds(chunk.point.number))
    if high > 1 << 63:  # uint64, held as the int64 with the same bits
        step = max((high - low) >> 53, 1)
        steps = chunk.uniform().mul_(float((high - low) // step)).long()
        return steps * step + chunk.positions() % step + as_int64(low)
    return chunk.uniform().mul_(float(high - low)).long().add_(low).clamp_(max=high - 1)


def _xavier(chunk: Chunk, init: Xavier) -> torch.Tensor:
    fan_out, fan_in = (1, 1, *chunk.shape)[-2:]
    return chunk.uniform().mul_(2).sub_(1).mul_(math.sqrt(6 / (fan_in + fan_out)))


def _ramp(chunk: Chunk, init: Ramp) -> torch.Tensor:
    return ((31 * chunk.positions() + int(chunk.point.number(init.start))) % 103 - 51).double() / 16


def _outliers(chunk: Chunk, init: Outliers) -> torch.Tensor:
    columns = chunk.shape[-1] if chunk.shape else 1
    fraction = chunk.point.number(init.fraction)
    count = max(1, int(columns * fraction)) if fraction else 0
    chosen = uniform_from(torch.arange(columns), chunk.key + 1).argsort()[:count]
    values = _normal(chunk, init)
    is_outlier = torch.isin(chunk.positions() % columns, sent_to(values.device, chosen))
    return values.masked_fill_(is_outlier, chunk.point.number(init.value))


DRAWS: dict[type[Init], Callable[[Chunk, Any], torch.Tensor]] = {
    Normal: _normal,
    Uniform: _uniform,
    RandInt: _randint,
    Xavier: _xavier,
    Ones: lambda chunk, _: torch.ones_like(chunk.positions()),
    Zeros: lambda chunk, _: torch.zeros_like(chunk.positions()),
    Ramp: _ramp,
    Outliers: _outliers,
    LogSigmoid: lambda chunk, init: torch.nn.functional.logsigmoid(_normal(chunk, init)),
    LogUniform: _log_uniform,
    Mask: lambda chunk, init: chunk.uniform() < chunk.point.number(init.fraction),
}


def generator_for(name: str, point: Point) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=key_of(name, point.draw_seed)))


def draw(
    name: str, init: Init, shape: tuple[int, ...], dtype: torch.dtype, point: Point, device: torch.device
) -> torch.Tensor:
    if reason := init.impossibility(point.number, shape):
        raise UsageError(f"`{name}` cannot be drawn: {reason}")
    if dtype == FP4 or (dtype.is_complex and not isinstance(init, Ones)):
        doubled = (*shape[:-1], 2 * math.prod(shape[-1:]))
        parts = draw(name, init, doubled, torch.float32 if dtype == FP4 else dtype.to_real(), point, device)
        return from_numbers(parts.view(*shape, 2), dtype).view(shape)
    match init:
        case Ragged():
            pinned = next((each for each in point.changes_to(name) if isinstance(each, SetLength)), None)
            values = ragged(init, point.number, shape, generator_for(name, point), pinned)
        case Distinct():
            values = distinct(init, point.number, shape, generator_for(name, point))
        case Sorted(low=low, high=high):
            values = _by_element(name, RandInt(low=low, high=high), shape, torch.int64, point, device)
            values = values.sort().values
        case Softmax(std=std):
            values = _by_element(name, Normal(std=std), shape, torch.float64, point, device).softmax(-1)
        case _:
            return _by_element(name, init, shape, dtype, point, device)
    return sent_to(device, narrow(values, dtype))


def _by_element(
    name: str, init: Init, shape: tuple[int, ...], dtype: torch.dtype, point: Point, device: torch.device
) -> torch.Tensor:
    elements = math.prod(shape)
    on_device = device.type == "cuda" and elements > LARGEST_DRAWN_ON_HOST
    generator = None if on_device else generator_for(name, point)
    values = torch.empty(elements, dtype=dtype, device=device if on_device else "cpu")
    for start in range(0, elements, CHUNK):
        stop = min(start + CHUNK, elements)
        chunk = Chunk(point, shape, key_of(name, point.draw_seed), generator, device, start, stop)
        drawn = DRAWS[type(init)](chunk, init)
        if dtype == torch.bool and drawn.is_floating_point():
            drawn = drawn > (0.5 if isinstance(init, Uniform) else 0)
        values[start:stop] = narrow(drawn, dtype)
    return sent_to(device, values).view(shape)


def narrow(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Casts to `dtype`. float8 saturates, where torch's own cast would give NaN or infinity."""
    if values.dtype == dtype:
        return values
    if (number := number_format(dtype)).is_coded:
        return from_numbers(values, dtype)
    if number.is_storage_only:
        values = values.float().clamp(-number.largest, number.largest)
    # A negative float becomes one unsigned integer on a CPU, and another on a GPU.
    return (values.long() if dtype in WIDE_UNSIGNED else values).to(dtype)


def as_given(values: torch.Tensor, dtype: torch.dtype, axes: int) -> torch.Tensor:
    """Casts a file's or a function's tensor. Bytes are fp4 or e8m0 codes, and pairs complex numbers."""
    if number_format(dtype).is_coded and values.dtype == torch.uint8:
        return values.view(dtype)
    if dtype.is_complex and not values.is_complex() and values.shape[axes:] == (2,):
        return from_numbers(values, dtype)
    if dtype == FP4 != values.dtype and math.prod(values.shape[-1:]) % 2:
        raise UsageError(f"fp4 packs values in pairs, and the shape {list(values.shape)} leaves one over")
    return narrow(values.resolve_conj(), dtype)


def as_int64(number: int) -> int:
    """Returns the int64 that has a uint64's bits."""
    return number - (number >> 63 << 64) if number > 0 else number
