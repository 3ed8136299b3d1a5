"""What each process has seen of a suite's assertions, and the lines that report it. No torch."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from harness.report.text import counted, one_line

FAULTS = ("zeros", "a wrong row", "a 10% error")


class Assertion(BaseModel):
    """One line of a test, over the calls in which it held."""

    calls: int = 0
    weak_calls: int = 0
    accepted: Counter[str] = Counter()  # calls, by the fault that would have passed too
    test: str = ""  # that accepted the most faults
    faults_there: int = 0
    rms_there: float = 0.0  # of the expected values

    def add(self, other: "Assertion") -> None:
        self.calls += other.calls
        self.weak_calls += other.weak_calls
        self.accepted += other.accepted
        if other.faults_there > self.faults_there:
            self.test, self.faults_there, self.rms_there = other.test, other.faults_there, other.rms_there


_BY_PLACE = TypeAdapter(dict[str, Assertion])


def store(assertions: dict[str, Assertion], scratch: Path) -> None:
    (scratch / f"{os.getpid()}.assertions").write_bytes(_BY_PLACE.dump_json(assertions))


def gathered(scratch: Path) -> dict[str, Assertion]:
    found: dict[str, Assertion] = {}
    for path in sorted(scratch.glob("*.assertions")):
        for place, assertion in _BY_PLACE.validate_json(path.read_bytes()).items():
            found.setdefault(place, Assertion()).add(assertion)
    return found


def assertion_lines(assertions: dict[str, Assertion]) -> Iterator[str]:
    weak = [place for place, each in assertions.items() if each.weak_calls]
    for place in sorted(weak, key=lambda place: (place.rpartition(":")[0], int(place.rpartition(":")[2]))):
        each = assertions[place]
        faults = ", ".join(f"{fault} ({each.accepted[fault]})" for fault in FAULTS if each.accepted[fault])
        yield one_line(
            f"{place}: in {each.weak_calls} of {counted(each.calls, 'call')} it would pass for {faults}"
        )
        yield one_line(
            f"    as in {each.test}, where the expected values have an RMS of {each.rms_there:.2g}"
        )
    calls = counted(sum(each.calls for each in assertions.values()), "call")
    yield f"{len(weak)} of {counted(len(assertions), 'assertion')} would pass a wrong result ({calls} tried)."
