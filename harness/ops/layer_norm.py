import torch.nn.functional as F
from torch import Tensor


def layer_norm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    dim: int = -1,
    subtract_mean: bool = True,
) -> Tensor:
    normalize = F.layer_norm if subtract_mean else F.rms_norm
    normed = normalize(x.float().movedim(dim, -1), (x.shape[dim],), eps=eps)
    scaled = normed if weight is None else normed * weight
    return (scaled if bias is None else scaled + bias).movedim(-1, dim).to(x.dtype)
