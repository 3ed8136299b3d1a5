"""A point: one shape, dtype, set of params and seed of a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.case.schema import Case, Dim, Layout, Match, Number, Requires


@dataclass(frozen=True)
class Origin:
    """Where a case is written."""

    path: Path  # absolute
    line: int


@dataclass(frozen=True)
class Probe:
    """What a derived point changes, beyond its dimensions, layouts and `requires_grad`."""

    name: str  # `family:detail`, such as `layout:x=transposed`
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Point:
    case: Case
    origin: Origin
    dtype: str
    dims: Mapping[str, Dim]
    params: Mapping[str, Any]
    seed: int = 0
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # per input; missing: contiguous
    requires_grad: Mapping[str, bool] = field(default_factory=dict)  # per input; missing: true for floats
    absent: frozenset[str] = frozenset()  # optional inputs that are None here
    requires: Requires = field(default_factory=Requires)  # the case's and the row's together
    labels: tuple[str, ...] = ()  # the id's parts after the dimensions: `eps=1e-05`, `x=transposed`
    probe: Probe | None = None

    @property
    def shape(self) -> str:
        """The dimensions as text: `rows=7-hidden=33`."""
        raise NotImplementedError

    @property
    def id(self) -> str:
        """`rms_norm[bfloat16-rows=7-hidden=33]`, then `@` and the probe's name for a derived point."""
        raise NotImplementedError

    @property
    def names(self) -> dict[str, Any]:
        """Dimensions, params and `dtype`, by name."""
        return {**self.dims, **self.params, "dtype": self.dtype}

    def number(self, value: Number) -> int | float:
        """A number, or an expression over this point's dimensions and params."""
        raise NotImplementedError

    def sizes(self, shape: Sequence[Number]) -> tuple[int, ...]:
        """A declared shape at this point."""
        raise NotImplementedError

    def dtype_of(self, declared: str | None) -> str:
        """The dtype that an input's or an output's `dtype` key stands for at this point."""
        raise NotImplementedError

    def matches(self, match: Match, tensor: str | None = None) -> bool:
        """A match that names `tensor` never holds when no tensor is given."""
        raise NotImplementedError
