"""Inputs and upstream gradients for bitsandbytes' checks."""

import numpy as np
import torch
from torch import Tensor


def mse_gradient(output: Tensor, rng: np.random.Generator) -> Tensor:
    """Of the mean squared error against a normal target."""
    target = torch.from_numpy(rng.standard_normal(tuple(output.shape))).to(output.device)
    return 2 * (output - target) / output.numel()


def quantize_weights(b: Tensor) -> dict[str, Tensor]:
    scales = b.float().abs().amax(0) / 127
    codes = (b.float() / scales.masked_fill(scales == 0, 1)).round()
    return {"codes": codes.to(torch.int8), "scales": scales}
