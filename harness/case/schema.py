"""A case as the rest of the harness sees it: validated, merged with its op file, in one spelling."""

from typing import Any, Literal

from pydantic import Field

from harness.case.inits import Init, Normal
from harness.case.values import Model, Number, Target

Dim = int | tuple[int, ...]  # a tuple splices in as several axes
Match = dict[str, list[Any]]  # holds when, for every name, the point's value is among those listed
LayoutName = Literal["contiguous", "transposed", "strided", "padded", "offset", "broadcast"]
Layout = LayoutName | tuple[int, ...]  # a tuple is the axes' order in memory, outermost first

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


class Output(Model):
    """With `shape`, a buffer that the harness passes in: poisoned unless `init` is given."""

    init: Init | None = None
    shape: list[Number] | None = None
    dtype: str | None = None
    source: str | None = Field(None, alias="from")
    compare: bool = True
    upstream: Init | Literal[False] = Normal()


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
    multiple_of: int = 1
    min: int = 0
    max: int | None = None
    power_of_two: bool = False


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
    backward: bool | Call = True
    tolerances: list[Tier] = []
    arithmetic: Literal["tf32", "float16", "bfloat16"] | None = None
    approximates: Approximation | None = None
    deterministic: bool = False
    seeds: int = 1
    exclude: list[Match] = []
    known_failures: list[KnownFailure] = []
    requires: Requires = Requires()
    probes: ProbeChoice = ProbeChoice()

    @property
    def calls(self) -> list[Call]:
        return [call for call in (self, self.same_as, self.backward) if isinstance(call, Call)]

    @property
    def helpers(self) -> list[Target]:
        """Its functions that are no kernel and no init."""
        return list(filter(None, (self.reference, self.host_reference, self.setup, self.canonicalize)))
