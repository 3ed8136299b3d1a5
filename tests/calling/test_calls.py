import textwrap
from dataclasses import replace

import pytest
import torch
import triton
import triton.language as tl
from support.trials import causes, point_of, reasons, run, trial_of, with_backward

from harness.case.expand import expand
from harness.case.schema import BareTriton
from harness.case.values import Live
from harness.casefile.load import load_text

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SCALED = {"x": {"shape": ["rows", "cols"]}, "weight": {"shape": ["cols"], "parameter": "inner.weight"}}


def compared(result):
    assert result.status == "pass", reasons(result)
    return {row.tensor for row in result.rows}


def double(x):
    return 2 * x


def test_a_function_gets_its_args_and_kwargs():
    def kernel(x, sizes, mode, nothing, *, dtype, factor):
        assert (sizes, mode, nothing, dtype) == ([32, 64], "none", None, torch.float16)
        return x * factor

    keys = {"args": ["$x", ["$rows", "$x.stride(0)"], "none", None], "params": {"half": 1}}
    assert compared(run(kernel, double, kwargs={"dtype": "$float16", "factor": "$half * 2"}, **keys))
    assert run(kernel, double, kwargs={"dtype": "$float16", "factor": "$half"}, **keys).status == "fail"


def test_an_autograd_function_is_applied():
    assert compared(run(with_backward(double, lambda x, g: 2 * g), double)) == {"out", "grad.x"}
    assert "grad.x" in reasons(run(with_backward(double, lambda x, g: g), double))


class Scaled(torch.nn.Module):
    def __init__(self, cols, trains=True):
        super().__init__()
        self.inner, self.trains = torch.nn.RMSNorm(cols), trains

    def forward(self, x):
        return x * (self.inner.weight if self.trains else self.inner.weight.detach())


@pytest.mark.parametrize(
    "wrap", [lambda module: module, lambda module: torch.compile(module, backend="eager")]
)
def test_a_built_module_holds_its_parameter(wrap):
    result = run({"build": lambda cols: wrap(Scaled(cols))}, torch.mul, SCALED, dtype="bfloat16")
    assert compared(result) == {"out", "grad.x", "grad.weight"}


def test_a_module_that_drops_a_parameters_gradient_fails():
    result = run({"build": lambda cols: Scaled(cols, trains=False)}, torch.mul, SCALED)
    assert causes(result) == {"missing-gradient"}


def test_a_missing_attribute_lists_the_modules_parameters():
    result = run({"build": lambda cols: torch.nn.RMSNorm(cols)}, torch.mul, SCALED)
    assert "no attribute `inner.weight`. Its parameters: weight" in reasons(result)


def test_state_is_built_afresh_for_each_run():
    def build():
        calls = []
        return lambda x: calls.append(x) or x * (1 + len(calls))

    assert run({"build": build}, double).repeatable


@pytest.mark.parametrize("device", DEVICES)
def test_a_custom_op_is_found_through_the_file_that_registers_it(tmp_path, device):
    space = f"calls_{device}"
    (tmp_path / "library.py").write_text(
        textwrap.dedent(f"""
            import torch

            @torch.library.custom_op("{space}::scale", mutates_args=())
            def scale(x: torch.Tensor, unwritten: int = 0, factor: float = 1.0) -> torch.Tensor:
                out = torch.empty_like(x)
                out[unwritten:] = x[unwritten:] * factor
                return out

            def save(ctx, inputs, output):
                ctx.factor = inputs[2]

            scale.register_autograd(lambda ctx, g: (g * ctx.factor, None, None), setup_context=save)

            def reference(x, factor):
                return x * factor
        """)
    )
    case = f"""
        kernel: torch.ops.{space}.scale
        reference: library.py:reference
        inputs: {{x: [8, 4]}}
        params: {{factor: 3.0, unwritten: [0, 1]}}
    """
    (loaded,) = load_text(textwrap.dedent(case), tmp_path)
    sound, partial = (trial_of(point, device)[1] for point in expand(loaded))
    assert compared(sound) == {"out", "grad.x"}
    assert partial.status == "fail"
    assert max(row.stats.nonfinite for row in partial.rows if row.stats) == 4  # the poison shows


def test_an_aten_operator_takes_params_by_its_schema():
    result = run("torch.ops.aten.leaky_relu", lambda x: x.maximum(x / 4), params={"negative_slope": 0.25})
    assert compared(result) == {"out", "grad.x"}


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_code_is_what_runs_however_often_it_recompiles(device):
    def miscompile(graph, inputs):
        return lambda *tensors: [output * 1.5 for output in graph(*tensors)]

    kernel = torch.compile(lambda x: x * 2, backend=miscompile, dynamic=False)
    for rows in range(2, torch._dynamo.config.recompile_limit + 4):
        result = run(kernel, double, shape={"rows": rows, "cols": 4}, backward=False, device=device)
        assert result.status == "fail", rows


def test_a_sound_compiled_function_passes_forward_and_backward():
    kernel = torch.compile(lambda x, factor: x.sin() * factor, backend="aot_eager")
    assert compared(run(kernel, lambda x: x.sin() * 3, params={"factor": 3})) == {"out", "grad.x"}


@triton.jit
def _scale(x, out, cols, FACTOR: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * cols + columns
    tl.store(out + offsets, FACTOR * tl.load(x + offsets, columns < cols, 0), columns < cols)


_tuned = triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=["cols"])(_scale)
BARE = {"outputs": {"out": {"shape": ["rows", "cols"]}}, "shape": {"rows": 3, "cols": 40}, "backward": False}


def run_bare(kernel, grid, device="cpu", **keys):
    with point_of(lambda: None, double, **BARE | keys) as point:
        case = point.case.model_copy(update={"kernel": BareTriton(triton=Live(kernel), grid=grid)})
        return trial_of(replace(point, case=case), device)[1]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kernel", "keys"),
    [
        (_scale, {"args": ["$x", "$out", "$cols"], "kwargs": {"FACTOR": 2, "BLOCK": 16}}),
        (_scale, {"kwargs": {"FACTOR": 2, "BLOCK": 16, "num_warps": 1}}),
        (_tuned, {"args": ["$x", "$out", "$cols", 2]}),
        (_tuned, {"kwargs": {"FACTOR": 2}}),
    ],
)
def test_a_bare_triton_kernel_fills_its_buffer(kernel, keys, device):
    result = run_bare(kernel, ["rows", "cdiv(cols, BLOCK)"], device, **keys)
    assert compared(result) == {"out"}
    assert result.launches
    assert run_bare(kernel, ["rows", "cols // BLOCK"], device, **keys).status == "fail"


def test_a_grid_must_be_whole():
    result = run_bare(_scale, ["rows", "cols / BLOCK"], kwargs={"FACTOR": 2, "BLOCK": 16})
    assert "use cdiv" in reasons(result)


def test_a_result_is_read_from_the_input_that_holds_it():
    keys = {"outputs": {"y": {"from": "x"}}}
    assert compared(run(lambda x: x.mul_(2) is None, double, **keys)) == {"y", "grad.x"}
    assert run(double, double, **keys).status == "fail"


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.1, "fail")])
def test_an_explicit_backward_sees_the_outputs_and_the_upstream(factor, status):
    def backward(out, upstream, into):
        torch.mul(out, upstream * factor, out=into)

    call = {"kernel": backward, "args": ["$out", "$upstream.out", "$grad.x"]}
    call["outputs"] = {"x": {"shape": ["rows", "cols"]}}
    result = run(lambda x: x.detach().exp(), torch.exp, backward=call)
    assert {row.status for row in result.rows if row.tensor == "grad.x"} == {status}
