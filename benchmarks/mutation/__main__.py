"""Mutates third-party kernels, and counts what `--probe` kills beside what one plain shape does.

Each mutant's fate is saved as it is known, so the same command goes on where an earlier one stopped.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.mutation.labels import label_of
from harness.case.point import LoadedCase
from harness.casefile.load import load_cases
from harness.mutate.hunt import TRY_MUTANT, Ground, Hunt
from harness.mutate.records import Mutant, Outcome
from harness.mutate.report import as_json
from harness.mutate.session import hang_limit, hired, surveyed, unmutated
from harness.results.records import FAILING
from harness.session.driving import drive, replies_to
from harness.session.plan import Plan
from harness.workers.local import ForkServer
from harness.workers.options import Options
from harness.workers.tasks import Job, Task, Worker
from harness.workers.workspace import Workspace

PLAIN = "benchmarks.mutation.plain:assert_close"
ONE_SHAPE, PROBED = "Killed by one shape", "Killed with `--probe`"
UNCOUNTED = ("Not compiled", "Same IR", "Labelled")
SURVIVORS = ("Rounding only", "Needs 2^31 elements", "Never reached", "Other survivors")
COLUMNS = ("Mutants", *UNCOUNTED, "Counted", ONE_SHAPE, PROBED, *SURVIVORS)


class Ledger:
    """One case's outcomes under one test, in a file of JSON lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        self.outcomes: dict[str, dict[str, Any]] = {each["key"]: each for each in map(json.loads, lines)}

    def add(self, outcome: Outcome) -> None:
        key = _key(outcome.mutant)
        self.outcomes[key] = record = {"key": key} | as_json(outcome)
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def fate(self, mutant: Mutant) -> str:
        return self.outcomes.get(_key(mutant), {}).get("fate", "")


def _key(mutant: Mutant) -> str:
    return f"{Path(mutant.file).name}:{mutant.definition}:{mutant.edit.start}:{mutant.after}"


@contextmanager
def _hunting_grounds(
    loaded: LoadedCase, server: ForkServer, options: Options
) -> Iterator[tuple[list[Ground], Sequence[Worker]]]:
    runs = unmutated(Plan([loaded], options), server)
    # Where the kernel itself is wrong, a failure says nothing of a mutant.
    for _, result in runs:
        if result.status in FAILING:
            print(f"left out, as the kernel fails it: {result.id}", file=sys.stderr)
    with hired(server, options.jobs, hang_limit(runs, server, options.timeout)) as workers:
        yield surveyed([run for run in runs if run[1].status not in FAILING], workers), workers


def measure_past_int32(loaded: LoadedCase, server: ForkServer, options: Options, out: Path) -> Counter[str]:
    """Counts the fates of the mutants that a CPU cannot afford, at the probes that are meant for them."""
    ledger = Ledger(out / f"{loaded.case.name}.past-int32.jsonl")
    with _hunting_grounds(loaded, server, replace(options, keyword="@offsets")) as (grounds, workers):
        _hunt(grounds, workers, TRY_MUTANT, ledger, lambda mutant: label_of(mutant) == "size")
    return Counter(each["fate"] for each in ledger.outcomes.values())


def measure(
    loaded: LoadedCase, server: ForkServer, options: Options, out: Path, spared: Collection[str]
) -> Counter[str]:
    name = loaded.case.name
    probed, plain = Ledger(out / f"{name}.probe.jsonl"), Ledger(out / f"{name}.plain.jsonl")
    with _hunting_grounds(loaded, server, options) as (grounds, workers):
        mutants = {each for ground in grounds for listed in ground.survey.builds.values() for each in listed}
        _hunt(grounds, workers, TRY_MUTANT, probed, lambda mutant: label_of(mutant) not in spared)
        ((_, original),) = replies_to([Task(grounds[0].point, 0, job=Job(PLAIN))], workers)
        assert original.result and original.result.status == "pass", original.result
        _hunt(grounds[:1], workers, PLAIN, plain, lambda mutant: _column(mutant, probed) not in UNCOUNTED)
    return _counts(sorted(mutants), probed, plain)


