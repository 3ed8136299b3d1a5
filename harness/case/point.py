"""A point: one shape, dtype, set of params and seed of a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from harness.case import limits
from harness.case.changes import COMBINED, CallMode, Change, InputChange, Probe, SomeChange, SpreadOffsets
from harness.case.expression import ExpressionError, Names, evaluate
from harness.case.ids import family_of, label, probe_parts
from harness.case.roles import selects
from harness.case.schema import Case, Dim, Input, Layout, Match, Requires
from harness.case.values import Number

APPROXIMATE_MARGIN = 4.0  # times its usual error, that an approximate tensor may have at a derived point


@dataclass(frozen=True)
class Origin:
    """Where a case is written."""

    path: Path  # absolute
    line: int


@dataclass(frozen=True)
class LoadedCase:
    case: Case
    origin: Origin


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
    labels: tuple[tuple[str, str], ...] = ()  # the id's parts after the dimensions, each a name and a value
    probe: Probe | None = None
    instead: "Point | None" = None  # a plainer combination, to try if this one is refused

    @property
    def shape(self) -> str:
        """The dimensions as text: `rows=7-hidden=33`."""
        return "-".join(f"{name}={label(size)}" for name, size in self.dims.items())

    @property
    def id(self) -> str:
        """`rms_norm[bfloat16-rows=7-hidden=33]`, then `@` and the probe's name for a derived point."""
        parts = (self.dtype, self.shape, *map("=".join, self.labels))
        declared = f"{self.case.name}[{'-'.join(filter(None, parts))}]"
        return f"{self.probe.parent or declared}@{self.probe.name}" if self.probe else declared

    @property
    def draw_seed(self) -> int:
        """The seed that its values are drawn from."""
        return self.seed ^ self.probe.seed_mask if self.probe else self.seed

    @property
    def names(self) -> dict[str, Any]:
        """Dimensions, params and `dtype`, by name."""
        return {**self.dims, **self.params, "dtype": self.dtype}

    @property
    def present_inputs(self) -> dict[str, Input]:
        return {name: spec for name, spec in self.case.inputs.items() if name not in self.absent}

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.probe.changes if self.probe else ()

    @property
    def is_called_otherwise(self) -> bool:
        """Whether a probe calls the kernel, or places its tensors, in another way."""
        return bool(self.change(CallMode) or self.change(SpreadOffsets))

    @property
    def repeats_its_parent(self) -> bool:
        """Whether it is a probe that makes its parent's computation, called or placed in another way."""
        return self.is_called_otherwise and not self.is_combination

    @property
    def is_combination(self) -> bool:
        return self.probe is not None and len(self.probe.moves) > 1

    def change(self, kind: type[SomeChange]) -> SomeChange | None:
        """Its probe's change of this kind, if it has one."""
        return next((change for change in self.changes if isinstance(change, kind)), None)

    def changes_to(self, tensor: str) -> list[InputChange]:
        """Its probe's changes to the values of this input."""
        return [each for each in self.changes if isinstance(each, InputChange) and each.tensor == tensor]

    def number(self, value: Number) -> int | float:
        """Computes a number, or an expression over this point's dimensions and params."""
        if not isinstance(value, str):
            return value
        number = evaluate(value, self.names)
        if not isinstance(number, int | float):
            raise ExpressionError(f"`{value}` is {number!r}, which is not a number")
        return number

    def impossibility(self, name: str) -> str | None:
        """Says why this input cannot be drawn here; None if it can."""
        spec = self.case.inputs[name]
        return spec.impossibility(self.number, self.sizes(spec.shape), self.dtype_of(spec.dtype))

    def sizes(self, shape: Sequence[Number]) -> tuple[int, ...]:
        """Computes a declared shape at this point."""
        names = self.names
        sizes: list[int] = []
        for axis in shape:
            size = as_axes(evaluate(axis, names) if isinstance(axis, str) else axis, str(axis))
            sizes += size if isinstance(size, tuple) else [size]
        return tuple(sizes)

    def dtype_of(self, declared: str | None) -> str:
        """The dtype that an input's or an output's `dtype` key stands for at this point."""
        if declared is None or declared == "dtype":
            return self.dtype
        return self.params.get(declared, declared) or self.dtype

    def matches(self, match: Match, tensor: str | None = None) -> bool:
        """Whether the match holds here. One that names `tensor` never does when no tensor is given."""
        return holds(match, self.names, self.probe.name if self.probe else None, tensor)


def holds(match: Match, names: Names, probe: str | None = None, tensor: str | None = None) -> bool:
    for key, listed in match.items():
        if key == "probe":
            found = probe is not None and any(probe_matches(probe, pattern) for pattern in listed)
        elif key == "tensor":
            found = tensor is not None and selects(listed, tensor)
        else:
            found = key in names and names[key] in listed
        if not found:
            return False
    return True


def probe_matches(name: str, pattern: str) -> bool:
    """Whether a probe, or one of its moves, fits a family (`layout`), a name or a glob (`layout:x=*`)."""
    parts = probe_parts(name)
    if len(parts) > 1 and (pattern == COMBINED or any(probe_matches(part, pattern) for part in parts)):
        return True
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(family_of(name), pattern)


def is_size(value: Any) -> bool:
    """Whether it is a valid size. A whole float is, so that `hidden / 2` is one wherever `hidden` is even."""
    return type(value) in (int, float) and 0 <= value <= limits.SIZE and value == int(value)


def as_axes(value: Any, text: str) -> Dim:
    several = isinstance(value, tuple | list)
    if not all(map(is_size, value if several else [value])):
        raise ExpressionError(f"`{text}` is {value!r}, but a size is a whole number, 0 or more")
    return tuple(map(int, value)) if several else int(value)
