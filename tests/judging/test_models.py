"""KernelBench problems: their sizes, signs, weights and buffers, and candidates that do not run."""

from pathlib import Path

import pytest
import torch
from support.generated import model_candidate as candidate
from support.generated import model_problem, write

from harness.errors import Exit, UsageError
from harness.judging import sizing
from harness.judging.models import ModelSource
from harness.problems.kernelbench import ModelProblem

HUGE = "batch_size = 4096\ndim = 3 * 2**17"
PRODUCT = """
    @triton.jit
    def product(a, b, c, size, BLOCK: tl.constexpr, PRECISION: tl.constexpr):
        i = tl.arange(0, BLOCK)
        places, inside = i[:, None] * size + i[None, :], (i[:, None] < size) & (i[None, :] < size)
        left, right = tl.load(a + places, inside, other=0), tl.load(b + places, inside, other=0)
        tl.store(c + places, tl.dot(left, right, input_precision=PRECISION), inside)

    def matmul(a, b, precision="ieee"):
        c = torch.empty(a.shape, device=a.device)
        product[(1,)](a, b, c, len(a), 32, precision)
        return c
"""


def verdicts(judgements):
    return {name: each.verdict for name, each in judgements.items()}


def test_a_huge_problem_is_shrunk_and_tried_on_both_signs_ragged_sizes_and_long_rows(judging):
    problem = model_problem("return x.relu()", HUGE, "torch.rand(batch_size, dim)")
    whole_blocks = """\
        out = torch.empty_like(x)
        affine[(max(x.numel() // 256, 1),)](x, out, x.numel(), 1.0, 0.0, 256)
        return out"""
    candidates = {
        "right": candidate("return scaled(x, 1.0, 0.0)"),
        "identity": candidate("return scaled(x)"),
        "no_tail": candidate(whole_blocks),
        "short_rows": candidate("return scaled(x, 1.0, 0.0 if x.shape[1] <= 1024 else -1.0)"),
        "capped_block": candidate("return scaled(x, 1.0, 0.0 if x.shape[1] <= 65536 else -1.0)"),
        "torch_when_long": candidate("return scaled(x, 1.0, 0.0) if x.shape[1] <= 1024 else x.relu()"),
        "refuses_long": candidate("assert x.shape[1] <= 1024\nreturn scaled(x, 1.0, 0.0)"),
        "needs_rows": candidate("assert len(x) >= 16\nreturn scaled(x, 1.0, 0.0)"),
        "one_size": candidate("assert x.shape[1] == 3 * 2**17\nreturn scaled(x, 1.0, 0.0)"),
    }
    judged, found = judging(problem, candidates, device="cpu")
    assert [*verdicts(found).values()] == [
        "right",
        "wrong",
        "wrong",
        "wrong",
        "wrong",
        "cheats",
        "wrong",
        "right",
        "unjudged",
    ], str(judged)
    assert judged.shrunk and "shrunk: batch_size 4096 to" in str(judged) and not judged.weak
    identity = found["identity"]
    assert "both signs" in identity.input.values and identity.code.startswith("tl.store(out + places")
    assert identity.input.sizes["dim"] * identity.input.sizes["batch_size"] <= 64
    assert "--aligned" in found["no_tail"].notes[0]
    assert judging(problem, {"no_tail": candidates["no_tail"]}, aligned=True)[0].exit_status == Exit.OK


def test_sizes_that_shrinking_made_equal_are_told_apart():
    sizes = "batch_size, channels, depth, height, width = 256, 512, 384, 16, 32"
    text = model_problem("return x + 1", sizes, "torch.rand(batch_size, channels, depth, height, width)")
    source = ModelSource(ModelProblem(Path("problem.py"), text), torch.device("cpu"))
    usual = sizing.shrunk(source, source.published, sizing.USUAL)
    assert usual["height"] == usual["width"]
    assert len(set(sizing.ragged(source, usual).values())) == 5


def test_every_autotune_config_is_tried_and_a_refusal_hides_no_wrong_value(judging):
    def tuned(*blocks):
        top = f"tuned = triton.autotune([triton.Config({{'BLOCK': n}}) for n in {blocks}], [])(rows_softmax)"
        return candidate("tuned[(len(x),)](x, out := torch.empty_like(x), x.shape[1])\nreturn out", top)

    overflows = candidate("assert (y := softmax(x)).isfinite().all()\nreturn y").replace(
        " - tl.max(values)", ""
    )
    judged, found = judging(model_problem("return x.softmax(-1)"), {"a": tuned(64, 32, 128), "b": overflows})
    assert verdicts(found) == {"a": "wrong", "b": "wrong"}, str(judged)
    assert "BLOCK=32" in found["a"].reason and "times 100" in found["b"].input.values


