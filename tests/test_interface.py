"""The names that users script against: commands, flags, exit statuses, columns and statuses."""

import csv
import json
import re
import signal
import sys
from pathlib import Path

import pytest
import torch
from support.runs import case, write_project

from harness.cli.app import main

FLAGS = {
    "run": "--out -k --device --oracle --probe --jobs --timeout --seed --strict --in-process --resume "
    "--shard --ray --baseline --builtin",
    "list": "-k",
    "new": "--op",
    "audit": "--suggest",
    "shrink": "-k",
    "mutate": "--probe --json --min-score",
    "judge": "--json --untrusted",
    "import": "--out",
    "report": "--baseline",
    "merge": "--out",
    "accept": "--baseline",
    "gate": "--baseline",
    **dict.fromkeys(("doctor", "ops", "schema"), "--help"),
}
COLUMNS = (
    "id case op dtype shape seed probe backend tensor against status reason elements max_abs max_rel max_ulp "
    "rel_rms mismatch_fraction"
)
FILES = "junit.xml report.html results.csv results.jsonl run.json summary.md"
KERNELS = """
    import torch

    def wrong(x):
        return x * 2.01

    def raises(x):
        raise ValueError("no such tile")

    def counted(x):
        with open("calls", "a") as file:
            file.write(".")
        return x * 2
"""
KNOWN = [{"tensor": "out", "reason": "known"}]
BY_STATUS = [
    case("pass", same_as="maths.py:double", tolerances=[{"atol": 0.1, "max_mismatch": "1%"}]),
    case("warn", known_failures=KNOWN, backward=False),
    case("xfail", "kernels.py:wrong", known_failures=KNOWN, backward=False),
    case("fail", "kernels.py:wrong"),
    case("error", "kernels.py:raises"),
    case("skip", requires="sm_90"),
]


@pytest.fixture
def harness(tmp_path, monkeypatch, capfd):
    """Calls the real entry point in this process, and returns its status and output."""
    monkeypatch.chdir(write_project(tmp_path, BY_STATUS, {"kernels.py": KERNELS}))
    monkeypatch.setattr(sys, "path", list(sys.path))  # a kernel's folder is put on it
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)

    def harness(command):
        monkeypatch.setattr(sys, "argv", ["harness", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capfd.readouterr())

    return harness


@pytest.fixture
def run(harness):
    return lambda flags="": harness(f"run cases.yaml --in-process --device cpu {flags}")


def rows_in(folder="reports/latest"):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_has_its_flags(harness, command):
    status, output = harness(f"{command} --help")
    assert status == 0
    assert set(FLAGS[command].split()) <= set(re.findall(r"--?[a-z-]+", output))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-k pass", 0, "PASSED"),
        ("-k xfail", 0, "1 xfail"),
        ("-k warn", 0, "1 warn"),
        ("-k warn --strict", 1, "FAILED"),
        ("-k fail[float32-n=4]", 1, "1 fail"),
        ("-k error", 1, "no such tile"),
        ("nothing.yaml", 2, "no such file"),
        ("--shard 3/2", 2, "expected I/N"),
        ("--oracle device", 2, "needs a GPU"),
        ("--ray auto", 2, "exclude each other"),
        ("--baseline none.csv", 2, "no such baseline"),
        ("--stirct", 2, "--strict"),
        ("-k skip", 5, "NOTHING COMPARED"),
        ("-k other", 5, "no point matches -k 'other'"),
        ("-k pass[float32-n=4]@size:n=1", 5, "needs --probe"),
    ],
)
def test_exit_status(run, flags, status, message):
    ended, output = run(flags)
    assert (ended, message in output) == (status, True), output


def test_cuda_with_no_gpu_is_refused(run):
    if torch.cuda.is_available():
        pytest.skip("needs a machine with no GPU")
    status, output = run("--device cuda")
    assert (status, "cannot use a GPU" in output) == (2, True)
    assert not Path("reports").exists()


def test_a_fault_of_the_harness_is_exit_3(run, monkeypatch):
    monkeypatch.setattr("harness.report.write_reports", lambda *_: 1 / 0)
    status, output = run("-k pass")
    assert (status, "a fault in kernel-harness itself" in output) == (3, True)


