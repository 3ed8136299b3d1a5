"""The built-in inits. Values depend on the tensor's name, its spec, its shape and the seed alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from harness.case.point import Point
from harness.case.schema import Init, Number
from harness.dtypes import FLOATS, dtype_name
from harness.errors import UsageError
from harness.inputs.bits import key_of, uniform_from

# On a GPU, larger tensors are drawn there. Smaller ones get the same values on every back end.
LARGEST_DRAWN_ON_HOST = 1 << 18
CHUNK = 1 << 23


@dataclass
class Chunk:
    """A run of a tensor's elements to fill, and its sources of randomness."""

    spec: Init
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

    def number(self, value: Number | None, default: float = 0) -> float:
        return default if value is None else self.point.number(value)


def _normal(chunk: Chunk) -> torch.Tensor:
    return chunk.normal().mul_(chunk.number(chunk.spec.std)).add_(chunk.number(chunk.spec.mean))


def _uniform(chunk: Chunk) -> torch.Tensor:
    low, high = chunk.number(chunk.spec.low), chunk.number(chunk.spec.high, 1)
    return chunk.uniform().mul_(high - low).add_(low)


def _randint(chunk: Chunk) -> torch.Tensor:
    low, high = int(chunk.number(chunk.spec.low)), int(chunk.number(chunk.spec.high, 2))
    if high <= low:
        raise UsageError(f"randint has nothing to draw: low is {low} and high, which is excluded, is {high}")
    return chunk.uniform().mul_(float(high - low)).long().add_(low).clamp_(max=high - 1)


def _xavier(chunk: Chunk) -> torch.Tensor:
    fan_out, fan_in = (1, 1, *chunk.shape)[-2:]
    return chunk.uniform().mul_(2).sub_(1).mul_(math.sqrt(6 / (fan_in + fan_out)))


def _ramp(chunk: Chunk) -> torch.Tensor:
    return ((31 * chunk.positions() + int(chunk.number(chunk.spec.start))) % 103 - 51).double() / 16


def _outliers(chunk: Chunk) -> torch.Tensor:
    columns = chunk.shape[-1] if chunk.shape else 1
    fraction = chunk.number(chunk.spec.fraction)
    count = max(1, int(columns * fraction)) if fraction else 0
    chosen = uniform_from(torch.arange(columns), chunk.key + 1).argsort()[:count]
    values = _normal(chunk)
    is_outlier = torch.isin(chunk.positions() % columns, chosen.to(values.device))
    return values.masked_fill_(is_outlier, chunk.number(chunk.spec.value))


INITS: dict[str, Callable[[Chunk], torch.Tensor]] = {
    "normal": _normal,
    "uniform": _uniform,
    "randint": _randint,
    "xavier": _xavier,
    "ones": lambda chunk: torch.ones_like(chunk.positions()),
    "zeros": lambda chunk: torch.zeros_like(chunk.positions()),
    "ramp": _ramp,
    "outliers": _outliers,
}


def generator_for(name: str, point: Point) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=key_of(name, point.seed)))


def draw(
    name: str, spec: Init, shape: tuple[int, ...], dtype: torch.dtype, point: Point, device: torch.device
) -> torch.Tensor:
    elements = math.prod(shape)
    on_device = device.type == "cuda" and elements > LARGEST_DRAWN_ON_HOST
    generator = None if on_device else generator_for(name, point)
    values = torch.empty(elements, dtype=dtype, device=device)
    for start in range(0, elements, CHUNK):
        stop = min(start + CHUNK, elements)
        chunk = Chunk(spec, point, shape, key_of(name, point.seed), generator, device, start, stop)
        drawn = INITS[spec.init](chunk)
        if dtype == torch.bool and drawn.is_floating_point():
            drawn = drawn > (0.5 if spec.init == "uniform" else 0)
        values[start:stop] = narrow(drawn, dtype)
    return values.view(shape)


def narrow(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Casts to `dtype`. float8 saturates, where torch's own cast would give NaN or infinity."""
    if values.dtype == dtype:
        return values
    if dtype.is_floating_point and dtype.itemsize == 1:
        largest = FLOATS[dtype_name(dtype)].largest
        values = values.float().clamp(-largest, largest)
    return values.to(dtype)
