"""What the step kernels are compared with: the full kernel's answer at the last position of a sequence."""

import torch
from harness_kernels.cuda.embedding import embedding
from harness_kernels.cuda.layer_norm import layer_norm
from harness_kernels.cuda.softmax import softmax
from torch import Tensor

from harness.ops.lookups import position_bias

EARLIER_POSITIONS = 4


def _sequence_ending_in(x: Tensor) -> Tensor:
    return torch.cat([x.new_zeros((*x.shape, EARLIER_POSITIONS)), x[..., None]], -1)


def softmax_of_sequence(x: Tensor) -> Tensor:
    return softmax(_sequence_ending_in(x))[..., -1]


def layer_norm_of_sequence(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float, subtract_mean: bool
) -> Tensor:
    return layer_norm(_sequence_ending_in(x), weight, bias, eps, subtract_mean)[..., -1]


def embedding_of_sequence(ids: Tensor, weight: Tensor) -> Tensor:
    return embedding(_sequence_ending_in(ids), weight)[..., -1]


def position_bias_at_query(
    table: Tensor, keys: int, query: int, max_distance: int, bidirectional: bool
) -> Tensor:
    """From torch, not from the full kernel."""
    return position_bias(table, keys, query + 1, max_distance, bidirectional)[..., -1]
