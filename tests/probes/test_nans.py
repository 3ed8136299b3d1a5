"""NaN that the reference never reads must not reach the result, and NaN that it keeps must not vanish."""

import pytest
import torch
from support.trials import causes, failing, probe

CACHE = {"cache": {"shape": [3, 8]}, "lengths": {"shape": [3], "init": "lengths", "low": 1, "high": 8}}
KEYS = {"probes": ["nan"], "unrounded": False}


def live(lengths):
    return torch.arange(8) < lengths[:, None]


def sliced(cache, lengths):
    return torch.stack([row[:length].sum() for row, length in zip(cache[[0, 1, 2]], lengths, strict=True)])


def selected(cache, lengths):
    return cache.where(live(lengths), 0).sum(-1)


def multiplied(cache, lengths):
    return (cache * live(lengths)).sum(-1)


@pytest.mark.parametrize(
    ("kernel", "reference", "status"),
    [
        (multiplied, sliced, "fail"),
        (multiplied, selected, "fail"),
        (selected, sliced, "pass"),
        (multiplied, multiplied, "pass"),
    ],
)
def test_unused_slots(kernel, reference, status):
    assert probe(kernel, reference, CACHE, {}, **KEYS)["nan:unread"].status == status


def test_an_input_that_only_the_kernel_needs_is_not_poisoned():
    def kernel(cache, lengths, scratch):
        return selected(cache, lengths) + 0 * scratch.sum()

    inputs = CACHE | {"scratch": {"shape": [4]}}
    assert not failing(
        probe(kernel, lambda cache, lengths: sliced(cache, lengths), inputs, {}, backward=False, **KEYS)
    )


def larger(x, least):
    return torch.fmax(x, x.new_tensor(least))


@pytest.mark.parametrize(
    ("kernel", "reference", "status"),
    [
        (torch.tanh, torch.tanh, "pass"),
        (lambda x: larger(x, -20).tanh(), torch.tanh, "fail"),
        (lambda x: x.softmax(-1).nan_to_num(), lambda x: (x - x.amax(-1, True)).softmax(-1), "fail"),
        (lambda x: larger(x, -9), lambda x: x.clamp(min=-9), "warn"),
        (lambda x: x.nan_to_num() * 1, lambda x: x + 0 * x.detach().round(), "warn"),
        # A product with a triangle of zeros spreads a NaN where a running sum does not. Both are right.
        (lambda x: x.cumsum(-1), lambda x: x @ x.new_ones(64, 64).triu(), "pass"),
        (lambda x: x @ x.new_ones(64, 64).triu(), lambda x: x.cumsum(-1), "pass"),
    ],
)
def test_a_planted_nan(kernel, reference, status):
    result = probe(kernel, reference, **KEYS)["nan:x"]
    assert (result.status, causes(result)) == (status, set() if status == "pass" else {"nan-lost"})


def test_a_kernel_that_approximates_may_lose_a_nan_in_its_quantiser():
    def quantised(x):
        return (x * 1024).nan_to_num().round() / 1024

    approximates = {"max_rel_rms": 0.01, "reason": "fixed point"}
    assert not failing(probe(quantised, lambda x: x * 1, approximates=approximates, backward=False, **KEYS))


def test_an_input_that_setup_replaces_gets_no_nan():
    def scaled(x, table):
        return x * table

    inputs = {"x": {"shape": [8]}, "table": {"shape": [8]}}
    results = probe(scaled, scaled, inputs, {}, setup=lambda: {"table": torch.arange(8.0)}, **KEYS)
    assert set(results) == {"nan:x"}