def test_the_results_folder(run):
    assert run("--seed 7")[0] == 1
    assert sorted(path.name for path in Path("reports/latest").iterdir()) == FILES.split()
    info = json.loads(Path("reports/latest/run.json").read_text())
    assert {"format", "selection", "device", "versions", "commit"} <= set(info)
    assert "driver" in info["device"]
    assert info["command"].startswith("harness run cases.yaml")

    rows = rows_in()
    assert set(COLUMNS.split()) <= set(rows[0])
    assert {(row["seed"], row["probe"], row["backend"]) for row in rows} == {("7", "", "cpu")}
    for name in ("pass", "warn", "xfail", "fail", "error", "skip"):
        assert name in [row["status"] for row in rows if row["case"] == name]
    passed = {(row["tensor"], row["against"]): row for row in rows if row["case"] == "pass"}
    assert set(passed) == {
        (t, side) for t in ("out", "grad.x") for side in ("eager", "host", "unrounded", "same_as")
    }
    cells = [passed["out", "host"][column] for column in COLUMNS.split()]
    assert cells[:5] == ["pass[float32-n=4]", "pass", "double", "float32", "n=4"]
    assert list(map(float, cells[-6:])) == [4, 0, 0, 0, 0, 0]


def test_resume_runs_nothing_twice(run, tmp_path):
    write_project(tmp_path, [case("counted", "kernels.py:counted")])
    assert run()[0] == 0
    Path("calls").unlink()
    assert (run("--resume")[0], Path("calls").exists()) == (0, False)


def test_run_gates_on_a_baseline(harness, run, tmp_path):
    write_project(tmp_path, [case("case", tolerances=[{"atol": 0.1}])])
    assert run()[0] == harness("accept reports/latest --baseline cpu.csv")[0] == 0
    assert run("--baseline cpu.csv")[0] == 0
    write_project(tmp_path, [case("case", "kernels.py:wrong", tolerances=[{"atol": 0.1}])])
    assert run()[0] == 0
    status, output = run("--baseline cpu.csv")
    assert (status, "GATE TRIPPED" in output) == (1, True)


def test_the_commands_on_results_run_no_code_of_the_case(harness, run, tmp_path):
    write_project(tmp_path, [case("case", "kernels.py:counted", sizes=[3, 4])])
    assert [run(f"--shard {index}/2 --out part{index}")[0] for index in (1, 2)] == [0, 0]
    Path("calls").unlink()
    Path("kernels.py").write_text("def counted(x): ...\nopen('calls', 'w')")
    for command in (
        "list cases.yaml",
        "merge part1 part2 --out all",
        "accept all --baseline cpu.csv",
        "gate all --baseline cpu.csv",
        "report all --baseline cpu.csv",
    ):
        assert (harness(command)[0], Path("calls").exists()) == (0, False), command
    assert {row["shape"] for row in rows_in("all")} == {"n=3", "n=4"}


def test_builtin_runs_from_any_folder(harness):
    first = harness("list --builtin -k rope")[1].split()[0]
    assert harness(f"run --builtin --device cpu --jobs 1 -k {first}")[0] == 0
    assert {(row["id"], row["backend"]) for row in rows_in()} <= {
        (first, "triton-interpreter"),
        (first, "cuda-emulator"),
    }


def test_doctor_and_version(harness):
    status, output = harness("doctor")
    assert (status, torch.__version__ in output) == (0, True)
    assert re.fullmatch(r"kernel-harness \d\S+\n", harness("--version")[1])


