"""Counts, over many seeds, the verdicts on a sound dropout and on three wrong ones at 16 x 256.

It exits with 1 if the sound one ever fails, or a wrong one ever does not.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from harness.case.expand import expand
from harness.casefile.build import build_case
from harness.trial.trial import Trial
from harness.workers.footprint import usable_cores
from harness.workers.machine import prepare_device

FAULTS = ("rate of 0.2", "one mask for all rows", "another mask backward")
DTYPES = ("float32", "bfloat16", "float16")


class Dropout(torch.autograd.Function):
    """Draws its masks from a generator of its own, whose seed it takes from torch's."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, variant: str) -> Tensor:
        generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        rate = 0.2 if variant == "rate of 0.2" else p
        shape = x.shape[1:] if variant == "one mask for all rows" else x.shape
        factor, other = (torch.rand(2, *shape, generator=generator) >= rate) / (1 - rate)
        ctx.factor = other if variant == "another mask backward" else factor
        return (x * factor).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return (upstream * ctx.factor).to(upstream.dtype), None, None


def verdict(variant: str, seed: int) -> str:
    """Returns the point's status, with the causes of what did not pass."""
    case = {
        "name": "dropout",
        "op": "dropout",
        "kernel": Dropout,
        "params": {"p": 0.25, "variant": variant},
        "shapes": {"rows": 16, "hidden": 256},
        "dtypes": DTYPES[seed % len(DTYPES)],
    }
    result = Trial(next(expand(build_case(case), seed)), prepare_device("cpu")).result()
    return " ".join([result.status, *sorted({row.cause for row in result.rows if row.status != "pass"})])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.random_verdicts", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="for the sound kernel")
    parser.add_argument("--fault-seeds", type=int, default=30, help="for each wrong one")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    arguments = parser.parse_args()
    misjudged = 0
    with ProcessPoolExecutor(arguments.jobs, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for variant in ("sound", *FAULTS):
            wanted, seeds = (
                ("pass", arguments.seeds) if variant == "sound" else ("fail", arguments.fault_seeds)
            )
            counts = Counter(pool.map(partial(verdict, variant), range(seeds)))
            misjudged += sum(count for found, count in counts.items() if not found.startswith(wanted))
            print(
                f"{variant}: {', '.join(f'{count} {found}' for found, count in counts.items())}", flush=True
            )
    return int(bool(misjudged))


if __name__ == "__main__":
    sys.exit(main())
