import torch
from torch import Tensor

from harness.ops.products import FP8_LARGEST


def rms_norm_rope(
    x: Tensor, weight: Tensor | None, cos: Tensor, sin: Tensor, eps: float, out_dtype: torch.dtype
) -> Tensor:
    normed = x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    if weight is not None:
        normed = normed * weight
    partners = torch.stack((-normed[..., 1::2], normed[..., ::2]), -1).flatten(-2)
    rotated = normed * cos + partners * sin
    if out_dtype == torch.float8_e4m3fn:
        # Older versions of torch cast a value past the range to NaN.
        rotated = rotated.clamp(-FP8_LARGEST, FP8_LARGEST)
    return rotated.to(out_dtype)
