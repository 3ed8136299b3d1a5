"""Kinds of torch op that the float64 runs must see into, or must leave as they are."""

import pytest
import torch
import torch.nn.functional as F
from support.trials import reasons, run
from torch.nn.attention.flex_attention import flex_attention

RIGHT, WRONG = 1.0, 1.001  # a factor that bfloat16's rounding hides


def plain(x, factor=RIGHT):
    return (F.silu(x.float()) * (factor / 3)).to(x.dtype)


@torch.library.custom_op("test_torch_ops::of_a_list", mutates_args=())
def of_a_list(tensors: list[torch.Tensor], factor: float) -> torch.Tensor:
    return plain(plain(tensors[0].t().contiguous(), 3), factor).t().contiguous()


def in_a_custom_op(x, factor):
    return of_a_list([x], factor)


def in_inference_mode(x, factor):
    with torch.inference_mode():
        return plain(plain(x, 3), factor)


def in_unsafe_chunks(x, factor):
    """Writes through `unsafe_chunk`, as torch's recurrent cells do."""
    out = F.silu(x.float()).to(x.dtype)
    for chunk in out.unsafe_chunk(2):
        chunk.copy_(plain(chunk, factor))
    return out


def through_a_prim(x, factor):
    return plain(torch.ops.prims.as_strided(plain(x, 3), x.shape, x.stride(), 0), factor)


def with_no_training(x, factor):
    hidden = torch.native_dropout(plain(x, 3), 0.5, train=False)[0]
    return plain(hidden, factor)


def compiled_whole(x, factor):
    return torch.compile(lambda x: plain(plain(x, 3), factor), backend="eager", fullgraph=True)(x)


def through_cond(x, factor):
    return torch.cond(x.isfinite().all(), lambda x: plain(plain(x, 3), factor), torch.zeros_like, (x,))


def unrounded(result):
    return {(row.status, row.cause) for row in result.rows if row.against == "unrounded"}


def assert_only_the_wrong_one_fails(judged):
    right, wrong = judged(RIGHT), judged(WRONG)
    assert (right.status, unrounded(right)) == ("pass", {("pass", "")}), reasons(right)
    assert all(row.stats.rel_rms < 1e-12 for row in right.rows if row.against == "unrounded")
    assert unrounded(wrong) == {("fail", "maths")}, reasons(wrong)


@pytest.mark.parametrize("side", ["kernel", "reference"])
@pytest.mark.parametrize(
    "form",
    [
        in_a_custom_op,
        in_inference_mode,
        in_unsafe_chunks,
        through_a_prim,
        with_no_training,
        compiled_whole,
        through_cond,
    ],
)
def test_no_rounding_is_left_in_any_form(form, side):
    def judged(factor):
        pair = [lambda x: form(x, factor), lambda x: plain(plain(x, 3))]
        return run(*(pair if side == "kernel" else pair[::-1]), dtype="bfloat16", backward=False)

    assert_only_the_wrong_one_fails(judged)


def test_a_gradient_of_zeros_with_no_memory():
    def judged(factor):
        return run(lambda x: plain(x * x.sgn(), factor), lambda x: plain(x.abs()), dtype="bfloat16")

    assert_only_the_wrong_one_fails(judged)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("side", ["kernel", "reference"])
def test_flex_attention(side):
    def judged(factor):
        pair = [
            lambda x: flex_attention(x, x, x, score_mod=lambda score, *_: score * factor),
            lambda x: F.scaled_dot_product_attention(x, x, x),
        ]
        inputs = {"x": {"shape": [1, 2, "rows", 16]}}
        return run(
            *(pair if side == "kernel" else pair[::-1]), inputs, {"rows": 8}, "bfloat16", backward=False
        )

    assert_only_the_wrong_one_fails(judged)


def through_numpy(x, factor):
    return torch.from_numpy(F.silu(x.float()).numpy() * (factor / 3)).to(x.dtype)


@pytest.mark.parametrize(("factor", "status"), [(RIGHT, "pass"), (1.1, "fail")])
def test_the_bound_alone_judges_what_cannot_be_seen_into(factor, status):
    result = run(lambda x: through_numpy(x, factor), plain, dtype="bfloat16", backward=False)
    assert (result.status, unrounded(result)) == (status, {("skip", "no-unrounded-form")}), reasons(result)


def test_a_sigmoid_that_saturates_in_float64_is_not_wrong_maths():
    def judged(kernel):
        inputs = {"x": {"shape": ["rows"], "init": lambda: torch.linspace(38, 39, 64)}}
        return run(kernel, lambda x: (-x).sigmoid(), inputs, {"rows": 64}, backward=False)

    cancelled = judged(lambda x: 1 - x.sigmoid())
    assert (cancelled.status, unrounded(cancelled)) == ("fail", {("skip", "inconclusive")})
    assert judged(lambda x: (-x).exp()).status == "pass"
    assert unrounded(judged(lambda x: 2 - x.sigmoid())) == {("fail", "maths")}


@pytest.mark.parametrize(("factor", "status"), [(RIGHT, "pass"), (1.01, "fail")])
def test_ops_on_lists_have_rounding_noise(factor, status):
    def reference(x):
        shifted = torch._foreach_add([x], 1000.3)
        torch._foreach_sub_(shifted, 1000.3)
        return shifted[0]

    result = run(lambda x: (x + 1000.3 - 1000.3) * factor, reference, backward=False)
    assert result.status == status, reasons(result)


def test_a_maximum_by_segments_has_no_noise_in_its_gradient():
    def reference(x):
        return torch.segment_reduce(x, "max", lengths=torch.tensor([len(x)]))

    assert_only_the_wrong_one_fails(lambda factor: run(lambda x: x.amax(0, True) * factor, reference))


@pytest.mark.parametrize(("slope", "fails"), [(0.0, False), (0.01, True)])
def test_a_gradient_that_cancels_through_a_maximum_norm_has_noise(slope, fails):
    inputs = {"x": {"shape": ["rows", 1], "init": lambda: torch.linspace(-9.1, -1.3, 64)[:, None]}}

    def kernel(x):
        return x.sign() + (x - x.detach()) * slope

    result = run(kernel, lambda x: F.normalize(x, torch.inf), inputs, {"rows": 64})
    assert (result.status == "fail") == fails, reasons(result)