def _hunt(
    grounds: Sequence[Ground],
    workers: Sequence[Worker],
    job: str,
    ledger: Ledger,
    wants: Callable[[Mutant], bool],
) -> None:
    def left(ground: Ground) -> Ground:
        builds = {
            key: [each for each in mutants if not ledger.fate(each) and wants(each)]
            for key, mutants in ground.survey.builds.items()
        }
        return replace(ground, survey=replace(ground.survey, builds=builds))

    with TemporaryDirectory() as scratch:
        drive(Hunt(list(map(left, grounds)), Path(scratch), on_outcome=ledger.add, job=job), workers)


def _counts(mutants: Sequence[Mutant], probed: Ledger, plain: Ledger) -> Counter[str]:
    counts = Counter({"Mutants": len(mutants)})
    for mutant in mutants:
        counts[column := _column(mutant, probed)] += 1
        if column not in UNCOUNTED:
            counts.update({"Counted": 1, ONE_SHAPE: plain.fate(mutant) == "killed"})
        if column in SURVIVORS[2:] or (column == PROBED and label_of(mutant) == "equivalent"):
            what = "Labelled, but killed" if column == PROBED else column
            print(
                f"{what}: {Path(mutant.file).name}:{mutant.line} {mutant.kind}: {mutant.after}",
                file=sys.stderr,
            )
    return counts


def _column(mutant: Mutant, probed: Ledger) -> str:
    if settled := {"killed": PROBED, "not-compiled": "Not compiled", "equivalent": "Same IR"}.get(
        probed.fate(mutant)
    ):
        return settled
    if label := label_of(mutant):
        return {"equivalent": "Labelled", "rounding": "Rounding only", "size": "Needs 2^31 elements"}[label]
    return "Other survivors" if probed.outcomes[_key(mutant)]["reached"] else "Never reached"


def _row(name: str, counts: Counter[str]) -> str:
    def cell(column: str) -> str:
        share = (
            f" ({counts[column] / max(counts['Counted'], 1):.1%})" if column in (ONE_SHAPE, PROBED) else ""
        )
        return f"{counts[column]}{share}"

    return f"| {' | '.join([name, *map(cell, COLUMNS)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these cases")
    parser.add_argument("--held-out", action="store_true", help="the five that the search was not tuned on")
    parser.add_argument("--check-labels", action="store_true", help="also run the mutants that labels spare")
    parser.add_argument("--past-int32", action="store_true", help="only the mutants that need 2^31 elements")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("reports/mutation"), help="empty it to start afresh")
    given = parser.parse_args()
    options, total = Options(probe=True, jobs=given.jobs, timeout=3600), Counter[str]()
    with Workspace().importable(), ForkServer(given.device) as server:
        cases = load_cases([Path(__file__).with_name("held_out.yaml" if given.held_out else "cases.yaml")])
        if unknown := set(given.names) - {loaded.case.name for loaded in cases}:
            parser.error(f"no such case: {', '.join(sorted(unknown))}")
        labels = ["equivalent", "size"] if server.machine.device.kind == "cpu" else ["equivalent"]
        spared = [] if given.check_labels else labels
        (out := given.out / server.machine.device.kind).mkdir(parents=True, exist_ok=True)
        cases = [loaded for loaded in cases if loaded.case.name in given.names or not given.names]
        print(server.machine.device.name, end="\n\n")
        if given.past_int32:
            for loaded in cases:
                print(loaded.case.name, dict(measure_past_int32(loaded, server, options, out)), flush=True)
            return
        print(f"| Case | {' | '.join(COLUMNS)} |", "|---" * (len(COLUMNS) + 1) + "|", sep="\n")
        for loaded in cases:
            total.update(counts := measure(loaded, server, options, out, spared))
            print(_row(loaded.case.name, counts), flush=True)
    print(_row("All", total))


if __name__ == "__main__":
    main()
