"""What a script is written from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from harness.case.schema import Case
from harness.inputs.assemble import Inputs
from harness.reference.references import Tensors
from harness.results.records import Row
from harness.trial.expected import Expected
from harness.trial.trial import Trial


@dataclass(frozen=True)
class Failure:
    row: Row
    inputs: Inputs
    upstream: Tensors
    may_run: bool
    trial: Trial | None = None  # None where the kernel does not return

    @property
    def case(self) -> Case:
        return self.inputs.point.case

    @property
    def settings(self) -> Mapping[str, Any]:
        probe = self.inputs.point.probe
        return probe.settings if probe else {}

    @property
    def expected(self) -> Expected | None:
        return self.trial.expected if self.trial else None

    @property
    def needs_backward(self) -> bool:
        """An output's value is settled before the backward pass."""
        is_of_an_output = bool(self.row.against) and not self.row.tensor.startswith("grad.")
        return bool(self.upstream) and not is_of_an_output

    @property
    def tensors(self) -> Tensors:
        given = {name: value for name, value in self.inputs.names.items() if isinstance(value, torch.Tensor)}
        upstream = self.upstream if self.needs_backward else {}
        return given | {f"upstream.{name}": gradient for name, gradient in upstream.items()}