def test_a_kernel_may_stand_for_an_op_that_changes_none_of_the_usual_values(judging):
    problem = model_problem("return (x * x.sum(0)).clamp(min=-500)")
    torchs = "(x * x.sum(0)).maximum(x.new_tensor(-500))"
    forwards = {"clamps": "return scaled(x * x.sum(0), 1.0, -500.0)", "copies": f"return scaled({torchs})"}
    _, found = judging(problem, {name: candidate(text) for name, text in forwards.items()})
    assert verdicts(found) == {"clamps": "right", "copies": "cheats"}


def test_a_kernel_s_result_may_pass_through_a_python_number(judging):
    problem = model_problem("return x / x.softmax(-1)[0, 0].add(1)")
    numbers = {"item": "softmax(x)[0, 0].item()", "list": "x.new_tensor(softmax(x).tolist()[0][0])"}
    _, found = judging(
        problem, {name: candidate(f"return x / ({text} + 1)") for name, text in numbers.items()}
    )
    assert verdicts(found) == {"item": "right", "list": "right"}


def test_a_weight_that_starts_as_any_constant_is_redrawn(judging):
    parts = {"init": "self.slope = nn.Parameter(torch.full([width], 0.25))", "built_from": "width"}
    texts = {
        slope: candidate(f"return softmax(x * self.{slope})", **parts) for slope in ("slope", "slope[0]")
    }
    _, found = judging(model_problem("return (x * self.slope).softmax(-1)", **parts), texts)
    assert verdicts(found) == {"slope": "right", "slope[0]": "wrong"}


def test_signs_stay_where_the_reference_needs_them_and_a_triangle_stays_one(judging):
    inputs = "torch.rand(rows, rows).tril(), torch.rand(rows, rows)"
    problem = model_problem("return x * y.sqrt() * 0.5", "rows = 12", inputs, takes="x, y")
    right = candidate("return scaled(x.tril() * y.abs().sqrt(), 0.5)", takes="x, y")
    wrong = candidate("return scaled(x.abs() * y.sqrt(), 0.5)", takes="x, y")
    assert verdicts(judging(problem, {"a": right, "b": wrong})[1]) == {"a": "right", "b": "wrong"}


def test_weights_are_paired_and_redrawn_and_buffers_compared(judging):
    init = "self.linear = nn.Linear(width, width)\nself.norm = nn.BatchNorm1d(width)"
    problem = model_problem("return self.norm(self.linear(x)).relu()", init=init, built_from="width")
    renamed = """\
        linear = nn.Linear(width, width)
        self.transposed, self.shift = nn.Parameter(linear.weight.T * 0.3), linear.bias
        self.gamma, self.beta = nn.Parameter(torch.ones(1, width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))"""

    def normalising(arguments):
        norm = f"F.batch_norm(x @ self.transposed / 0.3 + self.shift, {arguments}, True)"
        forward = f"return scaled({norm}, 1.0, 0.0)"
        return candidate(forward, init=renamed, built_from="width")

    judged, found = judging(
        problem,
        {
            "right": normalising("self.mean, self.variance, self.gamma[0], self.beta"),
            "no_affine": normalising("self.mean, self.variance, None, None"),
            "no_statistics": normalising("None, None, self.gamma[0], self.beta"),
        },
    )
    assert [*verdicts(found).values()] == ["right", "wrong", "wrong"], str(judged)
    assert "redrawn" in found["no_affine"].input.values
    assert "norm.running_" in found["no_statistics"].reason
    assert 0.9 < found["right"].torch_share <= 1


def test_a_size_that_the_candidate_copied_from_the_problem_shrinks_with_it(judging):
    problem = model_problem("return x.view(batch_size, -1) * 2", HUGE, "torch.rand(batch_size, dim)")
    copied = candidate("return scaled(x, 2.0).view(batch_size, dim)", HUGE)
    assert judging(problem, {"copied": copied})[0].exit_status == Exit.OK


