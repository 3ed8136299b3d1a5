from harness_kernels.triton.bmm import bmm
from torch import Tensor


def through_bmm(matrix: Tensor, x: Tensor, transposed: bool = False, int8: bool = False) -> Tensor:
    return bmm(x[:, None], matrix if transposed else matrix.mT, int8)[:, 0]
