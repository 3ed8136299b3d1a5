"""What a probe does to its parent: plain data, which round-trips through JSON."""

import zlib
from typing import Literal, TypeVar

from harness.case.inits import Named
from harness.case.values import Model

# Goes up whenever the same case gets other probes, or a probe other values. Baselines record it.
PLAN_VERSION = 2
# Each family of probes, with what holds at all of its points, in words for a report.
PROBE_FAMILIES = {
    **dict.fromkeys(("layout", "size", "values"), ""),
    "indices": "indices repeat",
    "lengths": "",
    "draw": "",
    "upstream": "the upstream gradient is scaled",
    "requires_grad": "only some inputs require a gradient",
    "offsets": "element offsets pass 2^31",
    "interleaved": "two forward passes come before a backward",
    "stream": "it runs on a side stream",
    "graph": "it is replayed from a CUDA graph",
    "autotune": "",
    "masked": "masked loads give arbitrary values",
}
Edit = Literal[
    "scale", "shift", "fill", "zero-rows", "full-rows", "spikes", "masked-start", "repeat", "ascending"
]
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


class SpreadOffsets(Model):
    tensor: str


class RealSize(Model):
    dim: str


class CallMode(Model):
    mode: Mode


class AutotuneConfig(Model):
    index: int


InputChange = EditValues | OtherInit | SetLength | Sentinels
Change = InputChange | EditUpstream | SpreadOffsets | RealSize | CallMode | AutotuneConfig
SomeChange = TypeVar("SomeChange", bound=Change)


class Probe(Model):
    """What a derived point changes, beyond its dimensions, layouts and `requires_grad`."""

    name: str  # `family:detail`, such as `layout:x=transposed`
    changes: tuple[Change, ...] = ()
    parent: str = ""  # the id of the declared point; the derived one may have other dimensions
    usual_errors: dict[str, float] = {}  # the parent's relative RMS error, for each approximate tensor

    @property
    def seed_mask(self) -> int:
        """What the run's seed is XORed with, so that each probe draws values of its own."""
        return zlib.crc32(self.name.encode()) >> 1