OWN_OP = """
    version: 1
    op: scaled_cross_entropy
    kernel: own.py:CrossEntropy
    args: [$logits, $target, null, $scale, none, "$logits.shape[0]", $logits.stride(0), $axes]
    reference: own.py:reference
    inputs:
      logits: {shape: [rows, vocab], std: 3}
      target: {shape: [rows], dtype: int64, init: randint, low: 0, high: vocab}
    params: {scale: [1.0, 0.5], axes: {value: [1, 2]}}
    outputs: [loss, null]
    mutates: [logits]
    shapes: [{rows: 4, vocab: 10}]
    tolerances:
      - {for: forward, atol: 0.01, rtol: 0.1, max_mismatch: 1.75%}
      - {for: forward, atol: 0.035, rtol: 0.2, max_mismatch: 0.1%}
      - {for: grad.logits, against: host, eager_factor: 100}
"""
OWN_CODE = """
    import torch
    import torch.nn.functional as F

    def reference(logits, target, scale):
        return F.cross_entropy(logits * scale, target, reduction="none")

    class CrossEntropy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, logits, target, weight, scale, *rest):
            assert (weight, rest) == (None, ("none", 4, 10, [1, 2]))
            loss = reference(logits, target, scale)
            ctx.gradient = ((logits * scale).softmax(-1) - F.one_hot(target, 10)) * scale
            logits.data.zero_()
            return loss, None

        @staticmethod
        def backward(ctx, upstream, _):
            return ctx.gradient * upstream[:, None], *[None] * 7

    def pair(x, bias):
        return x * 2 if bias is None else x * 2 + bias, x.exp(), torch.rand_like(x)

    def pair_with_a_wrong_gradient(x, bias):
        first, second, third = pair(x, bias)
        return first, second + (x - x.detach()), third + 5
"""


def test_an_op_outside_the_catalogue(run, tmp_path):
    write_project(tmp_path, [], {"own.py": OWN_CODE, "own.yaml": OWN_OP})
    Path("own.yaml").replace("cases.yaml")
    status, output = run()
    assert status == 0, output
    tiers = {(row["tensor"], row["against"], row["tier1_kind"], row["tier2_limit"]) for row in rows_in()}
    assert {
        ("loss", "eager", "mismatch", "0.001"),
        ("loss", "host", "mismatch", "0.001"),
        ("grad.logits", "host", "eager_factor", ""),
    } <= tiers
    assert len({row["id"] for row in rows_in()}) == 2


@pytest.mark.parametrize(("upstream", "status"), [(False, 0), ("ones", 1)])
def test_settings_of_inputs_and_outputs(run, tmp_path, upstream, status):
    keys = {
        "reference": "own.py:pair",
        "inputs": {
            "x": {"shape": ["n", 2], "layout": {"order": [1, 0]}},
            "bias": {"shape": 2, "optional": True},
        },
        "outputs": {"a": {}, "b": {"upstream": upstream}, "c": {"compare": False}},
        "shapes": {"n": 3},
    }
    write_project(tmp_path, [case("c", "own.py:pair_with_a_wrong_gradient", **keys)], {"own.py": OWN_CODE})
    ended, output = run()
    assert ended == status, output
    compared = [row for row in rows_in() if row["against"]]
    assert {row["tensor"] for row in compared} == {"a", "b", "grad.x", "grad.bias"}
    assert {row["id"] for row in compared} == {"c[float32-n=3]", "c[float32-n=3-bias=None]"}


BARE_CUDA = """
    template <typename T>
    __global__ void scale(const T* x, T* out) {
        extern __shared__ float staged[];
        staged[threadIdx.x] = x[threadIdx.x];
        out[threadIdx.x] = FACTOR * staged[threadIdx.x];
    }
"""


@pytest.mark.parametrize(("factor", "shared_bytes", "status"), [(2, "4 * n", 0), (3, "4 * n", 1), (2, 4, 1)])
def test_a_bare_cuda_kernel_gets_its_options_and_shared_memory(run, tmp_path, factor, shared_bytes, status):
    launch = {"template": "$dtype", "grid": 1, "block": "n", "shared_bytes": shared_bytes}
    kernel = {"cuda": "scale.cu:scale", "options": [f"-DFACTOR={factor}"], **launch}
    keys = {"args": ["$x", "$out"], "outputs": {"out": {"shape": "n"}}, "backward": False}
    write_project(tmp_path, [case("bare", kernel, **keys)], {"scale.cu": BARE_CUDA})
    ended, output = run()
    assert (ended, rows_in()[0]["backend"]) == (status, "cuda-emulator"), output
