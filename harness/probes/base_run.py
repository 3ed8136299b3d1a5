"""What a run of a declared point shows about it, for probes to start from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from harness.case.changes import Change, Probe
from harness.case.formulas import Formulas
from harness.case.point import Point
from harness.case.schema import Dim


@dataclass(frozen=True)
class BaseRun:
    point: Point
    on_gpu: bool
    shapes: Mapping[str, tuple[int, ...]]  # of the inputs that are present, and of each `upstream.NAME`
    differentiated: tuple[str, ...]
    usual_errors: Mapping[str, float]  # the relative RMS error of each tensor that misses the automatic bound
    autotune_configs: int
    interpreted: bool
    # The elements in the reference's largest tensor at other dimensions; None if it rejects them.
    peak_elements: Callable[[Point], int | None]
    # A fault of shape or layout seldom depends on the dtype. So one dtype gets every probe, and the
    # others get those that range, precision and alignment bear on.
    thorough: bool = True
    narrowest: bool = True

    @cached_property
    def _formulas(self) -> Formulas:
        return Formulas(self.point)

    def resized(self, dims: Mapping[str, Dim], varied: str) -> Point | None:
        """With the dimensions and params that the case computes from others computed again."""
        return self._formulas.applied(replace(self.point, dims=dims), keep=[varied])

    def peak_at(self, dims: Mapping[str, Dim], varied: str) -> int | None:
        point = self.resized(dims, varied)
        return self.peak_elements(point) if point else None

    def derive_at(self, name: str, dims: Mapping[str, Dim], varied: str, *changes: Change) -> Iterator[Point]:
        if point := self.resized(dims, varied):
            yield self.derive(name, *changes, dims=point.dims, params=point.params)

    def derive(self, name: str, *changes: Change, **fields: Any) -> Point:
        """Returns the declared point with these changes, and with these of its `fields` replaced."""
        probe = Probe(
            name=name,
            changes=changes,
            parent=self.point.id,
            usual_errors=dict(self.usual_errors),
        )
        return replace(self.point, probe=probe, **fields)
