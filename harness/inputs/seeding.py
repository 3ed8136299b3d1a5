"""Where a random kernel or reference gets its numbers: the global generators, and arguments named `seed`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from harness.inputs.assemble import Inputs, seed_torch
from harness.inputs.bits import key_of

LARGEST_SEED = 2**31 - 1


def seed_generators(inputs: Inputs) -> None:
    """Seeds torch's, and where a kernel may be random Python's and NumPy's, as a wrapper may use those."""
    seed, case = inputs.point.draw_seed, inputs.point.case
    seed_torch(seed, inputs.device)
    if case.random or case.is_held_to_itself:
        random.seed(seed)
        np.random.seed(seed % 2**32)


def drew_since_seeding(inputs: Inputs) -> bool:
    """Whether anything has drawn from what `seed_generators` last seeded for these inputs."""
    states = _states(inputs.device)
    seed_generators(inputs)
    return states != _states(inputs.device)


@contextmanager
def python_generators_kept() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def is_seed(name: str, value: object) -> bool:
    """Whether it is a whole number named `seed` or `*_seed`, or a tensor of them, which may be `seeds`."""
    last = name.lower().rpartition("_")[2]
    if isinstance(value, torch.Tensor):
        return last in ("seed", "seeds") and value.dtype in (torch.int32, torch.int64)
    return last == "seed" and type(value) is int


def seed_names(inputs: Inputs) -> list[str]:
    return [name for name, value in inputs.names.items() if is_seed(name, value)]


def reseeded(inputs: Inputs, side: str, index: int) -> Inputs:
    """Returns the same tensors with other seeds, for the generators and as arguments. No sides share one."""
    key = key_of(side, inputs.point.draw_seed, index)
    seeds = {name: _redrawn(inputs.names[name], key ^ key_of(name)) for name in seed_names(inputs)}
    return replace(inputs, point=replace(inputs.point, seed=key % 2**32), names=inputs.names | seeds)


def with_other_generators(inputs: Inputs) -> Inputs:
    """Returns the same arguments, with another seed for the global generators."""
    return replace(inputs, point=reseeded(inputs, "generators", 0).point)


def _redrawn(seed: int | torch.Tensor, key: int) -> int | torch.Tensor:
    rng = np.random.default_rng(key % 2**63)
    if isinstance(seed, int):
        return int(rng.integers(LARGEST_SEED))
    return torch.as_tensor(rng.integers(LARGEST_SEED, size=seed.shape)).to(seed)


def _states(device: torch.device) -> list[Any]:
    of_torch = [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]
    of_numpy = [np.asarray(part).tobytes() for part in np.random.get_state()]
    return [*(state.numpy().tobytes() for state in of_torch), *of_numpy, random.getstate()]
