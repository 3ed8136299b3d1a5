import pytest
import torch
from support.trials import causes, reasons, row_of, run, verdict_of

from harness.verdict.tiers import fraction_holds

LOOSE = [{"atol": 0.01, "rtol": 0.1, "max_mismatch": "5%"}]
LARGE = {"rows": 200, "cols": 200}


def spoilt(where, change=lambda values: values + 5):
    def kernel(x):
        out = x.clone()
        out[where] = change(out[where])
        return out

    return kernel


def scattered(count):
    positions = torch.arange(count) * 397 % 40_000
    return spoilt((positions // 200, positions % 200))


def check(kernel, tiers, reference=torch.clone, **keys):
    """The tiers' own verdict. Most of these kernels differ in their maths, which would add a warning."""
    return run(kernel, reference, shape=LARGE, backward=False, tolerances=tiers, unrounded=False, **keys)


def test_the_fraction_is_strict_and_counts_are_exact():
    tiers = [{"atol": 0.01, "max_mismatch": "0.1%"}]
    below, at = check(scattered(39), tiers), check(scattered(40), tiers)
    assert (below.status, at.status) == ("pass", "fail")
    assert (row_of(below).tiers[0].mismatches, row_of(at).tiers[0].mismatches) == (39, 40)


def test_a_fraction_that_floats_cannot_hold_is_still_strict():
    assert not fraction_holds(7, 100, 0.07)


def test_every_tier_must_hold():
    assert check(scattered(9), [*LOOSE, {"atol": 4, "max_mismatch": "0.01%"}]).status == "fail"


def test_combine_max_is_tighter_than_the_sum():
    def kernel(x):
        return x + 0.009 * (1 + x.abs())

    assert check(kernel, [{"atol": 0.01, "rtol": 0.01}]).status == "pass"
    assert check(kernel, [{"atol": 0.01, "rtol": 0.01, "combine": "max"}]).status == "fail"


def test_max_rel_rms():
    assert check(lambda x: x * 1.01, [{"max_rel_rms": 0.011}]).status == "pass"
    assert "above max_rel_rms" in reasons(check(lambda x: x * 1.01, [{"max_rel_rms": 0.009}]))


def test_eager_factor():
    keys = {"tiers": [{"eager_factor": 2}], "reference": lambda x: x / 3, "dtype": "float16"}
    assert check(lambda x: x * (1 / 3), **keys).status == "pass"
    assert "times eager's" in reasons(check(lambda x: x / 3.02, **keys))


def test_selectors_leave_the_rest_to_the_automatic_bound():
    result = run(
        lambda x: x * 1.01, torch.clone, tolerances=[{"for": "forward", "rtol": 0.02}], unrounded=False
    )
    assert (row_of(result).status, row_of(result, "grad.x").cause) == ("pass", "bound")


def test_when_selects_points():
    tiers = [{"rtol": 0.02, "when": {"dtype": "float16"}}]
    dtypes = ["float16", "float32"]
    assert check(lambda x: x * 1.01, tiers, dtypes=dtypes).status == "pass"
    assert check(lambda x: x * 1.01, tiers, dtypes=dtypes[::-1]).status == "fail"


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_one_nonfinite_element_fails_whatever_the_fraction(value):
    result = check(spoilt((7, 9), lambda _: value), LOOSE)
    assert (result.status, causes(result)) == ("fail", {"non-finite"})
    assert "[7, 9]" in reasons(result)


def test_overflow_that_eager_shares_is_a_warning():
    def overflowing(x):
        return x * 30000 / 30000

    assert check(overflowing, [], overflowing, dtype="float16").status == "warn"
    assert check(overflowing, [], torch.clone, dtype="float16").status == "fail"


def test_matching_nans_agree_but_hiding_one_fails():
    assert check(torch.log, [], torch.log).status == "pass"
    assert check(lambda x: x.log().nan_to_num(), [], torch.log).status == "fail"


def test_nothing_finite_is_inconclusive():
    result = check(lambda x: x * torch.nan, [], lambda x: x * torch.nan)
    assert (result.status, causes(result)) == ("skip", {"inconclusive"})


def test_all_zeros_fail_whatever_the_tolerance():
    assert causes(check(torch.zeros_like, [{"atol": 1e4}])) == {"all-zero"}
    assert check(torch.zeros_like, [{"atol": 1e4}], lambda x: x * 0).status == "pass"


def test_tiers_that_accept_zeros_warn_unless_the_bound_holds_too():
    assert verdict_of(check(torch.clone, [{"atol": 1e4}])) == ("pass", "loose-tiers")
    assert verdict_of(check(lambda x: x * 1.01, [{"atol": 1e4}])) == ("warn", "loose-tiers")
    assert verdict_of(check(torch.clone, [{"atol": 1e4}, {"auto": True}])) == ("pass", "")


@pytest.mark.parametrize(
    ("where", "place"),
    [
        ((17, slice(None)), "in row 17"),
        ((slice(None), slice(197, None)), "in the last 3 columns"),
        ((slice(64, 80), slice(32, 48)), "in rows 64 to 79 and columns 32 to 47 (one tile)"),
        ((199, slice(184, None)), "in the last 16 elements"),
    ],
)
def test_clusters_fail_inside_the_fraction(where, place):
    result = check(spoilt(where), LOOSE)
    assert causes(result) == {"cluster"}
    assert place in reasons(result)


def test_as_many_scattered_mismatches_pass():
    assert check(scattered(1500), LOOSE).status == "pass"


def test_a_row_just_past_the_tolerance_is_no_cluster():
    assert check(spoilt((17, slice(None)), lambda row: row * 1.15), LOOSE).status == "pass"


def test_a_kernel_more_accurate_than_eager_passes_unless_the_tier_asks_for_eager():
    keys = {"reference": lambda x: (x + 100) - 100, "dtype": "float16"}
    result = check(torch.clone, [{"atol": 1e-3}], **keys)
    assert result.status == "pass"
    assert "more accurate than eager" in row_of(result, against="eager").reason
    assert check(torch.clone, [{"atol": 1e-3, "against": "eager"}], **keys).status == "fail"


def test_integers_ignore_tiers_that_do_not_name_them():
    def floor(x):
        return (x * 10).floor().int()

    assert check(lambda x: floor(x) + 1, [{"atol": 2}], floor).status == "fail"
    assert check(lambda x: floor(x) + 1, [{"atol": 2, "for": "out"}], floor).status == "pass"
