"""Where a wrong value might pass for rounding, or a right one for a fault."""

import pytest
import torch
import torch.nn.functional as F
from support.trials import causes, failing, probe, reasons, row_of, run, verdict_of

from harness.errors import Exit
from harness.results.outcome import exit_status

with_and_without_maths = pytest.mark.parametrize("unrounded", [True, False], ids=["unrounded", "bound-alone"])
PAIR = {name: {"shape": ["rows", "cols"]} for name in "xy"}


def matrix(**keys):
    return {"x": {"shape": ["rows", "cols"], **keys}}


def statuses(right, wrong, reference, *args, **keys):
    return [run(kernel, reference, *args, backward=False, **keys).status for kernel in (right, wrong)]


def decay(x, y):
    y.mul_(0.5).add_(x)
    return y.tanh()


def decay_then_copy(x, y):
    return y.copy_(x + y / 2).tanh()


def decay_storing_the_result(x, y):
    return y.copy_((x + y / 2).tanh()).clone()


@with_and_without_maths
@pytest.mark.parametrize(
    ("wrong", "keys"),
    [(decay_storing_the_result, {"mutates": ["y"]}), (lambda x, y: (x + y / 2).tanh(), {})],
    ids=["wrongly", "not-at-all"],
)
def test_what_the_reference_updates_in_place_is_compared(wrong, keys, unrounded):
    keys = {"backward": False, "unrounded": unrounded, **keys}
    assert run(decay_then_copy, decay, PAIR, **keys).status == "pass"
    result = run(wrong, decay, PAIR, **keys)
    assert (result.status, row_of(result).status) == ("fail", "pass")
    assert all("y" in row.tensor for row in result.rows if row.status == "fail")


@with_and_without_maths
@pytest.mark.parametrize("low", [-3, 100_000, 2**23])
@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (torch.eq, lambda x, y: x - y == 0, lambda x, y: x != x),
        (torch.le, lambda x, y: ~(x > y), torch.lt),
    ],
    ids=["never-equal", "strict-order"],
)
def test_equal_whole_numbers_are_no_tie(reference, right, wrong, low, unrounded):
    inputs = {name: {**spec, "init": "randint", "low": low, "high": low + 6} for name, spec in PAIR.items()}
    assert statuses(right, wrong, reference, inputs, unrounded=unrounded) == ["pass", "fail"]


@with_and_without_maths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_masks_that_add_up_hide_nothing(dtype, unrounded):
    def masked(x, gain=0.25):
        future, padding = torch.ones_like(x).triu(1), torch.zeros_like(x)
        padding[:, -5:] = 1
        return x * gain - 1e8 * future - 1e8 * padding

    keys = {"dtype": dtype, "shape": {"rows": 48, "cols": 48}, "unrounded": unrounded}
    assert statuses(masked, lambda x: masked(x, 0.5), masked, **keys) == ["pass", "fail"]


@with_and_without_maths
def test_a_single_huge_element_hides_nothing(unrounded):
    def suppressed(x, temperature=1.3):
        return (x / temperature).index_fill(1, torch.tensor([7]), -1e10)

    keys = {"shape": {"rows": 1, "cols": 777}, "unrounded": unrounded}
    assert statuses(suppressed, lambda x: suppressed(x, 1.2), suppressed, **keys) == ["pass", "fail"]


@with_and_without_maths
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_small_end_of_a_wide_range_counts(dtype, unrounded):
    keys = {"inputs": matrix(std=7), "dtype": dtype, "unrounded": unrounded}
    found = statuses(lambda x: x.float().exp2().to(x.dtype), lambda x: x.exp2() * (x > 0), torch.exp2, **keys)
    assert found == ["pass", "fail"]


@with_and_without_maths
def test_a_small_column_beside_a_large_one_counts(unrounded):
    def moments(x, sign=1):
        return torch.stack([x.float().abs().sum(-1), sign * x.float().mean(-1)], 1).to(x.dtype)

    keys = {"shape": {"rows": 128, "cols": 768}, "dtype": "bfloat16", "unrounded": unrounded}
    assert statuses(moments, lambda x: moments(x, -1), moments, **keys) == ["pass", "fail"]


