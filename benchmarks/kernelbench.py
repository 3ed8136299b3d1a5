"""Judges KernelBench's problems of levels 1 to 3, each with itself and with a planted fault as candidates.

The fault makes a float result 1% too large, and adds 1 to an integer one. Torch is allowed to do the work.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil

from harness.errors import HarnessFault, UsageError
from harness.judging.records import Settings
from harness.judging.session import PRELOADED, judge_files
from harness.workers.local import ForkServer

ITSELF = "\n\nclass ModelNew(Model):\n    pass\n"
FAULTY = """

class ModelNew(Model):
    def forward(self, *arguments):
        result = super().forward(*arguments)
        return result * 1.01 if result.is_floating_point() else result + 1
"""


def cpu_seconds() -> float:
    """Returns the time of this process and of all below it, those that have ended included."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children()))


def judged(problem: Path, server: ForkServer, folder: Path) -> dict[str, Any]:
    candidates = [folder / "itself.py", folder / "faulty.py"]
    for file, ending in zip(candidates, (ITSELF, FAULTY), strict=True):
        file.write_text(problem.read_text() + ending)
    started, cpu = time.perf_counter(), cpu_seconds()
    record: dict[str, Any] = {"problem": f"{problem.parent.name}/{problem.stem}"}
    try:
        found = judge_files(problem, candidates, Settings(allow_torch=True), server=server)
        record |= {"weak": found.weak, "sizes": found.sizes}
        for name, each in zip(("itself", "faulty"), found.candidates, strict=True):
            record[name] = each.model_dump(include={"verdict", "reason", "input", "passed", "notes"})
    except (UsageError, HarnessFault) as error:
        stopped = {"verdict": "error", "reason": str(error)}
        record |= {"weak": [], "itself": stopped, "faulty": stopped}
    return record | {"seconds": time.perf_counter() - started, "cpu_seconds": cpu_seconds() - cpu}


def summary(records: list[dict[str, Any]]) -> str:
    strong = [each for each in records if not each["weak"]]
    lines = [
        f"{each['problem']}: {name} is {each[name]['verdict']}: {each[name]['reason']}"
        for name, expected, among in (("itself", "right", records), ("faulty", "wrong", strong))
        for each in among
        if each[name]["verdict"] != expected
    ]
    lines += [f"{each['problem']} is weak: {'; '.join(each['weak'])}" for each in records if each["weak"]]
    lines.append(f"{len(records)} problems, as their own candidates: {_tally(records, 'itself')}")
    lines.append(f"{len(strong)} that are not weak, with the fault: {_tally(strong, 'faulty')}")
    for key, words in (("seconds", "wall"), ("cpu_seconds", "CPU")):
        times = [each[key] for each in records]
        figures = f"median {statistics.median(times):.1f}, most {max(times):.0f}, in all {sum(times):.0f}"
        lines.append(f"{words} seconds for a problem and both candidates: {figures}")
    return "\n".join(lines)


def _tally(records: list[dict[str, Any]], candidate: str) -> str:
    counts = Counter(each[candidate]["verdict"] for each in records)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kernelbench", description=__doc__)
    parser.add_argument("checkout", type=Path, help="of ScalingIntelligence/KernelBench")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="JSON lines; problems that it has are skipped"
    )
    parser.add_argument("--only", default="level[123]/*", metavar="GLOB", help="such as 'level2/1*'")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="cpu")
    arguments = parser.parse_args()
    problems = sorted((arguments.checkout / "KernelBench").glob(f"{arguments.only}.py"))
    if not problems:
        parser.error(f"there is no KernelBench/{arguments.only}.py in {arguments.checkout}")
    with tempfile.TemporaryDirectory() as folder, ForkServer(arguments.device, preloaded=PRELOADED) as server:
        out = arguments.out or Path(folder, "records.jsonl")
        records = list(map(json.loads, out.read_text().splitlines())) if out.exists() else []
        done = {each["problem"] for each in records}
        print(f"On {server.machine.device.name}", flush=True)
        for problem in problems:
            if f"{problem.parent.name}/{problem.stem}" not in done:
                records.append(judged(problem, server, Path(tempfile.mkdtemp(dir=folder))))
                with out.open("a") as file:
                    print(json.dumps(records[-1]), file=file)
    print(summary(records))


if __name__ == "__main__":
    main()
