"""What a run records: the lines of results.jsonl, and run.json."""

import math
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict

from harness.results.causes import Cause
from harness.results.coverage import Coverage
from harness.text import encodable

FORMAT_VERSION = 2

Stage = Literal["import", "inputs", "reference", "kernel", "comparison"]  # whose code is running
Status = Literal["pass", "warn", "fail", "error", "skip", "xfail"]
SEVERITY: dict[Status, int] = {"skip": 0, "pass": 1, "xfail": 2, "warn": 3, "fail": 4, "error": 5}
FAILING: tuple[Status, ...] = ("fail", "error")

# Upper edges, inclusive, of the ulp histogram's bins. One more bin holds the rest, non-finite errors too.
ULP_BIN_EDGES = (0.0, 0.5, 1.0, 2.0, 4.0, 16.0, 256.0)

Text = Annotated[str, AfterValidator(encodable)]  # from a user's code, so it may hold anything


class Record(BaseModel):
    # Strict JSON has no NaN, so non-finite floats are stored as the strings that pydantic reads back.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class Element(Record):
    index: list[int]
    got: float
    expected: float


class ErrorMap(Record):
    """Where a tensor's error lies. Rows are the leading axes flattened; columns are the last axis."""

    rows: int
    columns: int
    # Largest absolute error of each block, infinite where a non-finite value disagrees.
    cells: list[list[float]]
    cell_rows: int  # elements that one cell spans; the last cells may span fewer
    cell_columns: int


class Stats(Record):
    """One tensor against one reference. Errors are over the elements where both are finite."""

    elements: int
    max_abs: float
    max_rel: float  # over non-zero references
    max_ulp: float  # in units in the last place of the reference, in the tensor's dtype
    rel_rms: float  # RMS error over the reference's RMS; infinite for an error against all zeros
    nonfinite: int = 0
    reference_nonfinite: int = 0
    worst: list[Element] = []  # worst first; a non-finite disagreement is the worst
    ulp_histogram: list[int] | None = None
    error_map: ErrorMap | None = None


class TierResult(Record):
    """One rule on one comparison. `measured` and `limit` are in the unit of its kind."""

    # mismatch: a fraction of the elements. max_rel_rms: a ratio. eager_factor: a multiple of eager's
    # largest error. auto: the whole-tensor score. exact: the fraction that differs, with limit 0.
    kind: Literal["mismatch", "max_rel_rms", "eager_factor", "auto", "exact"]
    measured: float
    limit: float
    holds: bool
    mismatches: int | None = None
    atol: float | None = None
    rtol: float | None = None
    combine: Literal["sum", "max"] = "sum"
    element_score: float | None = None  # auto; absent when a cheaper upper bound settled it
    element_limit: float | None = None
    arithmetic: str | None = None  # auto: the narrow arithmetic that the case allows


class Excerpt(Record):
    """The code around a blamed line, as it was when the point ran."""

    first: int  # the number of the first of `lines`
    blamed: int
    lines: list[str]


class Row(Record):
    """A tensor against a reference, or a finding that belongs to no comparison (`against` is empty)."""

    model_config = ConfigDict(frozen=True)

    status: Status
    tensor: Text = ""
    against: Literal["eager", "host", "unrounded", "same_as", ""] = ""
    reason: Text = ""
    cause: Cause = Cause.NONE
    detail: Text = ""  # a traceback, or a worker's last output
    source: Text = ""  # `file:line` in the kernel, where one is known
    excerpt: Excerpt | None = None  # around `source`
    stage: Stage | None = None  # that an exception or a crash ended
    exception: str = ""  # the name of its type
    exit_code: int | None = None  # of a worker that died; negative for a signal
    requested_bytes: int = 0  # by an allocation that failed, where that is known
    tensor_dtype: str = ""
    oracle: Literal["host", "device", "self", ""] = ""  # where float64 ran; `self` is the kernel's own run
    stats: Stats | None = None
    eager_stats: Stats | None = None  # on host rows: eager's own error against float64
    noise: float | None = None  # on a small tensor's host row: the relative RMS that rounding explains
    tiers: list[TierResult] = []

    @property
    def compared_values(self) -> bool:
        return self.status != "skip" and self.stats is not None and self.stats.elements > 0

    @property
    def about_its_tensor(self) -> str:
        """The reason, for a place that names the tensor already."""
        return self.reason.removeprefix(f"{self.tensor}: ")

    def noting(self, note: str) -> "Row":
        return self.model_copy(update={"reason": self.reason + note})


