"""What a run of a declared point shows about it, for probes to start from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness.case.point import Point, Probe


@dataclass(frozen=True)
class Survey:
    point: Point
    on_gpu: bool
    shapes: Mapping[str, tuple[int, ...]]  # of the inputs that are present, and of each `upstream.NAME`
    differentiated: tuple[str, ...]
    approximate: Mapping[str, float]  # the relative RMS error of each tensor that misses the automatic bound
    autotune_configs: int
    interpreted: bool
    # The elements in the reference's largest tensor at other dimensions; None if it rejects them.
    peak_elements: Callable[[Point], int | None]
    # A fault of shape or layout seldom depends on the dtype. So one dtype gets every probe, and the
    # others get those that range, precision and alignment bear on.
    thorough: bool = True
    narrowest: bool = True

    def derive(self, name: str, settings: Mapping[str, Any] | None = None, **changes: Any) -> Point:
        probe = Probe(name, {"approximate": self.approximate, **(settings or {})}, parent=self.point.id)
        return replace(self.point, probe=probe, **changes)
