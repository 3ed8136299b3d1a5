"""Runs programs on the stand-ins, and says of each how it stands to the GPU's record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.conformance import limits
from benchmarks.conformance.catalogue import batches
from benchmarks.conformance.comparing import Pair
from benchmarks.conformance.programs import EXACT, Answer, Outcome, Program, Refusal
from benchmarks.conformance.records import Record
from benchmarks.conformance.running import run
from harness.backends.triton import prepare

Standing = Literal["Identical", "Within the documented error", "Refused by both", "At a limit", "Unexplained"]


@dataclass(frozen=True)
class Finding:
    program: Program
    standing: Standing
    detail: str = ""  # the limit's name, or what differs


def findings(programs: Sequence[Program], record: Record) -> Iterator[Finding]:
    prepare("cpu")
    for batch in batches(programs):
        for program, outcome in zip(batch, run(batch, "cpu"), strict=True):
            yield judge(program, record.outcomes.get(program.key), outcome)


def judge(program: Program, gpu: Outcome | None, stand_in: Outcome) -> Finding:
    if gpu is None:
        return Finding(program, "Unexplained", "it is new or changed, and needs `--record` on a GPU")
    if isinstance(gpu, Answer) and isinstance(stand_in, Answer):
        if (gpu.dtype, len(gpu.data)) == (stand_in.dtype, len(stand_in.data)):
            return _judge_lanes(Pair(program, gpu, stand_in))
    elif isinstance(gpu, Refusal) and isinstance(stand_in, Refusal):
        return Finding(program, "Refused by both")
    elif name := limits.of_refusal(program, gpu):
        return Finding(program, "At a limit", name)
    return Finding(program, "Unexplained", f"the GPU gives {gpu}, and the stand-in {stand_in}")


def _judge_lanes(pair: Pair) -> Finding:
    program, differing = pair.program, pair.differing_lanes()
    if not differing.any():
        return Finding(program, "Identical" if program.error is EXACT else "Within the documented error")
    if name := limits.of_lanes(pair, differing):
        return Finding(program, "At a limit", name)
    lane = differing.argmax()
    where = f"{differing.sum()} lanes differ; in lane {lane}"
    return Finding(program, "Unexplained", f"{where} the GPU has {pair.real[lane]}, not {pair.ours[lane]}")
