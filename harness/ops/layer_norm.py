import torch.nn.functional as F
from torch import Tensor


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5, dim: int = -1
) -> Tensor:
    return F.layer_norm(x.movedim(dim, -1), (x.shape[dim],), weight, bias, eps).movedim(-1, dim)
