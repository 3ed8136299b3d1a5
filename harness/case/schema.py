"""A case as the rest of the harness sees it: validated, merged with its op file, in one spelling.

Code is named by a target: `/absolute/file.py:name`, `package.module:name` or `torch.ops.ns.name`.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Number = int | float | str  # a string is an expression
Dim = int | tuple[int, ...]  # a tuple splices in as several axes
Match = dict[str, list[Any]]  # holds when, for every name, the point's value is among those listed
LayoutName = Literal["contiguous", "transposed", "strided", "padded", "offset", "broadcast"]
Layout = LayoutName | tuple[int, ...]  # a tuple is the axes' order in memory, outermost first

FORMAT_VERSION = 1
PROBE_FAMILIES = (
    "layout",
    "size",
    "values",
    "indices",
    "upstream",
    "requires_grad",
    "offsets",
    "interleaved",
    "stream",
    "graph",
    "autotune",
    "masked",
)
INIT_KEYS = {  # each built-in init, with the keys that it reads
    "normal": ("mean", "std"),
    "uniform": ("low", "high"),
    "randint": ("low", "high"),
    "xavier": (),
    "ones": (),
    "zeros": (),
    "ramp": ("start",),
    "outliers": ("mean", "std", "fraction", "value"),
    "file": ("path", "key"),
}


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


class Init(Model):
    """How a tensor's values are drawn."""

    init: str = "normal"  # normal, uniform, randint, xavier, ones, zeros, ramp, outliers, file, or a target
    mean: Number = 0
    std: Number = 1
    low: Number | None = None  # uniform: 0 and 1 by default; randint: 0, and `high` is excluded
    high: Number | None = None
    start: Number = 0  # ramp: ((31 * i + start) % 103 - 51) / 16
    fraction: Number = 0.125  # outliers: normal, with this share of the columns set to `value`
    value: Number = 6.0
    path: str | None = None
    key: str | None = None


class Input(Init):
    shape: list[Number] = []
    dtype: str | None = None  # a dtype, or the name of a param that holds one; None is the point's
    layout: list[Layout] = ["contiguous"]
    requires_grad: list[bool] | None = None  # None: true for floats
    optional: bool = False
    absent: bool = False  # None at every point
    parameter: str | None = None
    exact: bool = False


class Output(Init):
    """With `shape`, a buffer that the harness passes in: poisoned unless `init` is given."""

    init: str | None = None  # type: ignore[assignment]
    shape: list[Number] | None = None
    dtype: str | None = None
    source: str | None = Field(None, alias="from")
    compare: bool = True
    upstream: Init | Literal[False] = Init()


class Built(Model):
    build: str


class BareTriton(Model):
    triton: str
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

    kernel: str | Built | BareTriton | BareCuda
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
    reference: str | None = None
    host_reference: str | None = None
    same_as: Call | None = None
    inputs: dict[str, Input]
    setup: str | None = None
    canonicalize: str | None = None
    # Per row, the choices for each dimension, param and `dtype` that it sets, and its `requires`.
    # A dimension that is a string is an expression; so is a param that starts with $.
    shapes: list[dict[str, Any]] = [{}]
    dtypes: list[str] = ["float32"]
    params: dict[str, list[Any]] = {}
    dims: dict[str, DimLimits] = {}
    backward: bool | Call = True
    tolerances: list[Tier] = []
    arithmetic: Literal["tf32", "float16"] | None = None
    deterministic: bool = False
    seeds: int = 1
    exclude: list[Match] = []
    known_failures: list[KnownFailure] = []
    requires: Requires = Requires()
    probes: ProbeChoice = ProbeChoice()
