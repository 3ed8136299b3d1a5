"""What a probe does to its parent: plain data, which round-trips through JSON."""

import zlib
from typing import Any, Literal, NamedTuple, TypeVar

from harness.case.inits import Named
from harness.case.schema import Dim, Layout
from harness.case.values import Model

# Goes up whenever a probe of the same name gets other values. Baselines record it.
PLAN_VERSION = 2
COMBINED = "combined"  # not a prefix of names: it stands for every probe that makes several moves
# Each family of probes, with what holds at all of its points, in words for a report.
PROBE_FAMILIES = {
    **dict.fromkeys(("params", "size", "layout", "values"), ""),
    "indices": "indices repeat",
    **dict.fromkeys(("lengths", "nan", "draw"), ""),
    "upstream": "the upstream gradient is scaled",
    "requires_grad": "only some inputs require a gradient",
    "offsets": "element offsets pass 2^31",
    "interleaved": "a second forward pass comes before the backward",
    "stream": "the call is on a side stream",
    "graph": "the call is replayed from a CUDA graph",
    "autotune": "",
    "masked": "masked loads give arbitrary values",
    COMBINED: "",
}
Edit = Literal[
    "scale", "shift", "around", "zero-rows", "full-rows", "spikes", "masked-start", "repeat", "ascending",
    "both-signs", "redraw",
]  # fmt: skip
Place = Literal["first", "middle", "last", "all"]
Mode = Literal["interleaved", "stream", "graph", "masked"]


class EditValues(Model):
    tensor: str
    edit: Edit
    amount: int | float


class EditUpstream(Model):
    edit: Edit
    amount: int | float


class OtherInit(Model):
    """An input is drawn by a narrower init, within the domain of its own."""

    tensor: str
    init: Named


class SetLength(Model):
    """One of a row's lengths, or all, takes this value, and the others make up the total."""

    tensor: str
    place: Place
    length: int


class Sentinels(Model):
    tensor: str
    share: float  # of the elements


class PlantNan(Model):
    """One element is NaN, and so must be the results that depend on it."""

    planted_in: str


class PoisonUnread(Model):
    """The elements that the reference never reads are NaN."""

    poisoned: tuple[str, ...]


class SpreadOffsets(Model):
    tensor: str


class RealSize(Model):
    dim: str


class CallMode(Model):
    mode: Mode


class AutotuneConfig(Model):
    index: int


InputChange = EditValues | OtherInit | SetLength | Sentinels
Change = (
    InputChange
    | EditUpstream
    | PlantNan
    | PoisonUnread
    | SpreadOffsets
    | RealSize
    | CallMode
    | AutotuneConfig
)
SomeChange = TypeVar("SomeChange", bound=Change)


class Growth(NamedTuple):
    """How many times the declared point's work a probe is."""

    elements: float = 1.0
    ops: float = 1.0


class Move(Model):
    """One named way to alter a declared point. A probe makes one, or several."""

    name: str
    rank: int = 1  # 0 is the most promising, and 3 the first to be dropped
    # Moves of one factor exclude each other. One with none is always made alone.
    factor: str = ""
    weight: int = 0  # of covering its pairs with other moves; with 0, only fuzzing combines it
    may_hide: bool = False  # what other moves would show, as a size of 1 hides a layout
    changes: tuple[Change, ...] = ()
    sizes: dict[str, Dim] = {}
    background: dict[str, Dim] = {}  # the other dimensions, made small so that a large one is affordable
    params: dict[str, Any] = {}
    layouts: dict[str, Layout] = {}
    requires_grad: dict[str, bool] = {}
    absent: frozenset[str] = frozenset()
    growth: Growth = Growth()


class Probe(Model):
    """Marks a derived point. `name` is its moves' names, as in `size:rows=33+layout:x=transposed`."""

    name: str
    changes: tuple[Change, ...] = ()
    parent: str = ""  # the id of the declared point; the derived one may have other dimensions
    usual_errors: dict[str, float] = {}  # the parent's relative RMS error, for each approximate tensor
    moves: tuple[Move, ...] = ()
    most_steps: int | None = None  # of the Triton interpreter, at a size whose cost was only estimated

    @property
    def seed_mask(self) -> int:
        """What the run's seed is XORed with, so that each probe draws values of its own."""
        return zlib.crc32(self.name.encode()) >> 1
