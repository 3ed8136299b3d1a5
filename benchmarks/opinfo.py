"""Judges PyTorch's decompositions and `_refs` against its ops, over OpInfo's samples, with no tolerance.

Nobody wrote them for this harness, and nearly all are right. So a failure is a false alarm, unless a script
without the harness has confirmed it. The exit status is 1 if there is any other.
"""

import argparse
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db, python_ref_db

from benchmarks.opinfo_confirmed import finding_for
from benchmarks.opinfo_decomposed import Decomposed
from benchmarks.opinfo_samples import Sample, chosen_samples, why_left_out
from harness.api.arguments import Arguments
from harness.api.describe import described
from harness.case.roles import is_gradient
from harness.results.records import FAILING, Row
from harness.trial.trial import Trial

DTYPES = ("float32", "bfloat16")


@dataclass
class Outcome:
    """One sample's rows, or why it was left out. `subject` is `_refs.NAME`, or NAME for a decomposition."""

    subject: str
    op: str
    dtype: str
    index: int | None = None
    left_out: str = ""
    rows: list[Row] = field(default_factory=list)
    is_forward_replaced: bool = True

    def __str__(self) -> str:
        return f"{self.subject}[{self.dtype}-{self.index}]"

    def causes(self, *statuses: str) -> list[str]:
        return sorted({row.cause for row in self.rows if row.status in statuses})

    @property
    def findings(self) -> set[str]:
        """The confirmed finding behind each failed row, with an empty name where there is none."""
        return {finding_for(self.subject, row) for row in self.rows if row.status in FAILING}


def judged_rows(kernel: Callable[..., Any], reference: Callable[..., Any], sample: Sample) -> list[Row]:
    """Returns the rows that `harness.check` would decide on, which it keeps to itself when one fails."""
    arguments = Arguments(kernel, reference, sample.tensors, {}, taken=())
    differentiated = [name for name, tensor in arguments.tensors.items() if tensor.requires_grad]
    tensors = {name: tensor.detach() for name, tensor in arguments.tensors.items()}
    point = described(arguments, differentiated, {"probes": False}, 0)
    return Trial(point, torch.device("cpu"), samples=tensors).result().rows


def outcomes_of(info: Any, dtype_name: str, count: int) -> Iterator[tuple[Outcome, Sample | None]]:
    dtype, original = getattr(torch, dtype_name), getattr(info, "torch_opinfo", info)
    names, is_ref = (info.full_name, original.name, dtype_name), original is not info
    if not (info.supports_dtype(dtype, "cpu") and original.supports_dtype(dtype, "cpu")):
        yield Outcome(*names, left_out="the op does not take the dtype on a CPU"), None
        return
    # `_refs` are made of prims, which have no backward pass.
    backward = not is_ref and info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    if not (samples := chosen_samples(info, dtype, backward, count)):
        yield Outcome(*names, left_out="OpInfo has no sample"), None
    for sample in samples:
        outcome = Outcome(*names, sample.index, why_left_out(original, sample))
        if not outcome.left_out:
            _judge(outcome, sample, sample.bound(info.op) if is_ref else None, sample.bound(original.op))
        yield outcome, sample


def _judge(outcome: Outcome, sample: Sample, ref: Callable[..., Any] | None, op: Callable[..., Any]) -> None:
    decomposed = Decomposed(op)
    outcome.rows = judged_rows(ref or decomposed, op, sample)
    outcome.is_forward_replaced = bool(ref) or decomposed.forward.applied
    if outcome.causes(*FAILING):
        return
    if not (outcome.is_forward_replaced or decomposed.backward.applied):
        outcome.left_out = "no decomposition applies"
    elif not any(row.compared_values for row in outcome.rows):
        outcome.left_out = f"nothing was compared: {', '.join(outcome.causes('skip')) or 'it is empty'}"


def report(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Yields the lines of the counts."""

    def line(label: str, members: Sequence[Outcome]) -> str:
        return f"| {label} | {len({each.op for each in members})} | {len(members)} |"

    groups: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        for label in _labels(outcome):
            groups[label].append(outcome)
    order = ("Judged", "Passed", "Warned", "Failed", "Left out")
    yield "| | Ops | Samples |\n|---|---|---|"
    for label in sorted(groups, key=lambda label: ([*map(label.startswith, order)].index(True), label)):
        yield line(label, groups[label])
    confirmed = Counter(name for outcome in outcomes for name in outcome.findings if name)
    yield "\nConfirmed as PyTorch's: " + (", ".join(f"{k} ({n})" for k, n in confirmed.items()) or "none")
    yield "Not confirmed: " + (", ".join(str(each) for each in outcomes if "" in each.findings) or "none")


def _labels(outcome: Outcome) -> Iterator[str]:
    if outcome.left_out:
        yield f"Left out: {outcome.left_out}"
        return
    compared = [row for row in outcome.rows if row.compared_values]
    yield "Judged"
    yield "Judged as `_refs`" if outcome.subject.startswith("_refs.") else "Judged as decompositions"
    if outcome.is_forward_replaced:
        yield "Judged with an op of the forward pass replaced"
    if any(is_gradient(row.tensor) for row in compared):
        yield "Judged with gradients"
    if any(row.against == "unrounded" for row in compared):
        yield "Judged with an unrounded form"
    yield from (f"Judged, but for a row skipped as `{cause}`" for cause in outcome.causes("skip"))
    if causes := outcome.causes(*FAILING):
        yield "Failed"
        yield from (f"Failed: `{cause}`" for cause in causes)
    elif causes := outcome.causes("warn"):
        yield "Warned"
        yield from (f"Warned: `{cause}`" for cause in causes)
    else:
        yield "Passed"


def _details(outcome: Outcome, sample: Sample | None, verbose: bool) -> Iterator[str]:
    if verbose and outcome.left_out:
        yield f"{outcome} left out: {outcome.left_out}"
    shown = (*FAILING, "warn", "skip") if verbose else FAILING if "" in outcome.findings else ()
    rows = {row.reason: row for row in outcome.rows if row.status in shown}
    for row in rows.values():
        yield f"{outcome} {row.status} {row.cause}: {row.reason}"
    if any(row.status != "skip" for row in rows.values()):
        yield f"    {sample}"
        yield from (row.detail for row in rows.values() if row.detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", nargs="+", default=["*"], metavar="GLOB", help="such as 'var*' '_refs.fft.*'")
    parser.add_argument("--samples", type=int, default=8, help="for each op and dtype (default: 8)")
    parser.add_argument("-v", "--verbose", action="store_true", help="list all that did not simply pass")
    options = parser.parse_args()
    infos = [x for x in (*op_db, *python_ref_db) if any(fnmatchcase(x.full_name, k) for k in options.k)]
    if not infos:
        parser.error("-k matches no op")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    outcomes = []
    for info in infos:
        for dtype in DTYPES:
            for outcome, sample in outcomes_of(info, dtype, options.samples):
                outcomes.append(outcome)
                for line in _details(outcome, sample, options.verbose):
                    print(line, flush=True)
    print(f"\ntorch {torch.__version__}, {time.process_time():.0f} s of CPU time\n")
    print(*report(outcomes), sep="\n")
    sys.exit(any("" in outcome.findings for outcome in outcomes))


if __name__ == "__main__":
    main()
