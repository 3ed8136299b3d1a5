"""Says whether one tensor holds another's values, as they are or rescaled."""

import torch

from harness.codes import as_numbers
from harness.dtypes import number_format

FEWEST_FOR_A_FIT = 16  # elements; among fewer, a line may fit by chance


def numbers_of(tensor: torch.Tensor) -> torch.Tensor:
    return as_numbers(tensor.detach()).double().flatten().nan_to_num(0, 0, 0)


def is_constant(tensor: torch.Tensor) -> bool:
    numbers = numbers_of(tensor)
    return len(numbers) > 1 and bool((numbers == numbers[0]).all())


def is_nearly(tensor: torch.Tensor, source: torch.Tensor, roundings: float = 2) -> bool:
    own, number = numbers_of(tensor), number_format(tensor.dtype)
    other, slack = numbers_of(source).to(own), roundings * number.eps if number.is_arithmetic else 0.0
    return other.shape == own.shape and bool((other - own).norm() <= slack * own.norm())


def is_rescaled(tensor: torch.Tensor, source: torch.Tensor, roundings: float = 2) -> bool:
    """Whether it is `a * source + b`. In 16 bits that is too near to what a norm does to be told."""
    if tensor.dtype not in (torch.float32, torch.float64) or not source.is_floating_point():
        return False
    own = numbers_of(tensor)
    other = numbers_of(source).to(own)
    if own.shape != other.shape or len(other.unique()) < FEWEST_FOR_A_FIT:
        return False
    other = other - other.mean()
    return is_nearly(tensor, own.mean() + other * (own @ other) / (other @ other), roundings)
