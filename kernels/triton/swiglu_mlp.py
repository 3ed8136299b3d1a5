"""LLaMA's feed-forward block, from the product and SwiGLU kernels."""

from torch import Tensor

from .bmm import bmm
from .swiglu import swiglu
from .tiles import as_rows


def swiglu_mlp(x: Tensor, w1: Tensor, w2: Tensor, w3: Tensor) -> Tensor:
    """The weights are (out, in), as in nn.Linear, and are read through transposed views."""
    rows = as_rows(x)
    hidden = swiglu(bmm(rows, w1.mT), bmm(rows, w2.mT))
    return bmm(hidden, w3.mT).view(*x.shape[:-1], len(w3))
