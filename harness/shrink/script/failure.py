"""What a script is written from."""

from dataclasses import dataclass

import torch

from harness.case.point import Point
from harness.case.roles import Role, is_gradient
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
    def point(self) -> Point:
        return self.inputs.point

    @property
    def expected(self) -> Expected | None:
        return self.trial.expected if self.trial else None

    @property
    def needs_backward(self) -> bool:
        """An output's value is settled before the backward pass."""
        is_of_an_output = bool(self.row.against) and not is_gradient(self.row.tensor)
        return bool(self.upstream) and not is_of_an_output

    @property
    def tensors(self) -> Tensors:
        given = {name: value for name, value in self.inputs.names.items() if isinstance(value, torch.Tensor)}
        upstream = self.upstream if self.needs_backward else {}
        return given | {Role.UPSTREAM.name_for(name): gradient for name, gradient in upstream.items()}
