"""SwiGLU in NumPy, rounded after the activation, the product, and upstream * up."""

import numpy as np
import torch

import harness


def stepwise(
    gate: np.ndarray, up: np.ndarray, upstream: np.ndarray, dtype: torch.dtype
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    sigmoid = np.exp(-np.logaddexp(0, -gate))
    activation = harness.round_to(gate * sigmoid, dtype)
    gradients = {
        "gate": harness.round_to(upstream * up, dtype) * (sigmoid + gate * sigmoid * (1 - sigmoid)),
        "up": upstream * activation,
    }
    return harness.round_to(activation * up, dtype), gradients
