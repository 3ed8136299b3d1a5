"""Which lanes of a stand-in's answer differ from the GPU's by more than the GPU's own error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from benchmarks.conformance.programs import EXACT, Answer, Program
from harness.dtypes import FLOATS
from harness.measure import ulp


@dataclass(frozen=True)
class Pair:
    """Two answers of one type and size."""

    program: Program
    gpu: Answer
    stand_in: Answer

    @cached_property
    def real(self) -> np.ndarray:
        return self.gpu.numbers()

    @cached_property
    def ours(self) -> np.ndarray:
        return self.stand_in.numbers()

    def differing_lanes(self) -> np.ndarray:
        """An exact operation must give the same bits, but any NaN equals any other."""
        real, ours = self.real, self.ours
        if self.gpu.dtype not in FLOATS:
            return real != ours
        same = (real.view(np.int64) == ours.view(np.int64)) | (np.isnan(real) & np.isnan(ours))
        return ~same if self.program.error is EXACT else ~(same | self._is_within_error())

    def _is_within_error(self) -> np.ndarray:
        error, operands = self.program.error, self.program.floats()
        largest = FLOATS[self.gpu.dtype].largest  # an error of an ulp may be the step from there to infinity
        real, ours = np.clip([self.real, self.ours], -largest, largest)
        size = torch.from_numpy(np.maximum(abs(real), abs(ours)))
        spacing = ulp(size, getattr(torch, self.gpu.dtype)).numpy()
        with np.errstate(all="ignore"):
            allowed = (error.ulps + error.more_ulps(*operands)) * spacing + error.absolute(*operands)
            return (real == ours) | (abs(real - ours) <= allowed)
