"""`harness import` writes a case that the other commands take."""

import pytest
import yaml
from support.generated import HEADER, definition, model_candidate, model_problem, workload, write

import harness
from harness.errors import UsageError
from harness.judging.session import import_problem

INIT = "self.linear = nn.Linear(width, width)\nself.norm = nn.BatchNorm1d(width)"
PARTS = {"init": INIT, "built_from": "width", "takes": "x, mask"}
NORMED = "self.norm(self.linear(x)) * mask"


def test_imported_cases_pass_a_right_kernel_and_fail_a_wrong_one(tmp_path, server):
    inputs = "torch.rand(2 * rows, width), torch.rand(2 * rows, width).tril()"
    problem = model_problem(f"return ({NORMED}).relu()", "rows, width = 2048, 4096", inputs, **PARTS)
    model = write(tmp_path / "problems/model.py", problem)
    defined = write(tmp_path / "problems/definition.json", definition())
    write(tmp_path / "problems/workload.jsonl", [workload(4), workload(1 << 20)])
    no_affine = (
        "F.batch_norm(self.linear(x), self.norm.running_mean, self.norm.running_var, training=True) * mask"
    )
    candidates = {
        "model_right": (model, model_candidate(f"return scaled({NORMED}, 1.0, 0.0)", **PARTS)),
        "model_wrong": (model, model_candidate(f"return scaled({no_affine}, 1.0, 0.0)", **PARTS)),
        "defined_right": (defined, f"{HEADER}def run(x, scale):\n    return softmax(x * scale)\n"),
        "defined_wrong": (defined, f"{HEADER}def run(x, scale):\n    return softmax(x)\n"),
    }
    for name, (source, text) in candidates.items():
        import_problem(source, write(tmp_path / f"{name}.py", text), tmp_path / f"{name}.yaml", None, server)
    case = yaml.safe_load((tmp_path / "model_right.yaml").read_text())
    assert case["inputs"]["x"] == {"shape": ["2 * rows", "width"], "dtype": "float32"}
    assert case["shapes"][-1] == {"rows": 2048, "width": 4096, "requires": "cuda"}

    frame = harness.run(tmp_path, device="cpu", jobs=1)
    statuses = {name: {*rows.status} - {"skip"} for name, rows in frame.groupby("case")}
    assert statuses["model_right"] == statuses["defined_right"] == {"pass"}, frame.reason.unique()
    assert "fail" in statuses["model_wrong"] & statuses["defined_wrong"]
    assert "norm_running_var" in {*frame.tensor}

    with pytest.raises(UsageError, match=r"model_right\.yaml exists"):
        import_problem(model, None, tmp_path / "model_right.yaml", None, server)
