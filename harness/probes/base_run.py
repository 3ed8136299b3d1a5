"""What a run of a declared point shows about it, for probes to start from."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.case.point import Point
from harness.probes.constants import Constants
from harness.probes.neighbourhood import Neighbourhood
from harness.probes.work import Sampler


@dataclass(frozen=True)
class BaseRun:
    around: Neighbourhood  # with no moves yet
    reference: Sampler
    constants: Constants
    on_gpu: bool
    shapes: Mapping[str, tuple[int, ...]]  # of the inputs that are present, and of each `upstream.NAME`
    differentiated: tuple[str, ...]
    made_by_setup: frozenset[str]
    partly_read: tuple[str, ...]  # the inputs of which the reference reads only some elements
    autotune_configs: int
    interpreted: bool
    thorough: bool
    narrowest: bool

    @property
    def point(self) -> Point:
        return self.around.point

    def is_activation(self, name: str) -> bool:
        """Whether no input has more axes. Such tensors meet odd layouts and values more than weights do."""
        most = max(len(shape) for other, shape in self.shapes.items() if other in self.point.case.inputs)
        return len(self.shapes[name]) >= most
