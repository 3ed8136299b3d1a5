"""What of a kernel's source a point reached on a CPU stand-in, and what it could have reached."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

# line: it ran. true, false: a condition on it came out so. masked: an access on it had a lane switched off.
# repeated: a loop on it went round more than once.
Event = Literal["line", "true", "false", "masked", "repeated"]
_Packed = dict[str, dict[Event, str]]  # lines as "3-7,12", by file and event


class Site(NamedTuple):
    file: str
    event: Event
    line: int


class Coverage(BaseModel):
    """Covers only functions that ran. On the CUDA emulator, its lines are those of conditions and loops."""

    hits: _Packed = {}
    misses: _Packed = {}

    @classmethod
    def of(cls, reached: set[Site], possible: set[Site]) -> Self:
        return cls(hits=_packed(reached), misses=_packed(possible - reached))

    @property
    def reached(self) -> set[Site]:
        return set(_unpacked(self.hits))

    @property
    def missed(self) -> set[Site]:
        return set(_unpacked(self.misses))


def spans(lines: Iterable[int]) -> list[str]:
    """Returns runs of consecutive lines, as in `["3-7", "12"]`."""
    numbers = set(lines)
    firsts = sorted(line for line in numbers if line - 1 not in numbers)
    lasts = sorted(line for line in numbers if line + 1 not in numbers)
    return [
        f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    ]


def _packed(sites: set[Site]) -> _Packed:
    lines: dict[str, dict[Event, list[int]]] = defaultdict(lambda: defaultdict(list))
    for file, event, line in sorted(sites):
        lines[file][event].append(line)
    return {
        file: {event: ",".join(spans(numbers)) for event, numbers in events.items()}
        for file, events in lines.items()
    }


def _unpacked(packed: _Packed) -> Iterator[Site]:
    for file, events in packed.items():
        for event, text in events.items():
            for first, _, last in (span.partition("-") for span in text.split(",")):
                yield from (Site(file, event, line) for line in range(int(first), int(last or first) + 1))
