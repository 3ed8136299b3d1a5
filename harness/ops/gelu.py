import torch.nn.functional as F
from torch import Tensor


def gelu(x: Tensor, approximate: str = "tanh") -> Tensor:
    return F.gelu(x, approximate=approximate)
