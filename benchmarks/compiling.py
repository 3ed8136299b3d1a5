"""The share of a run on a CPU that goes to Triton's compiler, when no answer is cached.

python -m benchmarks.compiling cases/rms_norm.yaml --probe

It takes the arguments of `harness run`, and counts CPU seconds, those of child processes included.
"""

import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from harness.backends.triton.compiler import answers, specialization
from harness.cli.app import main as harness


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def main() -> None:
    spent: defaultdict[str, list[float]] = defaultdict(list)

    def timed(question: tuple[str, ...], ask: Callable[[], Any]) -> Any:
        def ask_and_time() -> Any:
            started = cpu_seconds()
            try:
                return ask()
            finally:
                spent[question[0]].append(cpu_seconds() - started)

        return answers.remembered(question, ask_and_time)

    with tempfile.TemporaryDirectory() as folder, patch.object(specialization, "remembered", timed):
        os.environ["HARNESS_CACHE_DIR"] = folder
        sys.argv[1:] = ["run", *sys.argv[1:], "--device", "cpu", "--in-process", "--out", f"{folder}/out"]
        started = cpu_seconds()
        with suppress(SystemExit):
            harness()
        total = cpu_seconds() - started
    for question, times in spent.items():
        print(f"{question}: asked {len(times)} times, {sum(times):.1f} s of {total:.1f} s")


if __name__ == "__main__":
    main()
