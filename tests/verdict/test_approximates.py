"""Maths that differs from the reference's by design."""

import pytest
import torch
import torch.nn.functional as F
from support.trials import causes, failing, maths_of, probe, reasons, row_of, run

import harness

X = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def gelu(x):
    return F.gelu(x)


def within(size):
    return {"max_rel_rms": size, "reason": "the tanh form"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_approximation_passes_within_its_stated_size_alone(dtype):
    undeclared, declared, beyond = (
        run(tanh_gelu, gelu, dtype=dtype, **keys)
        for keys in ({}, {"approximates": within("0.2%")}, {"approximates": within(1e-5)})
    )
    assert (undeclared.status, maths_of(undeclared)) == ("fail", ("fail", "maths"))
    assert (declared.status, maths_of(declared)) == ("pass", ("pass", "approximate")), reasons(declared)
    assert "the tanh form" in row_of(declared, against="unrounded").reason
    assert (beyond.status, maths_of(beyond)) == ("fail", ("fail", "maths"))
    assert "`approximates` allows 1e-05" in reasons(beyond)


def test_the_bound_allows_for_it_with_no_unrounded_run():
    keys = {"unrounded": False, "backward": False}
    assert run(tanh_gelu, gelu, approximates=within(1e-3), **keys).status == "pass"
    assert causes(run(tanh_gelu, gelu, approximates=within(1e-5), **keys)) == {"bound"}


def test_it_excuses_no_lost_precision():
    def narrow(x):
        return tanh_gelu(x.bfloat16()).float()

    assert causes(run(narrow, gelu, approximates=within(0.01), backward=False)) == {"precision"}


def test_probes_allow_for_it_and_still_find_faults():
    def clipped(x):
        return tanh_gelu(x) * (torch.arange(x.shape[1]) < 64)

    keys = {"approximates": within(1e-3), "backward": False, "probes": ["size", "values"]}
    assert not failing(probe(tanh_gelu, gelu, **keys))
    assert failing(probe(clipped, gelu, **keys))


def test_under_tiers_that_hold_other_maths_is_a_warning():
    warned = run(tanh_gelu, gelu, tolerances=[{"atol": 0.01}])
    assert (warned.status, maths_of(warned)) == ("warn", ("warn", "maths"))
    assert "`approximates`" in reasons(warned)
    assert maths_of(run(tanh_gelu, gelu, tolerances=[{"atol": 1e-6}])) == ("fail", "maths")
    assert run(tanh_gelu, gelu, tolerances=[{"atol": 0.01}], approximates=within(0.002)).status == "pass"


def test_check_takes_it():
    assert "PASSED" in str(harness.check(tanh_gelu, gelu, X, approximates=within(0.002), strict=True))
    with pytest.raises(AssertionError, match="`approximates` allows"):
        harness.check(tanh_gelu, gelu, X, approximates=within(1e-5))
    with pytest.raises(harness.UsageError, match="`reason` is missing"):
        harness.check(tanh_gelu, gelu, X, approximates={"max_rel_rms": 0.002})
