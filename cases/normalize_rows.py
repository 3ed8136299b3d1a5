from torch import Tensor


def normalize_rows(x: Tensor, radius: float) -> Tensor:
    return (radius * x.float() / x.float().norm(dim=-1, keepdim=True)).to(x.dtype)
