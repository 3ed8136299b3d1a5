"""Capture and `compare_models` on a small Llama with Liger's patches. It needs transformers.

python benchmarks/capture.py cost [--steps 20]   # step time and memory, with and without capture
python benchmarks/capture.py cases               # the captured cases, sound and with a fault planted
python benchmarks/capture.py models              # compare_models, likewise
"""

import argparse
import importlib.util
import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import harness
from harness.backends.observers import Launch, Observer, observing
from harness.case.expand import expand
from harness.casefile.load import load_cases
from harness.results.records import FAILING
from harness.results.store import read_results
from harness.trial.execution import execute
from harness.trial.preparation import prepare
from harness.workers.machine import prepare_device

TRAINING = str(Path(__file__).with_name("llama_training.py"))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# With no GPU, the plain run needs the same interpreter.
INTERPRETED = (
    "import runpy, sys; from harness.backends import triton; triton.prepare('cpu'); "
    "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)
FAULT = """
def _one_percent_off(ctx, upstream, right=LigerSiLUMulFunction.backward):
    gate, *others = right(ctx, upstream)
    return 1.01 * gate, *others

LigerSiLUMulFunction.backward = staticmethod(_one_percent_off)
"""


class Launches(Observer):
    def __init__(self) -> None:
        self.kernels: set[str] = set()

    def on_launch(self, launch: Launch) -> None:
        self.kernels.add(launch.kernel)


def small_llama(*args: Any, **kwargs: Any) -> Any:
    return runpy.run_path(TRAINING)["small_llama"](*args, **kwargs)


def trained(arguments: list[str], out: Path | None) -> dict[str, Any]:
    command = [
        sys.executable,
        *(["-P", "-c", INTERPRETED] * (DEVICE == "cpu" and not out)),
        TRAINING,
        *arguments,
    ]
    capture = [sys.executable, "-P", "-m", "harness", "capture", "--out", str(out), "--"] if out else []
    finished = subprocess.run([*capture, *command], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    print(finished.stderr.partition("harness capture: ")[2], end="")
    return json.loads(finished.stdout.splitlines()[-1])


def cost(folder: Path, arguments: list[str]) -> bool:
    plain, captured = trained(arguments, None), trained(arguments, folder / "cases")
    before, after = (statistics.median(run["seconds"][1:]) for run in (plain, captured))
    first = captured["seconds"][0] / plain["seconds"][0]
    print(
        f"A step takes {before * 1e3:.1f} ms, and {after / before:.2f} times that under capture (target 2)."
    )
    print(f"The first step takes {plain['seconds'][0]:.2f} s, and {first:.2f} times that under capture.")
    print(f"The losses are {'the same' if plain['losses'] == captured['losses'] else 'DIFFERENT'}.")
    for name, run in (("plain", plain), ("captured", captured)):
        steps = len(run["memory"])
        growth = (run["memory"][-1] - run["memory"][steps // 10]) / 2**20
        print(f"Memory, {name}: {growth:+.1f} MiB from step {steps // 10} to {steps}.")
    return after <= 2 * before and plain["losses"] == captured["losses"]


def cases(folder: Path, arguments: list[str]) -> bool:
    trained([*arguments, "--steps", "2"], out := folder / "cases")
    runs = [started_run(out, folder / "sound", {}), started_run(out, folder / "faulty", with_fault(folder))]
    device = prepare_device(DEVICE)
    with observing(in_training := Launches()):
        ids = torch.arange(8, device=device)[None]
        small_llama(64, has_liger=True)(ids, labels=ids).loss.backward()
    with observing(in_cases := Launches()):
        for point in (point for loaded in load_cases([out]) for point in expand(loaded)):
            execute(prepare(point, device), point.case)
    missed = in_training.kernels - in_cases.kernels
    print(f"Training launches {len(in_training.kernels)} Triton kernels. With no case: {sorted(missed)}")
    sound = failing_kernels(runs[0], folder / "sound")
    print("With a 1% error planted in SwiGLU's gradient:")
    return failing_kernels(runs[1], folder / "faulty") == {"LigerSiLUMulFunction"} and not (sound or missed)


def started_run(cases: Path, out: Path, variables: dict[str, str]) -> "subprocess.Popen[str]":
    command = [sys.executable, "-P", "-m", "harness", "run", str(cases), "--out", str(out)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)


def failing_kernels(run: "subprocess.Popen[str]", out: Path) -> set[str]:
    lines = run.communicate()[0].splitlines()
    print(
        *(line for line in lines if line.startswith(("FAIL", "ERROR", "WARN", "SKIP", "PASSED", "    "))),
        sep="\n",
    )
    return {result.case.rpartition("_")[0] for result in read_results(out) if result.status in FAILING}


def with_fault(folder: Path) -> dict[str, str]:
    """Returns the environment in which a faulty copy of Liger comes first on the path."""
    spec = importlib.util.find_spec("liger_kernel")
    assert spec and spec.origin
    copy = shutil.copytree(Path(spec.origin).parent, folder / "packages" / "liger_kernel")
    with (copy / "ops" / "swiglu.py").open("a") as file:
        file.write(FAULT)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(copy.parent), os.environ.get("PYTHONPATH")]))}


def models(folder: Path, arguments: list[str]) -> bool:
    from liger_kernel.ops import swiglu

    # Liger patches the module that defines the model, so the reference comes from a second copy of that.
    spec = importlib.import_module("transformers.models.llama.modeling_llama").__spec__
    assert spec and spec.loader
    spec.loader.exec_module(unpatched := importlib.util.module_from_spec(spec))
    reference = small_llama(64, has_liger=False, kind=unpatched.LlamaForCausalLM)
    (candidate := small_llama(64, has_liger=True)).load_state_dict(reference.state_dict())
    ids = torch.randint(200, (2, 12), device=DEVICE)
    print(sound := harness.compare_models(candidate, reference, ids, labels=ids), flush=True)
    exec(FAULT, vars(swiglu))
    print("With a 1% error planted in SwiGLU's gradient:")
    faulty = harness.compare_models(candidate, reference, ids, labels=ids)
    print(*(faulty.first.story if faulty.first else ()), faulty.verdict, sep="\n")
    parted = [each.module for each in faulty.modules if each.direction]
    return sound.agrees and parted == ["model.layers.0.mlp", "model.layers.1.mlp"]


def main() -> int:
    parts = {"cost": cost, "cases": cases, "models": models}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    options, for_training = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        is_met = parts[options.part](Path(folder), for_training)
    print(f"{options.part}: {'met' if is_met else 'NOT MET'}")
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