def test_a_noisy_eager_result_excuses_no_wrong_formula():
    def variance(x):
        return x.square().mean(-1) - x.mean(-1).square()

    keys = {"inputs": matrix(mean=32), "dtype": "bfloat16", "backward": False}
    right = run(lambda x: x.float().var(-1, correction=0).to(x.dtype), variance, **keys)
    wrong = run(lambda x: torch.full_like(x[:, 0], 2.5), variance, **keys)
    assert right.status == "pass", reasons(right)
    assert (wrong.status, verdict_of(wrong, against="unrounded")) == ("fail", ("fail", "maths"))


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 40), ("bfloat16", 1.05)])
def test_a_tensor_of_tiny_values_is_held_to_its_own_size(dtype, factor):
    keys = {"inputs": matrix(init="uniform", low=-22, high=-20), "dtype": dtype}
    found = statuses(
        lambda x: x.float().exp().log1p().to(x.dtype),
        lambda x: F.softplus(x) * factor,
        lambda x: F.softplus(x),
        **keys,
    )
    assert found == ["pass", "fail"]


def test_a_probe_counts_although_the_result_holds_infinities():
    def banded(x):
        return (x / 3).masked_fill(torch.ones(x.shape).tril(-4) > 0, -torch.inf)

    def assumes_rows(x):
        return banded(x.T.reshape(x.shape) if x.T.is_contiguous() else x)

    keys = {"probes": ["layout"], "backward": False}
    assert not failing(probe(banded, banded, **keys))
    assert failing(probe(assumes_rows, banded, **keys))


@with_and_without_maths
def test_an_element_on_a_threshold_must_take_one_of_its_sides(unrounded):
    def on_the_edge(x):
        return x.index_fill(1, torch.tensor([3, 40]), 0.75)

    def shrink(x):
        return torch.where(x >= 0.75, x, x / 8)

    def wrong(x):
        return shrink(x).masked_fill(x == 0.75, 6)

    inputs = matrix(init=lambda shape: on_the_edge(torch.linspace(-2, 2, 2048).view(shape)))
    assert statuses(shrink, wrong, shrink, inputs, unrounded=unrounded) == ["pass", "fail"]


def test_large_values_excuse_no_wrong_index():
    keys = {"probes": ["values"], "backward": False}
    assert not failing(probe(lambda x: (-x).argmax(-1), lambda x: x.argmin(-1), **keys))
    assert failing(probe(lambda x: x.clamp(min=-1500).argmin(-1), lambda x: x.argmin(-1), **keys))


def test_an_approximate_kernel_may_not_give_zeros_at_a_probe():
    def coarse(x):
        return x.to(torch.bfloat16).float()

    def gives_up(x):
        return coarse(x) * (x.abs().max() < 60)

    keys = {"probes": ["values"], "backward": False, "tolerances": [{"max_rel_rms": 0.01}]}
    assert not failing(probe(coarse, torch.clone, **keys))
    assert "all zeros" in "".join(failing(probe(gives_up, torch.clone, **keys)).values())


@with_and_without_maths
@pytest.mark.parametrize(("shift", "rows"), [(-100, 8), (100, 0)], ids=["all-nan", "empty"])
def test_a_run_that_compared_no_value_does_not_pass(shift, rows, unrounded):
    def status(inputs, rows):
        shape = {"rows": rows, "cols": 16}
        result = run(torch.sqrt, torch.sqrt, inputs, shape, backward=False, unrounded=unrounded)
        return exit_status([result], strict=False)

    assert status(matrix(mean=shift), rows) == Exit.NOTHING_COMPARED == 5
    assert status(matrix(mean=100), 8) == Exit.OK


def refuses_float64(x):
    assert x.dtype != torch.float64
    return x + 1


def test_an_eager_tier_needs_no_float64_reference():
    keys = {"tolerances": [{"against": "eager", "atol": 0, "rtol": 0}], "backward": False}
    right = run(lambda x: 1 + x, refuses_float64, **keys)
    assert (right.status, verdict_of(right)) == ("pass", ("skip", "reference"))
    assert "float64" in row_of(right).reason
    assert causes(run(lambda x: 1.001 + x, refuses_float64, **keys)) == {"tolerance", "reference"}


def test_the_automatic_bound_does_need_one():
    result = run(lambda x: 1 + x, refuses_float64, backward=False)
    assert (result.status, causes(result)) == ("error", {"reference"})


@with_and_without_maths
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_nan_to_num_fills_in_the_limits_of_the_points_dtype(dtype, unrounded):
    def finite(x, **fills):
        return (x / (x.abs() > 0.25)).nan_to_num(**fills)

    found = statuses(finite, lambda x: finite(x, neginf=0), finite, dtype=dtype, unrounded=unrounded)
    assert found == ["pass", "fail"]