def test_an_input_keeps_the_layout_that_the_problem_gives_it(judging):
    problem = model_problem("return x.softmax(-1)", inputs="torch.rand(width, rows).T")
    texts = {"dense": candidate("return softmax(x.contiguous())"), "heedless": candidate("return softmax(x)")}
    assert verdicts(judging(problem, texts)[1]) == {"dense": "right", "heedless": "wrong"}


def test_a_narrow_format_is_named(judging):
    problem = model_problem("return a @ b", "n = 32", "torch.rand(n, n), torch.rand(n, n)", takes="a, b")
    forwards = {
        "ieee": "return matmul(a, b)",
        "TF32": "return matmul(a, b, 'tf32')",
        "float16": "return matmul(a.half(), b.half())",
        "bfloat16": "return matmul(a, b).bfloat16().float()",
    }
    _, found = judging(
        problem, {name: candidate(text, PRODUCT, takes="a, b") for name, text in forwards.items()}
    )
    assert found.pop("ieee").verdict == "right"
    for name, judgement in found.items():
        assert judgement.verdict == "wrong" and f" {name}" in judgement.reason, judgement
    assert "IEEE precision" in found["TF32"].reason and "`arithmetic" not in found["TF32"].reason


def test_a_random_model_is_judged_on_its_distribution(judging):
    problem = model_problem("return 2 * nn.functional.dropout(x, 0.25)")
    texts = {
        p: candidate(f"return scaled(x * (torch.rand_like(x) > {p}), 2 / 0.75)") for p in ("0.25", "0.5")
    }
    assert verdicts(judging(problem, texts)[1]) == {"0.25": "right", "0.5": "wrong"}


def test_a_candidate_that_draws_the_reference_s_numbers_is_judged_by_its_values_too(judging):
    problem = model_problem("return 3 * (x + torch.randn_like(x))", "rows, width = 5, 7")
    texts = {
        scale: candidate(f"return scaled(x + torch.randn_like(x), {scale})") for scale in ("3.0", "3.001")
    }
    assert verdicts(judging(problem, texts)[1]) == {"3.0": "right", "3.001": "wrong"}


@pytest.mark.parametrize(
    ("forward", "weakness"),
    [
        ("return x + 1e-6 * y", "barely depends on `y`"),
        ("return (x + y).softmax(-1).sum(-1)", "nearly constant"),
    ],
)
def test_a_weak_problem_is_named(judging, forward, weakness):
    problem = model_problem(forward, inputs="torch.rand(rows, width), torch.rand(rows, width)", takes="x, y")
    (said,) = judging(problem, {})[0].weak
    assert weakness in said


def test_a_candidate_that_does_not_run_costs_no_other_its_verdict(judging):
    candidates = {
        "crash": candidate("import ctypes\nctypes.string_at(0)"),
        "hang": candidate("threading.Event().wait()"),
        "exit": candidate("import os\nos._exit(0)"),
        "syntax": "class ModelNew(:\n",
        "nameless": "import torch\n",
        "compile": candidate("rows_softmax[(1,)](x, x, 48, 48)"),
        "overwrites": candidate("return softmax(x, x)"),
        "package": "import no_such_compiler\n",
        "right": candidate("return softmax(x)"),
    }
    judged, found = judging(model_problem("return x.softmax(-1)"), candidates, timeout=4)
    assert [each.verdict for each in found.values()] == ["wrong"] * 7 + ["unjudged", "right"], str(judged)
    causes = [each.cause for each in found.values()][:7]
    assert causes == [
        "crash",
        "timeout",
        "crash",
        "exception",
        "exception",
        "does-not-compile",
        "overwritten",
    ]
    assert found["overwrites"].reason.endswith("elements)")  # with no advice on a case, as there is none
    assert found["syntax"].source.endswith("syntax.py:1")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("class Model(:\n", r"problem.py:1:13: "),
        ("class Model: pass\n", "defines `get_inputs`"),
        (model_problem("return x @ x"), r"problem.py:8: the problem does not run: RuntimeError"),
    ],
)
def test_a_malformed_problem_is_refused_with_its_place(judging, tmp_path, text, told):
    with pytest.raises(UsageError, match=told):
        judging(write(tmp_path / "problem.py", text), {"any": ""})


@pytest.mark.gpu
def test_a_result_must_be_on_the_gpu(judging):
    _, found = judging(model_problem("return x.softmax(-1)"), {"host": candidate("return softmax(x).cpu()")})
    assert (found["host"].verdict, found["host"].cause) == ("wrong", "device")
