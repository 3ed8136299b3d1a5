"""A kernel with no reference is held to itself."""

import random

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness_kernels.faults.attention import attention
from harness_kernels.faults.layer_norm import layer_norm
from harness_kernels.faults.matmul import matmul
from harness_kernels.faults.quantize_fp8 import quantize_fp8
from support.trials import causes, failing, probe, reasons, row_of, run, verdict_of, with_backward

import harness

NORM = {"x": {"shape": ["rows", "cols"]}, "weight": {"shape": ["cols"]}, "bias": {"shape": ["cols"]}}
SMALL = {"rows": 4, "cols": 32}


def norm(variant):
    return lambda x, weight, bias: layer_norm(x, weight, bias, 1e-5, variant)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sound_kernel_passes_and_is_said_not_to_be_checked_forwards(dtype):
    result = run(norm("plain"), None, NORM, SMALL, dtype)
    assert result.status == "pass", reasons(result)
    assert causes(result) == {"no-reference"}
    assert row_of(result).oracle == "self"
    assert verdict_of(result, "grad.x", "unrounded") == ("pass", "")


def test_a_gradient_that_is_off_by_less_than_bfloat16_shows():
    kernel = with_backward(torch.sin, lambda x, upstream: 1.0005 * upstream * x.cos())
    result = run(kernel, None, dtype="bfloat16")
    assert verdict_of(result, "grad.x", "unrounded") == ("fail", "derivative")
    assert "constant factor of 1.0005" in reasons(result)


def test_a_missing_gradient_fails():
    assert "missing-gradient" in causes(run(with_backward(torch.sin, lambda x, upstream: None), None))


@pytest.mark.parametrize(
    "kernel",
    [
        torch.relu,
        lambda x: x.amax(-1),
        lambda x: x.clamp(-1, 1).abs(),
        with_backward(lambda x: (x * 8).round() / 8, lambda x, upstream: upstream),
    ],
)
def test_kinks_ties_and_a_straight_through_gradient_raise_no_alarm(kernel):
    result = run(kernel, None, dtype="bfloat16")
    assert result.status == "pass", reasons(result)


def test_an_infinite_result_raises_no_alarm():
    result = run(lambda x: x + torch.tensor([-torch.inf, 0]).repeat(32), None)
    assert result.status == "pass", reasons(result)


@pytest.mark.parametrize(("variant", "status"), [("plain", "pass"), ("narrow_accumulator", "fail")])
def test_a_narrow_accumulator_is_beyond_the_kernels_own_noise(variant, status):
    inputs = {"a": {"shape": [16, 2048]}, "b": {"shape": [2048, 16]}}
    result = run(lambda a, b: matmul(a, b, variant), None, inputs, {}, "bfloat16", backward=False)
    assert result.status == status, reasons(result)


@pytest.mark.parametrize(("variant", "status"), [("plain", "pass"), ("narrow_statistics", "fail")])
def test_narrow_statistics_of_each_row_are_beyond_it_too(variant, status):
    inputs = NORM | {"x": {"shape": ["rows", "cols"], "mean": 50}}
    assert run(norm(variant), None, inputs, {"rows": 16, "cols": 32}, "bfloat16").status == status


def test_nan_from_finite_values_is_a_warning():
    found = probe(lambda x: x / x.amax(-1, keepdim=True), None, probes=["values:x=zero-rows"], backward=False)
    assert causes(found["values:x=zero-rows"]) == {"non-finite"}


def test_state_that_is_kept_between_calls_is_no_noise():
    total = torch.zeros(32, 64)
    result = run(with_backward(torch.clone, lambda x, upstream: total.add_(upstream).clone()), None)
    assert result.status == "fail"
    assert "state kept between calls" in reasons(result)


def as_if_dense(x):
    return x.as_strided(x.shape, (x.shape[1], 1)).sin()


def test_a_layout_is_held_to_the_contiguous_one():
    only = {"probes": ["layout:x=transposed"], "backward": False}
    assert "on contiguous inputs" in failing(probe(as_if_dense, None, **only))["layout:x=transposed"]
    assert not failing(probe(torch.sin, None, **only))


def test_a_kernel_may_insist_on_its_declared_layout():
    def column_major(x):
        assert x.stride(0) == 1
        return x.sin()

    result = run(column_major, None, {"x": {"shape": ["rows", "cols"], "layout": "transposed"}})
    assert result.status == "pass", reasons(result)
    assert row_of(result).compared_values


