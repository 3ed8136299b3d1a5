"""Compares the CPU stand-ins with a GPU's recorded answers. Exits 1 on any unexplained difference."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import get_args

from benchmarks.conformance.catalogue import all_programs
from benchmarks.conformance.judging import Finding, Standing, findings
from benchmarks.conformance.recording import bring_up_to_date
from benchmarks.conformance.records import H100, TRITON_RELEASE, read_records

_STAND_INS = {"Triton": "Triton interpreter", "CUDA": "CUDA emulator"}


def print_tables(found: list[Finding]) -> None:
    standings = get_args(Standing)
    print(f"| Stand-in | Programs | {' | '.join(standings)} |\n{'|---' * (2 + len(standings))}|")
    for language, name in _STAND_INS.items():
        counts = Counter(finding.standing for finding in found if finding.program.language == language)
        print(f"| {name} | {counts.total():,} | {' | '.join(f'{counts[each]:,}' for each in standings)} |")
    print("\n| Limit | Programs |\n|---|---|")
    for limit, count in Counter(it.detail for it in found if it.standing == "At a limit").most_common():
        print(f"| {limit} | {count} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.conformance", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=H100, help="of answers; by default an H100's")
    parser.add_argument("--record", action="store_true", help="ask this GPU for the answers that it lacks")
    parser.add_argument("-k", default="", metavar="TEXT", help="compare only the programs with this text")
    options = parser.parse_args()
    if options.record:
        return bring_up_to_date(options.file)
    if not options.file.is_file():
        parser.error(f"there is no file {options.file}; `--record` makes one on a GPU")
    records = read_records(options.file)
    if TRITON_RELEASE not in records:
        parser.error(f"{options.file} has answers for Triton {' and '.join(records)}, not {TRITON_RELEASE}")
    programs = [program for name, program in all_programs().items() if options.k in name]
    if not programs:
        parser.error(f"no program has the text {options.k!r}")
    print(f"Against {records[TRITON_RELEASE].machine}\n")
    found = list(findings(programs, records[TRITON_RELEASE]))
    print_tables(found)
    unexplained = [f"{it.program}\n  {it.detail}" for it in found if it.standing == "Unexplained"]
    sys.exit("\n".join(unexplained) or 0)


if __name__ == "__main__":
    main()
