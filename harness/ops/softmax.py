from torch import Tensor


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    return x.softmax(dim)
