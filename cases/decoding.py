import numpy as np
import torch
from torch import Tensor


def plant(
    x: Tensor, flag: Tensor, planted: float, already_set: bool, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Hides one value at a random place in x."""
    x = x.clone(memory_format=torch.contiguous_format)
    if x.numel():
        x.view(-1)[rng.integers(x.numel())] = planted
    return {"x": x, "flag": torch.full_like(flag, already_set)}
