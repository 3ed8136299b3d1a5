"""Each reference is written as people write them, and must give what the plain float64 maths gives."""

from functools import lru_cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.trials import causes, maths_of, point_of, reasons, row_of, run, trial_of

import harness

CAPTURED = torch.nn.Linear(64, 8)


def in_place(x):
    total = torch.zeros(x.shape, dtype=torch.float32)
    total += x
    return total.div_(3).to(x.dtype)


@pytest.mark.parametrize(
    ("reference", "maths"),
    [
        (lambda x: (x.float() / 3).to(torch.bfloat16), lambda x: x / 3),
        (lambda x, dtype: (x / 3).to(dtype).type_as(x), lambda x: x / 3),
        (lambda x: x.softmax(-1, dtype=torch.float32), lambda x: x.softmax(-1)),
        (lambda x: x * (torch.arange(64) / 7), lambda x: x * (torch.arange(64.0, dtype=x.dtype) / 7)),
        (lambda x: F.prelu(x.float(), CAPTURED.bias[:1]), lambda x: F.prelu(x, CAPTURED.bias[:1].double())),
        (in_place, lambda x: x / 3),
        (lambda x: CAPTURED(x.float()), lambda x: x @ CAPTURED.weight.double().T + CAPTURED.bias.double()),
        (lambda x: x / (x.abs() + torch.finfo(x.dtype).eps), lambda x: x / (x.abs() + 2**-7)),
        (lambda x: x.float() + torch.finfo(x.float().dtype).eps, lambda x: x + 2**-23),
        (lambda x: x * (x.float().view(torch.int32) < 0), lambda x: x * (x < 0)),
        (
            lambda x: torch.view_as_complex(x.float().view(32, 32, 2)).abs(),
            lambda x: x.view(32, 32, 2).norm(dim=-1),
        ),
        (
            lambda x: (x / 3).to(torch.float8_e4m3fn).to(x.dtype) * 3,
            lambda x: (x / 3).to(torch.float8_e4m3fn).double() * 3,
        ),
        (lambda x: harness.round_to(x.float() / 3, torch.float16), lambda x: (x / 3).half().double()),
    ],
)
def test_references_run_in_float64(reference, maths):
    with point_of(reference, reference, dtype="bfloat16", backward=False) as point:
        trial, _ = trial_of(point)
    torch.testing.assert_close(
        trial.expected.float64["out"],
        maths(trial.prepared.inputs.names["x"].double()),
        rtol=1e-14,
        atol=1e-14,
    )
    assert torch.get_default_dtype() == torch.float32


def test_the_default_eps_of_rms_norm_is_eagers():
    tiny = {"x": {"shape": ["rows", "cols"], "std": 1e-4}}

    def reference(x):
        return F.rms_norm(x, [64])

    assert run(reference, reference, tiny).status == "pass"
    assert run(lambda x: F.rms_norm(x, [64], eps=1e-16), reference, tiny).status == "fail"


def test_a_reference_that_changes_with_its_dtype_takes_the_blame():
    def reference(x):
        return x * (2 if x.dtype == torch.float64 else 1)

    agreeing, other = run(lambda x: x * 1, reference), run(lambda x: x * 1.2, reference)
    assert (agreeing.status, other.status) == ("warn", "error")
    assert causes(agreeing) == causes(other) == {"reference", "inconclusive"}
    assert maths_of(agreeing) == ("skip", "inconclusive")
    assert "computes something else in float64" in reasons(other)


def test_a_cached_table_is_named():
    @lru_cache
    def table():
        return (torch.arange(2048.0).view(32, 64) * 7.1).sin()

    def reference(x):
        return x * table()

    result = run(lambda x: x * (torch.arange(2048.0).double().view(32, 64) * 7.1).sin().float(), reference)
    assert "a float32 tensor made outside the call" in reasons(result)


def test_a_reference_that_refuses_float64_is_told_what_to_do():
    def reference(x):
        assert x.dtype == torch.float32
        return x

    result = run(torch.clone, reference)
    assert causes(result) == {"reference"}
    assert "not in float64" in reasons(result)


def test_eager_runs_without_tf32_and_the_setting_comes_back():
    seen = []
    torch.set_float32_matmul_precision("high")
    try:
        run(torch.clone, lambda x: seen.append(torch.get_float32_matmul_precision()) or x.clone())
        assert (seen[0], torch.get_float32_matmul_precision()) == ("highest", "high")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_every_side_gets_the_same_random_state():
    def noisy(x):
        return x + torch.randint(9, x.shape)

    assert run(noisy, noisy).status == "pass"


@pytest.mark.parametrize("with_eager", [True, False])
def test_a_numpy_reference_judges_gradients(with_eager):
    def float64(x, upstream):
        assert isinstance(x, np.ndarray)
        return np.tanh(x), {"x": upstream / np.cosh(x) ** 2}

    reference = torch.tanh if with_eager else None
    assert row_of(run(torch.tanh, reference, host_reference=float64), "grad.x").status == "pass"
    wrong = run(lambda x: x + (x.tanh() - x).detach(), reference, host_reference=float64)
    assert (row_of(wrong).status, row_of(wrong, "grad.x").status) == ("pass", "fail")


def test_gradients_that_nothing_judges_are_reported_as_skipped():
    result = run(torch.tanh, None, host_reference=lambda x: np.tanh(x))
    assert causes(result) == {"no-backward"}


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.05, "fail")])
def test_a_scaled_float8_product_can_be_the_reference(factor, status):
    def reference(a, b, scale):
        return torch._scaled_mm(a, b.T, scale, scale, out_dtype=torch.bfloat16)

    def kernel(a, b, scale):
        return (a.float() @ b.float().T * scale * scale * factor).bfloat16()

    operand = {"shape": ["rows", "cols"], "dtype": "float8_e4m3fn"}
    inputs = {"a": operand, "b": operand, "scale": {"shape": [], "init": "uniform", "low": 0.5}}
    assert run(kernel, reference, inputs, backward=False).status == status


@pytest.mark.parametrize(("factor", "status"), [(3, "pass"), (3.1, "fail")])
def test_float8_may_be_returned_as_bytes(factor, status):
    def packed(x, factor=3):
        return (x * factor).to(torch.float8_e4m3fn).view(torch.uint8)

    assert run(lambda x: packed(x, factor), lambda x: packed(x)).status == status
