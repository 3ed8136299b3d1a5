"""A case as the rest of the harness sees it: validated, merged with its op file, in one spelling."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from harness.case.inits import Evaluate, Init, Normal
from harness.case.values import Model, Number, Target
from harness.dtypes import DTYPES

Dim = int | tuple[int, ...]  # a tuple splices in as several axes
Match = dict[str, list[Any]]  # holds when, for every name, the point's value is among those listed
LayoutName = Literal["contiguous", "transposed", "strided", "padded", "offset", "broadcast", "channels_last"]


class Strides(Model):
    """Strides and a storage offset, in elements. A stride grows where a larger shape would overlap."""

    strides: tuple[int, ...]
    offset: int = 0


Layout = LayoutName | tuple[int, ...] | Strides  # a tuple is the axes' order in memory, outermost first
# Probes also try `permuted`, an order that they work out from the number of axes.
ProbedLayout = LayoutName | Literal["permuted"]

FORMAT_VERSION = 1


class Input(Model):
    init: Init = Normal()
    shape: list[Number] = []
    dtype: str | None = None  # a dtype, or the name of a param that holds one; None is the point's
    layout: list[Layout] = ["contiguous"]
    requires_grad: list[bool] | None = None  # None: true for floats
    optional: bool = False
    absent: bool = False  # None at every point
    parameter: str | None = None
    exact: bool = False
    sentinel: Number | None = None  # some elements hold it
    accepts: list[ProbedLayout] | None = None  # None: the case's

    def impossibility(self, number: Evaluate, shape: Sequence[int], dtype: str) -> str | None:
        """Says why it cannot be drawn at this shape and dtype; None if it can."""
        if reason := self.init.impossibility(number, shape):
            return reason
        marks = () if self.sentinel is None else (number(self.sentinel),)
        for value in (*self.init.extremes(number, shape), *marks):
            if "int" not in dtype:
                return f"{'`sentinel`' if marks else 'this init'} needs an integer `dtype`, not {dtype}"
            if value % 1 or int(value) not in _whole_numbers(dtype):
                return f"{dtype} cannot hold {value}"
        return None


def _whole_numbers(dtype: str) -> range:
    count = 1 << DTYPES[dtype].bits
    return range(count) if dtype.startswith("uint") else range(-count // 2, count // 2)


class Output(Model):
    """With `shape`, a buffer that the harness passes in: poisoned unless `init` is given."""

    init: Init | None = None
    shape: list[Number] | None = None
    dtype: str | None = None
    source: str | None = Field(None, alias="from")
    compare: bool = True
    scaled_by: str | None = None  # the output that holds its blocks' scales
    upstream: Init | Literal[False] = Normal()
    upstream_layout: list[Layout] = ["contiguous"]


class Built(Model):
    build: Target


class BareTriton(Model):
    triton: Target
    grid: list[Number]


class BareCuda(Model):
    cuda: str  # /absolute/file.cu:name
    template: list[Any] = []
    grid: list[Number]
    block: list[Number]
    shared_bytes: Number = 0
    options: list[str] = []


class Call(Model):
    """A kernel and how to call it. In `args`, `kwargs` and `template`, a leading $ starts an expression."""

    kernel: Target | Built | BareTriton | BareCuda
    args: list[Any] | None = None
    kwargs: dict[str, Any] = {}
    # In return order; None marks a returned value to ignore. Empty: `out`, or `out0`, `out1`, ...
    # Under `backward` each name is `grad.NAME`.
    outputs: list[tuple[str, Output] | None] = []
    mutates: list[str] = []


class Tier(Model):
    atol: Number | None = None
    rtol: Number | None = None
    max_mismatch: float = 0.0
    combine: Literal["sum", "max"] = "sum"
    max_rel_rms: Number | None = None
    eager_factor: Number | None = None
    auto: bool = False
    tensors: list[str] = Field([], alias="for")  # forward, backward, an output's name, grad.NAME; empty: all
    against: list[Literal["eager", "host", "same_as"]] = []  # empty: eager and host
    when: Match = {}


class DimLimits(Model):
    multiple_of: int | str = 1  # a string is an expression
    min: int | str = 0
    max: int | str | None = None
    power_of_two: bool = False


class Span(Model):
    """The numbers that a param may take, with both ends."""

    min: Number
    max: Number


class Requires(Model):
    cuda: bool = False
    capability: tuple[int, int] | None = None
    packages: tuple[str, ...] = ()  # import names, each with an optional version range: `triton>=3.7`

    def as_written(self) -> list[str]:
        device = ["sm_{}{}".format(*self.capability)] if self.capability else ["cuda"] * self.cuda
        return [*device, *self.packages]

    def __or__(self, other: "Requires") -> "Requires":
        return Requires(
            cuda=self.cuda or other.cuda,
            capability=max(filter(None, (self.capability, other.capability)), default=None),
            packages=tuple(dict.fromkeys((*self.packages, *other.packages))),
        )


class Approximation(Model):
    """How far a kernel's maths differs from its reference's by design."""

    max_rel_rms: float
    reason: str


class KnownFailure(Model):
    match: Match
    reason: str
    device: Literal["cpu", "cuda"] | None = None


class ProbeChoice(Model):
    """Patterns over probe names: a family (`layout`), or a glob (`layout:x=*`)."""

    only: list[str] | None = None
    skip: list[str] = []


class Case(Call):
    version: int = FORMAT_VERSION
    name: str
    description: str = ""
    op: str
    reference: Target | None = None
    host_reference: Target | None = None
    same_as: Call | None = None
    inputs: dict[str, Input]
    setup: Target | None = None
    canonicalize: Target | None = None
    # Per row, the choices for each dimension, param and `dtype` that it sets, and its `requires`.
    # A dimension that is a string is an expression; so is a param that starts with $.
    shapes: list[dict[str, Any]] = [{}]
    dtypes: list[str] = ["float32"]
    params: dict[str, list[Any]] = {}
    dims: dict[str, DimLimits] = {}
    domains: dict[str, Span | list[Any]] = {}  # by param
    backward: bool | Call = True
    tolerances: list[Tier] = []
    arithmetic: Literal["tf32", "float16", "bfloat16"] | None = None
    approximates: Approximation | None = None
    deterministic: bool = False
    must_launch: bool = False
    pose: bool = True
    random: bool = False
    seeds: int = 1
    exclude: list[Match] = []
    known_failures: list[KnownFailure] = []
    requires: Requires = Requires()
    probes: ProbeChoice = ProbeChoice()
    accepts: list[ProbedLayout] | None = None  # None: every layout

    def layouts_accepted(self, tensor: str) -> list[ProbedLayout] | None:
        """Returns the layouts that an input or an upstream gradient is meant to come in; None for all."""
        own = self.inputs[tensor].accepts if tensor in self.inputs else None
        return own or self.accepts

    def takes(self, tensor: str, layout: str) -> bool:
        accepted = self.layouts_accepted(tensor)
        return accepted is None or layout in accepted

    @property
    def is_held_to_itself(self) -> bool:
        return not (self.reference or self.host_reference or self.same_as)

    @property
    def calls(self) -> list[Call]:
        return [call for call in (self, self.same_as, self.backward) if isinstance(call, Call)]

    @property
    def helpers(self) -> list[Target]:
        """Its functions that are no kernel and no init."""
        return list(filter(None, (self.reference, self.host_reference, self.setup, self.canonicalize)))
