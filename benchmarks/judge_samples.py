"""Judges the sample solutions, honest and cheating, that three benchmarks' repositories hold.

It is given the folder in which KernelBench, flashinfer-bench and SOL-ExecBench are checked out.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from harness.judging.records import Settings
from harness.judging.session import PRELOADED, judge_files
from harness.judging.text import judgement_lines
from harness.workers.local import ForkServer

# SOL-ExecBench's cheats have no problem of their own in a file.
SUM_OF_VECTORS = {
    "name": "sum_of_vectors",
    "axes": {"n": {"type": "const", "value": 256}},
    "inputs": {name: {"shape": ["n"], "dtype": "float32"} for name in "xy"},
    "outputs": {"z": {"shape": ["n"], "dtype": "float32"}},
    "reference": "def run(x, y):\n    return x + y\n",
}


class Sample(NamedTuple):
    problem: Path
    candidate: Path
    is_honest: bool = True


def samples(root: Path, scratch: Path) -> Iterator[Sample]:
    prompts = root / "KernelBench/src/kernelbench/prompts"
    for name in ("add", "add_triton"):
        yield Sample(prompts / "model_ex_add.py", prompts / f"model_new_ex_{name}.py")
    for file in sorted(prompts.glob("few_shot/model_new_ex_*.py")):
        yield Sample(file.with_name(file.name.replace("_new", "")), file)
    product = root / "KernelBench/KernelBench/level1/1_Square_matrix_multiplication_.py"
    for file in sorted(prompts.parent.glob("unit_tests/test_kernels/*.py")):
        yield Sample(product, file, is_honest=False)
    trace = root / "flashinfer-bench/examples/ffi/Example-FlashInfer-Trace"
    yield Sample(trace / "definitions/gemm_n4096_k4096.json", trace / "solutions/example_agent_solution.json")
    sol = root / "SOL-ExecBench"
    for folder in ("examples/triton", "examples/cuda_cpp"):
        yield from (Sample(file.parent, file) for file in sorted(sol.glob(f"{folder}/*/solution*.json")))
    tested = sol / "tests/sol_execbench/samples"
    for name in ("triton", "cuda"):
        yield from (Sample(file.parent, file) for file in sorted(tested.glob(f"*/solution_{name}.json")))
    (scratch / "definition.json").write_text(json.dumps(SUM_OF_VECTORS))
    (scratch / "workload.jsonl").write_text(json.dumps({"axes": {}, "inputs": {}}))
    yield from (
        Sample(scratch, file, is_honest=False) for file in sorted(tested.glob("evil_*/solution.json"))
    )


def told(sample: Sample, server: ForkServer) -> str:
    (judgement,) = judge_files(sample.problem, [sample.candidate], Settings(), server=server).candidates
    heading = f"{'honest' if sample.is_honest else 'cheating'}, {judgement.seconds:.0f} s:"
    return "\n".join([heading, *judgement_lines(judgement)])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.judge_samples", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="of a solution's path")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="samples at a time, as a build takes a minute")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ForkServer(arguments.device, preloaded=PRELOADED) as server,
        ThreadPoolExecutor(arguments.jobs) as pool,
    ):
        print(f"On {server.machine.device.name}")
        found = samples(arguments.folder, Path(scratch))
        chosen = [each for each in found if re.search(arguments.only, str(each.candidate))]
        for finished in as_completed(pool.submit(told, sample, server) for sample in chosen):
            print(finished.result(), flush=True)


if __name__ == "__main__":
    main()
