import numpy as np
from torch import Tensor


def causal_unless_bidirectional(output: Tensor, bidirectional: bool, rng: np.random.Generator) -> np.ndarray:
    """A decoder's attention sends no gradient to a key that lies after its query."""
    upstream = rng.standard_normal(tuple(output.shape))
    return upstream if bidirectional else np.triu(upstream)
