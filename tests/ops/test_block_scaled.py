"""The block-scaled ops with no tolerance, and `scaled_by`."""

import re
from pathlib import Path

import pytest
import torch
import yaml
from support import block_scaled_kernels as kernels
from support.trials import failing, reasons, row_of, run, trial_of

import harness
from harness.case.expand import expand
from harness.casefile.build import build_case
from harness.codes import FP4, as_numbers
from harness.ops import block_scaled
from harness.trial.probing import derived_points

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
PAGE = (Path(__file__).parents[2] / "docs/case-format.md").read_text()
SECTION = PAGE.partition("### Block-scaled tensors")[2].partition("\n## ")[0]
EXAMPLES = {
    case["op"]: case for case in map(yaml.safe_load, re.findall(r"```yaml\n(op: .*?)```", SECTION, re.S))
}


def points_of(op, **keys):
    return list(expand(build_case(EXAMPLES[op] | {"name": op, "kernel": getattr(kernels, op)} | keys)))


def trial(op, device="cpu", dtype="bfloat16", keys=None, **params):
    return trial_of(points_of(op, dtypes=dtype, params=params, **(keys or {}))[0], device)


@DEVICES
@pytest.mark.parametrize("op", ["quantize_mx", "quantize_nvfp4", "matmul_mx", "matmul_nvfp4"])
def test_a_sound_kernel_passes_the_manual_s_example(device, op):
    for point in points_of(op):
        _, result = trial_of(point, device)
        assert result.status == "pass", (point.id, reasons(result))


@DEVICES
@pytest.mark.parametrize(
    ("op", "params"),
    [
        ("quantize_mx", {"fault": "signed_maximum"}),
        ("quantize_mx", {"fault": "powers_of_two"}),
        ("quantize_mx", {"fault": "swapped_nibbles", "code_dtype": "fp4"}),
        ("quantize_mx", {"fault": "ties_away", "code_dtype": "fp4"}),
        ("quantize_nvfp4", {"fault": "unrounded_scale"}),
        ("quantize_nvfp4", {"fault": "signed_maximum"}),
        ("matmul_mx", {"fault": "shared_scale"}),
        ("matmul_mx", {"fault": "no_six", "code_dtype": "fp4"}),
        ("matmul_nvfp4", {"fault": "shared_scale"}),
    ],
    ids=str,
)
def test_a_faulty_kernel_fails(device, op, params):
    _, result = trial(op, device, **params)
    assert result.status == "fail"
    assert result.rows[0].cause in ("tolerance", "maths", "bound"), reasons(result)


@DEVICES
@pytest.mark.parametrize("op", ["quantize_mx", "quantize_nvfp4"])
def test_other_values_raise_no_false_alarm(device, op):
    keys = {"probes": ["values", "graph"], "shapes": {"rows": 4, "hidden": 128}}
    derived = derived_points(*trial(op, device, keys=keys))
    results = {point.probe.name: trial_of(point, device)[1] for point in derived}
    assert "values:x=zero-rows" in results and not failing(results)


def test_a_scale_at_a_tie_may_fall_either_way_but_its_codes_must_follow():
    x = torch.linspace(-3.1875, 3, 16)[None]  # 3.1875 / 6 lies midway between 0.5 and 0.5625

    def judged(scale, divisor):
        def kernel(x):
            return harness.round_to(x / divisor, FP4), torch.full((1, 1), scale)

        inputs = {"x": {"init": lambda: x}, "tensor_scale": None}
        keys = {"kernel": kernel, "inputs": inputs, "shapes": {"rows": 1, "hidden": 16}}
        return trial("quantize_nvfp4", dtype="float32", keys=keys)[1].status

    assert (judged(0.5, 0.5), judged(0.5625, 0.5625)) == ("pass", "pass")
    assert (judged(0.5625, 0.5), judged(0.625, 0.625)) == ("fail", "fail")


@pytest.mark.parametrize(
    ("largest", "expected"),
    [(6.0, (1, 1, 1)), (6.5, (1, 2, 1)), (7.0, (1, 2, 2)), (8.0, (2, 2, 2)), (2.0**-140, (2.0**-127,) * 3)],
)
def test_the_ways_to_round_an_mx_scale(largest, expected):
    x = torch.full((1, 32), largest)
    scales = [block_scaled.quantize_mx(x, FP4, way)[1] for way in ("floor", "rceil", "even")]
    assert tuple(as_numbers(scale).item() for scale in scales) == expected


def own_op(kernel, scales_dtype="e8m0"):
    def reference(x):
        scales = (x.abs().amax(1, keepdim=True).log2().floor() - 1).exp2()
        return harness.round_to(x / scales, FP4), scales

    outputs = {
        "codes": {"dtype": "fp4", "scaled_by": "scales"},
        "scales": {"dtype": scales_dtype, "compare": False},
    }
    return run(lambda x: kernel(*reference(x)), reference, outputs=outputs, backward=False)


def test_codes_and_scales_count_only_by_their_product():
    result = own_op(lambda codes, scales: (codes * 2, scales / 2))
    assert (result.status, row_of(result, "codes").tensor_dtype) == ("pass", "block-scaled")
    assert own_op(lambda codes, scales: (codes, scales / 2)).status == "fail"
    assert own_op(lambda codes, scales: (codes * 1.01, scales)).status == "fail"


@pytest.mark.parametrize(
    ("kernel", "scales_dtype", "message"),
    [
        (lambda codes, scales: (codes, scales.flatten()), "e8m0", "swizzling in `canonicalize`"),
        (lambda codes, scales: codes, "e8m0", "nothing was returned for its `scaled_by`"),
        (lambda codes, scales: (codes, scales), "float32", "needs a `dtype` that is a float8"),
    ],
)
def test_scales_that_cannot_be_read_are_named(kernel, scales_dtype, message):
    result = own_op(kernel, scales_dtype)
    assert result.status == "error" and message in reasons(result)


@pytest.mark.parametrize(
    ("name", "message"), [("scale", "did you mean `scales`"), ("codes", "its own scales")]
)
def test_scaled_by_names_another_output(name, message):
    with pytest.raises(harness.UsageError, match=message):
        trial("quantize_mx", keys={"outputs": {"codes": {"scaled_by": name}}})
