from functools import partial

import pytest
import torch
from support.trials import causes, maths_of, point_of, reasons, row_of, run, trial_of, with_backward
from support.unseen import OPS, fused

DTYPES = ["float32", "float16", "bfloat16"]
PRODUCT = {"a": {"shape": ["m", "k"]}, "b": {"shape": ["k", "m"]}}
FP8 = torch.float8_e4m3fn

# A fault must fail with no help from the unrounded run, which some kernels do not have.
run_bound = partial(run, unrounded=False)


@pytest.mark.parametrize("unrounded", [True, False], ids=["unrounded", "bound-alone"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPS)
def test_ops_outside_the_catalogue(name, dtype, unrounded):
    op = OPS[name]
    for expected, kernels in (("pass", op.sound), ("fail", op.faulty)):
        for variant, kernel in kernels.items():
            result = run(kernel, op.reference, op.inputs, op.shape, dtype, unrounded=unrounded, **op.extra)
            assert result.status == expected, f"{variant}: {reasons(result)}"


def test_a_pass_on_the_ulp_term_costs_no_reruns():
    with point_of(fused(torch.tanh), torch.tanh, dtype="bfloat16") as point:
        trial, result = trial_of(point)
    assert (result.status, trial.expected.noise.reruns) == ("pass", 0)


def test_one_bad_element_among_many_is_found():
    def kernel(x):
        out = x / 3
        out[100, 7] += 0.125
        return out

    result = run_bound(
        kernel, lambda x: x / 3, shape={"rows": 256, "cols": 256}, dtype="bfloat16", backward=False
    )
    assert result.status == "fail"
    assert "one element's error" in reasons(result)
    assert "in one element, [100, 7]" in reasons(result)


def test_a_long_sum_may_be_added_in_any_order():
    def one_by_one(x):
        return torch.from_numpy(x.numpy().cumsum(-1)[:, -1].copy())

    keys = {
        "inputs": {"x": {"shape": ["rows", "cols"], "init": "uniform"}},
        "shape": {"rows": 4, "cols": 60_000},
    }
    assert run(one_by_one, lambda x: x.sum(-1), backward=False, **keys).status == "pass"
    assert (
        run_bound(lambda x: one_by_one(x[:, 40:]), lambda x: x.sum(-1), backward=False, **keys).status
        == "fail"
    )


def tf32_product(a, b):
    return torch.matmul(*((side.view(torch.int32) & -8192).view(torch.float32) for side in (a, b)))


def narrow_product(a, b):
    total = torch.zeros(len(a), len(a), dtype=torch.float16)
    for start in range(0, a.shape[1], 4):
        total += (a[:, start : start + 4].float() @ b[start : start + 4].float()).half()
    return total.to(a.dtype)


@pytest.mark.parametrize(
    ("kernel", "dtype", "arithmetic", "named"),
    [
        (tf32_product, "float32", "tf32", "`arithmetic: tf32`"),
        (narrow_product, "float16", "float16", "16-bit accumulation"),
    ],
)
def test_narrow_arithmetic_is_named_and_can_be_declared(kernel, dtype, arithmetic, named):
    keys = {"inputs": PRODUCT, "shape": {"m": 24, "k": 2048}, "dtype": dtype, "backward": False}
    undeclared = run(kernel, torch.matmul, **keys)
    assert undeclared.status == "fail"
    assert named in reasons(undeclared)
    assert run(kernel, torch.matmul, arithmetic=arithmetic, **keys).status == "pass"
    assert (
        run_bound(lambda a, b: kernel(a[:, 32:], b[32:]), torch.matmul, arithmetic=arithmetic, **keys).status
        == "fail"
    )


def test_a_float32_gradient_of_a_16_bit_point_gets_no_wider_bound():
    inputs = {"x": {"shape": ["rows", "cols"]}, "w": {"shape": ["cols"], "dtype": "float32"}}

    def scale(x, w, slip=0.0):
        return (x * (w + slip * (w - w.detach()))).to(x.dtype)

    assert run(scale, scale, inputs, dtype="bfloat16").status == "pass"
    assert (
        row_of(run_bound(lambda x, w: scale(x, w, 0.03), scale, inputs, dtype="bfloat16"), "grad.w").status
        == "fail"
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fp8", [FP8, torch.float8_e5m2])
@pytest.mark.parametrize("unrounded", [True, False], ids=["unrounded", "bound-alone"])
def test_float8_outputs(dtype, fp8, unrounded):
    def status(kernel):
        return run(
            lambda x: kernel(x).to(fp8),
            lambda x: (x.float().sigmoid() * 90).to(fp8),
            dtype=dtype,
            backward=False,
            unrounded=unrounded,
        ).status

    assert status(lambda x: x.float().sigmoid() * 90) == "pass"
    assert status(lambda x: x.sigmoid() * 90) == "pass"
    assert status(lambda x: x.float().sigmoid() * 94) == "fail"
    assert (
        status(lambda x: ((x.float().sigmoid() * 90).view(torch.int32) & -(1 << 21)).view(torch.float32))
        == "fail"
    )


def test_past_the_bound_but_as_good_as_eager_is_a_warning():
    def cancelling(x):
        return (x + 64) - 64

    result = run(cancelling, cancelling, dtype="bfloat16")
    assert (result.status, causes(result)) == ("warn", {"as-eager"})
    assert run(lambda x: (x + 512) - 512, cancelling, dtype="bfloat16").status == "fail"


def test_a_result_that_is_all_cancellation_is_inconclusive_on_a_small_excess_only():
    def nothing(x):
        return (x * 3) / 3 - x

    assert run(lambda x: x * 0, nothing, backward=False).status == "pass"
    slight = run_bound(lambda x: x * 2e-5, nothing, backward=False)
    assert (slight.status, causes(slight)) == ("skip", {"inconclusive"})
    assert maths_of(run(lambda x: x * 2e-5, nothing, backward=False)) == ("fail", "maths")
    assert run_bound(lambda x: x * 0.01, nothing, backward=False).status == "fail"


def test_float_labels_are_not_jittered_into_noise():
    inputs = {
        "x": {"shape": ["rows", "cols"]},
        "sign": {"shape": ["rows", "cols"], "init": "randint", "low": -1},
    }

    def hinge(x, sign, margin=1.0):
        return torch.where(sign * 2 == 2, x, (margin - x).relu())

    assert run(hinge, hinge, inputs).status == "pass"
    assert run_bound(lambda x, sign: hinge(x, sign, 1.01), hinge, inputs).status == "fail"


def test_an_error_that_only_a_sensitive_reference_excuses_is_inconclusive():
    def gate(x, level):
        return x * (level >= 0.5)

    inputs = {"x": {"shape": ["rows", "cols"]}, "level": {"shape": ["cols"], "mean": 0.5, "std": 0}}
    assert causes(run_bound(lambda x, level: 1.1 * gate(x, level), gate, inputs)) == {"inconclusive"}
    assert maths_of(run(lambda x, level: 1.1 * gate(x, level), gate, inputs)) == ("fail", "maths")
    inputs["level"]["exact"] = True
    assert run_bound(lambda x, level: 1.1 * gate(x, level), gate, inputs, backward=False).status == "fail"


def test_integer_ties_pass_and_other_differences_fail():
    inputs = {"x": {"shape": ["rows", "cols"], "init": "randint", "high": 90}}

    def last_maximum(x):
        return x.shape[1] - 1 - x.flip(1).argmax(1)

    tied = run(last_maximum, lambda x: x.argmax(1), inputs)
    assert (tied.status, row_of(tied).cause) == ("pass", "tie")
    assert run_bound(lambda x: x[:, :-8].argmax(1), lambda x: x.argmax(1), inputs).status == "fail"


def test_a_truncating_cast_warns_and_a_scale_rounded_once_does_not():
    def truncating(x):
        return ((x.float() / 3).view(torch.int32) & -65536).view(torch.float32).bfloat16()

    keys = {"dtype": "bfloat16", "backward": False}
    assert causes(run(truncating, lambda x: x / 3, **keys)) == {"truncation"}
    assert (
        run(
            lambda x: x * torch.tensor(1.0035).bfloat16().item() * 1.5, lambda x: x * 1.0035 * 1.5, **keys
        ).status
        == "pass"
    )


@pytest.mark.parametrize(("residue", "status"), [(1e-8, "skip"), (1e-2, "fail")])
def test_the_logarithm_of_one_need_not_come_out_as_exactly_zero(residue, status):
    def kernel(x):
        return x.log_softmax(-1) + residue

    result = run_bound(kernel, lambda x: x.log_softmax(-1), shape={"rows": 64, "cols": 1}, backward=False)
    assert result.status == status, reasons(result)


def test_an_empty_sum_in_the_reference_has_no_noise_to_add():
    def reference(x):
        return x + x[:, :0].sum(-1, keepdim=True)

    assert run_bound(lambda x: x * 1.01, reference).status == "fail"


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.3, "fail")])
def test_one_large_element_does_not_hide_errors_in_the_many_small(factor, status):
    def loss(x):
        return -x.float().log_softmax(-1)[:, 0]

    def backward(x, upstream):
        gradient = x.float().softmax(-1) * factor
        gradient[:, 0] -= 1
        return gradient.to(x.dtype) * upstream[:, None].to(x.dtype)

    result = run_bound(
        with_backward(loss, backward), loss, shape={"rows": 2, "cols": 32000}, dtype="bfloat16"
    )
    assert result.status == status
    assert ("with the far larger values left out" in reasons(result)) == (status == "fail")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fill_for", [lambda dtype: torch.finfo(dtype).min, lambda dtype: -1e4])
def test_a_masks_fill_value_hides_no_error_in_what_it_keeps(fill_for, dtype):
    def masked(x, factor=0.3):
        return (x * factor).masked_fill(torch.ones(x.shape).triu(1) > 0, fill_for(x.dtype))

    assert run(lambda x: masked(x), lambda x: masked(x), dtype=dtype, backward=False).status == "pass"
    wrong = run_bound(lambda x: masked(x, 0.31), lambda x: masked(x), dtype=dtype, backward=False)
    assert wrong.status == "fail"
    assert "constant factor of 1.03" in reasons(wrong)
