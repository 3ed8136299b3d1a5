"""References for matrix products and the quantisers that feed them."""

import torch
import torch.nn.functional as F
from torch import Tensor

import harness

FP8_LARGEST = 448.0


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x, weight, bias)


def bmm(a: Tensor, b: Tensor, int8: bool, dtype: torch.dtype) -> Tensor:
    if not int8:
        return a @ b
    return (_fake_quantize(a, -1, dtype) @ _fake_quantize(b, -2, dtype)).to(a.dtype)


def _fake_quantize(x: Tensor, dim: int, scale_dtype: torch.dtype) -> Tensor:
    x = x.float()
    values = x.detach()
    scale = harness.round_to(values.abs().amax(dim, keepdim=True) / 127, scale_dtype)
    codes = (values / scale.masked_fill(scale == 0, 1)).round().clamp(-127, 127)
    return x + (codes * scale - values)


def quantize_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-12) / FP8_LARGEST
    # Older versions of torch cast a value past the range to NaN.
    return (x.float() / scale).clamp(-FP8_LARGEST, FP8_LARGEST).to(torch.float8_e4m3fn), scale