class Waiver(NamedTuple):
    """A key of a case that changes how much is checked, with one of its values: `mutates`, `x`."""

    key: str
    value: str = ""


class ProbesLeftOut(Record):
    """The names of a declared point's probes that did not run."""

    dropped: list[str] = []  # over the budget, or too costly alone
    excluded: list[str] = []  # by the case's `exclude`


class PointResult(Record):
    """One line of results.jsonl. A point is identified by its id and seed."""

    format: int = FORMAT_VERSION
    # The declared point's index in the whole run, before sharding. Derived points share their parent's.
    order: int = 0
    id: str
    case: str
    op: str
    dtype: str
    shape: str
    dims: dict[str, int | list[int]] = {}
    params: dict[str, Any] = {}
    labels: list[tuple[str, str]] = []  # the id's parts after the dimensions
    seed: int = 0
    probe: str = ""
    backend: str  # cuda; or on a CPU: triton-interpreter, cuda-emulator, cpu (joined by + if several ran)
    file: str = ""  # the case file, relative to the working directory where it lies below it
    line: int = 0
    rerun: str = ""  # a command, quoted for the shell
    inputs_digest: str = ""  # changes when the case would draw other inputs
    fingerprint: str = ""  # changes with the case, its sources, the versions or the device
    checks: list[str] = []  # the contract checks that covered this point
    waivers: list[Waiver] | None = None  # None for a probe, and in format 1
    launches: int | None = None  # Triton and CUDA launches seen in one forward and backward
    torch_ops: int | None = None  # torch operators that computed something in the same run
    repeatable: bool | None = None  # whether a second run gave the same bits
    coverage: Coverage | None = None  # of the kernel's source, on a stand-in
    left_out: ProbesLeftOut | None = None  # on a point that probes start from
    seconds: float = 0.0
    rows: list[Row]

    @property
    def extents(self) -> dict[str, int]:
        """The dimensions, with one that stands for several axes multiplied out."""
        return {name: size if isinstance(size, int) else math.prod(size) for name, size in self.dims.items()}

    @property
    def status(self) -> Status:
        status: Status = "skip"
        for row in self.rows:
            if SEVERITY[row.status] > SEVERITY[status]:
                status = row.status
        return status


class Selection(Record):
    paths: list[str] = []  # as given, relative to the working directory where they lie below it
    keyword: str = ""
    probe: bool = False
    plan: int = 1  # the version of the rules by which probes were chosen and drawn
    seed: int = 0
    shard: tuple[int, int] | None = None  # I of N, counted from 1
    oracle: str = "auto"
    unrounded: str = "off"  # as in a run of format 1
    sanitize: bool = False
    strict: bool = False
    digest: str = ""  # of every selected point before sharding, so shards of one run share it


class Device(Record):
    kind: Literal["cpu", "cuda"]
    name: str
    capability: tuple[int, int] | None = None
    driver: str = ""
    memory_bytes: int = 0
    count: int = 1


class RunInfo(Record):
    """run.json. It is written when a run starts, so a killed run stays `running`."""

    format: int = FORMAT_VERSION
    state: Literal["running", "interrupted", "complete"] = "running"
    command: str = ""
    selection: Selection = Selection()
    planned: int = 0  # points that this run, or this shard, set out to run
    recorded: int = 0  # lines in results.jsonl when the run ended, so that a file cut short later shows
    device: Device
    versions: dict[str, str] = {}
    commit: str = ""
    started: str = ""  # ISO 8601, UTC
    seconds: float = 0.0
