"""What passes between the interception of calls and their recorder."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from harness.capturing.naming import Address

PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


@dataclass(frozen=True)
class Callee:
    """What is known of a kernel apart from its arguments."""

    label: str
    address: Callable[[], Address]  # raises `Uncapturable`
    parameters: Callable[[], Sequence[str]]  # the names of its positional ones
    has_backward: bool = False
    grid: tuple[int, ...] | None = None  # of a bare launch


class Call:
    """A call that a case already stands for."""

    def changed_already(self, tensors: Sequence[torch.Tensor]) -> None:
        """Hears of the inputs that were overwritten before the recorder saw the call."""

    def returned(self, result: Any) -> None:
        pass

    def raised(self, error: BaseException | None) -> None:
        pass


def key_of(definition: Any) -> Hashable:
    """A class that is made anew on each step is still one kernel."""
    return definition.__module__, definition.__qualname__