def test_check_takes_none_and_says_what_was_not_checked():
    x = torch.randn(4, 8)
    assert "forward maths not checked" in str(harness.check(torch.sin, None, x))
    with pytest.raises(AssertionError, match="not the derivative"):
        harness.check(with_backward(torch.sin, lambda x, upstream: upstream * x.sin()), None, x)


@pytest.mark.parametrize("unrounded", [True, False])
def test_an_unwritten_row_fails_though_no_run_has_it(unrounded):
    def skips_odd_rows(x):
        out = torch.empty_like(x)
        out[: len(x) // 2 * 2] = x[: len(x) // 2 * 2]
        return out

    keys = {"backward": False, "unrounded": unrounded}
    assert "unwritten" in causes(run(skips_odd_rows, None, shape={"rows": 5, "cols": 8}, **keys))
    assert "unwritten" not in causes(run(skips_odd_rows, None, **keys))
    if unrounded:
        found = failing(probe(skips_odd_rows, None, probes=["size:rows=3"], **keys))
        assert "never written" in found["size:rows=3"]


@pytest.mark.parametrize("forgets", [False, True])
def test_a_weight_of_ones_does_not_hide_that_the_gradient_forgets_it(forgets):
    def kernel(x, weight):
        scaled = with_backward(
            lambda x: x * weight, lambda x, upstream: upstream * (1 if forgets else weight)
        )
        return scaled.apply(x)

    inputs = {
        "x": {"shape": ["rows", "cols"]},
        "weight": {"shape": ["cols"], "init": "ones", "requires_grad": False},
    }
    assert run(kernel, None, inputs, dtype="bfloat16").status == ("fail" if forgets else "pass")


@triton.jit
def dropout_kernel(x, out, n, rate, seed):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    kept = tl.rand(seed, at) > rate
    tl.store(out + at, tl.where(kept, tl.load(x + at, at < n) / (1 - rate), 0), at < n)


def dropped(x, seed):
    out = torch.empty_like(x := x.contiguous())
    dropout_kernel[(triton.cdiv(x.numel(), 128),)](x, out, x.numel(), 0.3, seed)
    return out


def seeded_dropout(new_seed, backward_offset=0):
    class Dropout(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.seed = new_seed()
            return dropped(x, ctx.seed)

        @staticmethod
        def backward(ctx, upstream):
            return dropped(upstream, ctx.seed + backward_offset)

    return lambda x: Dropout.apply(x)


SEEDS = {
    "torch": lambda: int(torch.randint(2**30, ())),
    "python": lambda: random.randrange(2**30),
    "numpy": lambda: int(np.random.randint(2**30)),
}
DRAWS = {
    "dropout": lambda x: torch.nn.functional.dropout(x, 0.3),
    "fused dropout": lambda x: torch.native_dropout(x, 0.3, True)[0],
    "threshold": lambda x: x * (torch.rand_like(x) > 0.3),
    "noise": lambda x: (x + torch.empty_like(x).normal_()).sin(),
    "shuffle": lambda x: x[torch.randperm(len(x), device=x.device)].exp(),
}


@pytest.mark.parametrize("source", SEEDS)
@pytest.mark.parametrize(("offset", "verdict"), [(0, ("pass", "")), (1, ("fail", "derivative"))])
def test_a_backward_pass_must_draw_the_forward_passs_mask(source, offset, verdict, device):
    result = run(seeded_dropout(SEEDS[source], offset), None, dtype="bfloat16", device=device)
    assert verdict_of(result, "grad.x", "unrounded") == verdict
    assert result.status == verdict[0], reasons(result)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("draw", DRAWS)
def test_torchs_draws_are_the_same_with_no_rounding(draw, dtype, device):
    result = run(DRAWS[draw], None, shape={"rows": 64, "cols": 256}, dtype=dtype, device=device)
    assert causes(result) == {"no-reference"}, reasons(result)
    assert verdict_of(result) == verdict_of(result, "grad.x", "unrounded") == ("pass", "")


def test_a_draw_may_follow_the_layout_and_the_way_of_calling(device):
    results = probe(
        DRAWS["threshold"], None, device=device, probes=["layout", "interleaved", "graph", "stream"]
    )
    assert not failing(results)
    assert row_of(results["layout:x=transposed"]).compared_values


def test_a_draw_that_depends_on_the_values_has_no_unrounded_form():
    result = run(lambda x: x * torch.bernoulli(x.sigmoid()), None)
    assert result.status == "skip" and "depend on its values" in reasons(result)


@triton.jit
def threshold_kernel(x, out, n, ERROR: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + at, at < n)
    if ERROR:  # a sum that keeps few of their bits
        values = (values + 8) - 8
    tl.store(out + at, tl.where(values > 0.1, values, 0), at < n)


@pytest.mark.parametrize(("form", "status"), [("torch", "pass"), ("triton", "pass"), ("narrow", "fail")])
def test_a_threshold_may_be_rounded_to_the_dtype_that_it_is_compared_in(form, status, device):
    def kernel(x):
        if form == "torch":
            return x * (x > 0.1)
        threshold_kernel[(16,)](x, out := torch.empty_like(x), x.numel(), form == "narrow")
        return out

    result = run(
        kernel, None, shape={"rows": 64, "cols": 256}, dtype="bfloat16", backward=False, device=device
    )
    assert result.status == status, reasons(result)


class AttentionInTorch(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):
        scores = q.float() @ k.float().mT / 4
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        weights = weights / weights.sum(-1, keepdim=True)
        ctx.save_for_backward(q, k, v, weights, out := weights @ v.float())
        return out.to(q.dtype)

    @staticmethod
    def backward(ctx, upstream):
        q, k, v, weights, out, upstream = (each.float() for each in (*ctx.saved_tensors, upstream))
        scores = weights * (upstream @ v.mT - (upstream * out).sum(-1, keepdim=True)) / 4
        return scores @ k, scores.mT @ q, weights.mT @ upstream


def attention_with_large_queries(kernel, dtype, **spread):
    shape = [2, 2, "seq", 64]
    inputs = {"q": {"shape": shape, **spread}, "k": {"shape": shape}, "v": {"shape": shape}}
    return run(kernel, None, inputs, {"seq": 70}, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "kernel",
    [lambda q, k, v: attention(q, k, v, True, "plain"), lambda q, k, v: AttentionInTorch.apply(q, k, v)],
    ids=["triton", "torch"],
)
def test_a_product_that_cancels_against_a_sum_in_another_order_is_noise(kernel, dtype):
    result = attention_with_large_queries(kernel, dtype, std=3000)
    assert result.status == "pass", reasons(result)


def test_the_noise_of_a_product_does_not_cover_a_narrow_result():
    def kernel(q, k, v):
        return attention(q, k, v, True, "narrow_scores")

    assert "precision" in causes(attention_with_large_queries(kernel, "bfloat16", mean=30))


def test_a_float8_result_may_fall_either_side_of_a_tie():
    def kernel(x):
        return quantize_fp8(x, "reciprocal_scale")[0]

    inputs = {"x": {"shape": ["rows", 100], "mean": 10}}
    result = run(kernel, None, inputs, {"rows": 33}, "float16", seed=117, backward=False)
    assert row_of(result).stats.max_abs > 0 and result.status == "pass", reasons(result)


@pytest.mark.parametrize("reference", [None, lambda x: x.to(torch.float8_e4m3fn)])
def test_a_float8_result_does_not_excuse_a_narrow_step(reference):
    @triton.jit
    def narrowly(x, out):
        columns = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + columns, (tl.load(x + columns) + 30).to(tl.bfloat16).to(tl.float32) - 30)

    def kernel(x):
        narrowly[(len(x),)](x, out := torch.empty_like(x, dtype=torch.float8_e4m3fn))
        return out

    assert "precision" in causes(run(kernel, reference, backward=False))


def test_a_gradient_straight_through_a_cast_to_float8_is_inconclusive():
    result = run(lambda x: (3 * x).to(torch.float8_e4m3fn), None)
    assert (result.status, causes(result)) == ("pass", {"no-reference", "inconclusive"}), reasons(result)


@pytest.mark.parametrize(("has_stairs", "cause"), [(True, "inconclusive"), (False, "derivative")])
def test_a_small_part_of_a_gradient_may_run_through_stairs_and_not_through_nothing(has_stairs, cause):
    def kernel(x):
        stairs = (x * 256).round() / 256 * has_stairs
        return x + 0.15 * (x + (stairs - x).detach())

    assert causes(run(kernel, None)) == {"no-reference", cause}
