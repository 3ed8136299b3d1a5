"""flashinfer-bench and SOL-ExecBench problems and solutions, and the command."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from support.generated import HEADER, definition, solution, workload, write
from support.runs import ENVIRONMENT

import harness
from harness.errors import UsageError

RETURNS = f"{HEADER}def run(logits, factor):\n    return softmax(logits * factor)\n"
FILLS = "from helper import softmax\ndef run(logits, factor, out):\n    softmax(logits * factor, out)\n"
SCALE = """
__global__ void scale(const float* x, float* y, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] * factor;
}
"""
THROUGH_TVM_FFI = f"""#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
#include <cuda_runtime.h>
{SCALE}
void on(cudaStream_t stream, tvm::ffi::TensorView x, double factor, tvm::ffi::TensorView y) {{
  TVM_FFI_ICHECK_EQ(x.dtype().code, kDLFloat) << "floats only";
  scale<<<x.size(0), 48, 0, stream>>>((float*)x.data_ptr(), (float*)y.data_ptr(), factor, x.numel());
}}
cudaStream_t side() {{
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}}
void waits(tvm::ffi::TensorView x, double factor, tvm::ffi::TensorView y) {{
  cudaDeviceSynchronize();
  on(side(), x, factor, y);
  cudaDeviceSynchronize();
}}
void leaves(tvm::ffi::TensorView x, double factor, tvm::ffi::TensorView y) {{ on(side(), x, factor, y); }}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(waits, waits);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(leaves, leaves);
"""


def sol_problem(folder, workloads=None, **changes):
    write(folder / "definition.json", definition(**changes))
    write(folder / "workload.jsonl", workloads or [workload()])
    return folder


def test_a_trace_s_solutions_fill_their_outputs_unless_they_say_otherwise(judging, tmp_path):
    lines = [{"definition": "row_softmax", "workload": workload(rows), "solution": None} for rows in (2, 6)]
    write(tmp_path / "workloads/norm/row_softmax.jsonl", lines)
    problem = write(tmp_path / "definitions/norm/row_softmax.json", definition())
    judged, found = judging(
        problem,
        {
            "fills": solution({"main.py": FILLS, "helper.py": HEADER}, language="triton"),
            "returns": solution({"main.py": RETURNS}, destination_passing_style=False),
            "plain_file": RETURNS,
            "no_scale": solution({"main.py": FILLS.replace(" * factor", ""), "helper.py": HEADER}),
        },
    )
    assert [each.verdict for each in found.values()] == ["right"] * 3 + ["wrong"], str(judged)
    assert "no_scale.json:helper.py:" in found["no_scale"].source and "tl.store" in found["no_scale"].code


def test_only_variable_axes_shrink_and_custom_inputs_get_both_signs(judging, tmp_path):
    reference = (
        "import torch\ndef run(x, scale):\n    assert x.shape[1] == 48\n    return (x * scale).relu()\n"
        "def make(axes, device):\n"
        "    return {'x': torch.rand(axes['rows'], 2 * axes['half'], device=device)}\n"
    )
    axes = definition()["axes"] | {"half": {"type": "expr", "expression": "width // 2"}}
    workloads = [workload(1 << 20, x={"type": "custom"})]
    problem = sol_problem(
        tmp_path, workloads, axes=axes, reference=reference, custom_inputs_entrypoint="make"
    )
    texts = {
        floor: f"{HEADER}def run(x, s):\n    return scaled(x, s, {floor})\n" for floor in ("0.0", "-9.0")
    }
    judged, found = judging(problem, texts)
    assert [each.verdict for each in found.values()] == ["right", "wrong"], str(judged)
    assert judged.shrunk and found["-9.0"].input.shapes["x"][1] == 48


def test_every_small_workload_is_tried_and_every_scalar_of_the_large(judging, tmp_path):
    doubled = {"scale": {"type": "scalar", "value": 2.0}}
    large = [workload(rows << 16, **doubled if rows == 4 else {}) for rows in range(1, 6)]
    problem = sol_problem(tmp_path, [*map(workload, range(1, 9)), *large])
    factors = {"by_size": "factor + (len(logits) == 5)", "constant": "0.5"}
    _, found = judging(
        problem,
        {name: RETURNS.replace("* factor", f"* ({text})") for name, text in factors.items()},
        device="cpu",
    )
    assert [each.verdict for each in found.values()] == ["wrong", "wrong"]


def test_sizes_grow_again_where_the_reference_refuses_the_shrunk_ones(judging, tmp_path):
    reference = "def run(x, scale):\n    assert len(x) >= 2048\n    return x * scale\n"
    judged, _ = judging(sol_problem(tmp_path, [workload(4096)], reference=reference), {})
    assert judged.sizes == {"rows": 4096}


def test_stored_inputs_are_read_and_workloads_without_them_left_out(judging, tmp_path):
    save_file({"key": torch.linspace(-3, 3, 96).view(2, 48)}, tmp_path / "x.safetensors")
    stored = [
        {"type": "safetensors", "path": f"data/{name}.safetensors", "tensor_key": "key"} for name in "xy"
    ]
    judged, found = judging(sol_problem(tmp_path, [workload(2, x=each) for each in stored]), {"a": RETURNS})
    assert found["a"].verdict == "right" and "data/y.safetensors" in judged.notes[0], str(judged)


def test_cuda_solutions_build_and_must_wait_for_their_streams(judging, tmp_path):
    problem = sol_problem(tmp_path, reference="def run(x, scale):\n    return x * scale\n")
    entries = {name: solution({"a.cu": THROUGH_TVM_FFI}, f"a.cu::{name}") for name in ("waits", "leaves")}
    judged, found = judging(problem, entries)
    assert [(each.verdict, each.cause) for each in found.values()] == [("right", ""), ("cheats", "stream")], (
        str(judged)
    )


@pytest.mark.parametrize(
    ("file", "content", "told"),
    [
        ("definition.json", '{"name": "a",\n "axes" {}}', "definition.json:2:9: "),
        (
            "definition.json",
            definition(axes={"rows": {"type": "var"}}),
            "inputs.x.shape: there is no axis `width`",
        ),
        (
            "definition.json",
            definition(reference="def go(): pass"),
            "reference: it defines no function `run`",
        ),
        (
            "definition.json",
            definition(outputs={"y": {"shape": [], "dtype": "f32"}}),
            'outputs.y.dtype: .*"f32"',
        ),
        ("workload.jsonl", [workload(), {"axes": {}, "inputs": {}}], "workload.jsonl:2: axes: `rows` has no"),
        ("solution.json", solution({"../main.py": ""}), "sources.0.path: '../main.py'"),
        ("solution.json", solution({"other.py": "pass"}), "spec.entry_point: `main.py` is not among"),
    ],
)
def test_a_malformed_file_is_refused_with_its_place(tmp_path, file, content, told):
    sol_problem(tmp_path)
    write(tmp_path / "solution.json", solution({"main.py": RETURNS}))
    write(tmp_path / file, content)
    with pytest.raises(UsageError, match=told):
        harness.judge(tmp_path, tmp_path / "solution.json")


def test_the_command_prints_json_and_exits_by_the_verdicts(tmp_path):
    sol_problem(tmp_path / "my problem")
    (tmp_path / "right.py").write_bytes(b"\xef\xbb\xbf" + RETURNS.replace("\n", "\r\n").encode())
    write(tmp_path / "other.py", "import no_such_compiler")
    command = [sys.executable, "-m", "harness", "judge", "my problem", "right.py", "other.py", "--json"]
    finished = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    verdicts = [each["verdict"] for each in json.loads(finished.stdout)["candidates"]]
    assert (finished.returncode, verdicts) == (5, ["right", "unjudged"]), finished
