"""What a trial needs of a kernel that runs in another process than its references."""

from dataclasses import dataclass, field
from typing import Protocol

import torch

from harness.backends.observers import Schedule
from harness.backends.rounding import Rounding
from harness.dtypes import NumberFormat
from harness.errors import SourceLine
from harness.inputs.assemble import Inputs
from harness.reference.references import Tensors
from harness.trial.kernel_run import KernelRun


@dataclass(frozen=True)
class UnroundedRun:
    """One run's results in float64, and what its `ShadowMemory` saw."""

    tensors: Tensors
    formats: dict[str, NumberFormat]  # as returned
    launches: int
    has_products: bool
    on_the_way: frozenset[int]
    rounded_lines: list[SourceLine]
    computed_in: frozenset[str]
    stores: dict[int, torch.Size] = field(default_factory=dict)  # of each narrow one before a result


class Remote(Protocol):
    def run(self, inputs: Inputs, poison: int, schedule: Schedule | None) -> KernelRun: ...

    def run_unrounded(self, inputs: Inputs, rounding: Rounding) -> UnroundedRun: ...
