"""A suite as somebody else might write it. Each weak assertion says what it lets through."""

import pickle
import unittest

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

torch.manual_seed(0)
X = torch.randn(64, 8)


@triton.jit
def copy_kernel(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n), at < n)


def copy(x):
    copy_kernel[(1,)](x, out := torch.empty_like(x), x.numel(), 512)
    return out


def copy_all_but_one(x):
    copy_kernel[(1,)](x, out := torch.empty_like(x), x.numel() - 1, 512)
    return out


def assert_mostly_close(label, got, expected):
    print(label)
    assert ((got - expected).abs() > 1e-4).float().mean() < 0.05


def check_close(got, expected, atol):
    assert_close(got, expected, atol=atol, rtol=0)


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_small_values(scale):
    assert_close(copy(X * scale), X * scale, atol=1e-3, rtol=0)  # zeros (1), a wrong row (1), a 10% error (1)


def test_tight():
    assert_close(copy(X), X)
    assert not torch.allclose(X, X + 1)
    assert_close(X - X, torch.zeros_like(X), atol=1, rtol=1)
    assert_close(copy_all_but_one(X)[:-1], X[:-1])


def test_kin(capsys):
    assert torch.allclose(X, X, rtol=0.2)  # a 10% error (1)
    assert X.allclose(X, rtol=0.2)  # a 10% error (1)
    np.testing.assert_allclose(X.numpy(), X.numpy(), rtol=0.2)  # a 10% error (1)
    assert_close(expected={"a": X}, actual={"a": X}, rtol=0.2, atol=0)  # a 10% error (1)
    assert_mostly_close("once", X, X)  # a wrong row (1)
    check_close(X, X, 1e-6)
    check_close(X, X, 0.5)  # a 10% error (1)
    assert capsys.readouterr().out == "once\n"


def check_sum_is_close(x, total):
    assert total.add_(x).isfinite().all()


def test_a_helper_that_is_no_comparison():
    check_sum_is_close(X, total := torch.ones_like(X))
    assert torch.equal(total, 1 + X)


CHECKED = []


def check_close_later(got, expected, errors):
    errors += ["far"] * bool((got - expected).abs().max() > 1e-9)


def assert_near(got, expected):
    CHECKED.append(got)
    assert (got - expected).abs().max() < 1e-9


class TestHelpersWithEffects(unittest.TestCase):
    def assert_almost(self, got, expected):
        with self.subTest():
            assert (got - expected).abs().max() < 1e-9

    def test_they_have_them_once(self):
        self.assert_almost(X, X)
        assert_near(X, X)
        check_close_later(X, X, errors := [])
        assert_close(X, X, msg=errors.append)
        assert (len(CHECKED), errors) == (1, [])


def test_a_comparison_is_still_known_to_a_subclass_and_to_pickle():
    class Own(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return "own" if func is torch.allclose else super().__torch_function__(func, types, args, kwargs)

    assert torch.allclose(own := X.as_subclass(Own), X) == "own"
    assert type(own.isclose(X)) is Own
    assert pickle.loads(pickle.dumps(torch.allclose)) is torch.allclose


def test_failing():
    assert_close(X, X + 1)
