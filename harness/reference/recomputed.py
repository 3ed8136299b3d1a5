"""How far a softmax may slip in a kernel that rebuilds it for the backward pass, as FlashAttention does.

The reference keeps its weights, which sum to 1, so its score gradients sum to 0 and large terms cancel. A
kernel keeps only each row's log-sum-exp and its output, both rounded. Each function gives the width of the
interval that one such rounding falls in.
"""

import torch

LOG_SUM_SHARE = 1 / 4  # of a step's eps, which also leaves room for fast functions and other algebra
LARGEST_LOG_SUM_ERROR = 2.0**-7  # of a log-sum-exp; unbounded, its exponential would drown every other error


def log_sum_error_width(largest: torch.Tensor, eps: float) -> torch.Tensor:
    """Of each row's log-sum-exp, given its largest score."""
    is_fill = largest == largest.round()  # a row that is masked throughout
    return (
        (largest.abs() * eps * LOG_SUM_SHARE)
        .clamp(max=LARGEST_LOG_SUM_ERROR)
        .masked_fill(is_fill, 0)
        .nan_to_num(0)
    )


def row_sum_error_width(upstream: torch.Tensor, weights: torch.Tensor, axis: int, eps: float) -> torch.Tensor:
    """Of sum(weights * upstream). Taken from the stored output, it is no more exact where it is small."""
    counted = weights != 0
    mean_square = (upstream * counted).square().sum(axis, keepdim=True) / counted.sum(axis, keepdim=True)
    expected = mean_square * weights.square().sum(axis, keepdim=True)
    # The cap is for an upstream gradient that is huge just where the weights are tiny, as a logarithm's is.
    usual = (upstream * weights).square().sum(axis).nanmean()
    return torch.minimum(expected, usual).sqrt().nan_to_num(0, 0, 0) * eps


def underflow_error_width(gradient: torch.Tensor) -> torch.Tensor:
    """Of the score gradients, which go into the next product as float16 and may be subnormal there."""
    return (2 * gradient.abs()).clamp(max=2.0**-24).nan_to_num(0)
