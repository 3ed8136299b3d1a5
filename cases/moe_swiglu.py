"""Router logits that leave every expert but one without a token."""

import numpy as np


def favour_last_expert(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    logits = rng.uniform(-1, 1, shape)
    logits[..., -1] += 4
    return logits
