"""Params are varied where both sides take them, and within what the case states."""

import pytest
import torch
from support.case_files import Folder
from support.trials import failing, probe

import harness

KEYS = {"shape": {"rows": 4, "cols": 8}, "probes": ["params"], "backward": False, "unrounded": False}


def capped(x, cap=0.0, negate=False):
    x = cap * torch.tanh(x / cap) if cap else x
    return -x if negate else x * 1


def test_a_feature_that_is_off_is_switched_on():
    def kernel(x, cap=0.0, negate=False):
        return capped(x, 2 * cap, negate)

    assert "params:cap=0.25" in failing(probe(kernel, capped, params={"cap": 0.0}, **KEYS))
    assert not failing(probe(capped, capped, params={"cap": 0.0}, **KEYS))


def test_a_flag_that_the_case_never_mentions():
    results = probe(lambda x, cap=0.0, negate=False: capped(x, cap), capped, **KEYS)
    assert set(failing(results)) == {"params:negate=True", "params:cap=0.25+params:negate=True"}


def test_a_constant_in_place_of_a_param():
    def norm(x, eps):
        return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()

    assert failing(probe(lambda x, eps: norm(x, 1e-5), norm, params={"eps": 1e-5}, **KEYS))


def test_an_input_that_both_sides_can_do_without():
    def reference(x, bias=None):
        return x * 2 if bias is None else x * 2 + bias

    def kernel(x, bias=None):
        return x * 1 if bias is None else x * 2 + bias

    inputs = {"x": {"shape": ["rows", "cols"]}, "bias": {"shape": ["cols"]}}
    assert set(failing(probe(kernel, reference, inputs, **KEYS))) == {"params:bias=None"}


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (lambda x: x * 1, lambda x, p: x * (1 + p)),
        (lambda x, p: x * (1 + p), lambda x: x * 1),
        (lambda x, p: x * (1 + p), lambda x, p: x * 1),
        (lambda x, p: x * 1, lambda x, p: torch.nn.functional.dropout(x, p) * 1),
    ],
    ids=["the kernel lacks it", "the reference lacks it", "the reference ignores it", "it would be random"],
)
def test_a_param_is_left_alone_where_varying_it_may_be_unfair(kernel, reference):
    assert probe(kernel, reference, params={"p": 0.0}, **KEYS) == {}


@pytest.mark.parametrize(
    ("declared", "domain", "tried"),
    [
        (1, {"min": 0, "max": "cols"}, {0, 4, 7, 8}),
        (0.5, {"min": 0.01, "max": 1}, {0.01, 0.1, 1.0}),
        ("a", ["a", "bc"], {"bc"}),
        (1, [], set()),
    ],
)
def test_a_stated_domain_replaces_the_guesses(declared, domain, tried):
    def scaled(x, p):
        return x * (len(p) if isinstance(p, str) else p + 1)

    results = probe(scaled, scaled, params={"p": declared}, domains={"p": domain}, **KEYS)
    assert {result.params["p"] for result in results.values()} == tried


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ("{esp: [1]}", "undefined param `esp`"),
        ("{hidden: [1]}", "limit a dimension under `dims`"),
        ("{eps: {min: 2, max: 1}}", "cannot lie from 2 to 1"),
        ("{eps: {min: 2}}", "`max` is missing"),
        ("{eps: [$hidden]}", "only `min` and `max` may be expressions"),
    ],
)
def test_a_bad_domain_is_a_case_error(tmp_path, domains, message):
    assert message in Folder(tmp_path).error(domains=domains)


def test_words_come_from_both_sources():
    def reference(x, reduction):
        return x.mean() if reduction == "mean" else x.amax() if reduction == "max" else x.sum()

    def kernel(x, reduction):
        if reduction in ("max", "none"):
            return x.amin()
        return x.mean()

    results = probe(kernel, reference, params={"reduction": "mean"}, **KEYS)
    assert {name: result.status for name, result in results.items()} == {"params:reduction=max": "fail"}


def test_the_scalar_arguments_of_a_check_are_params():
    x = torch.randn(4, 8)
    assert len(harness.check(capped, capped, x, 0.0, negate=False, probe="params").results) == 4
    with pytest.raises(AssertionError, match="negate"):
        harness.check(lambda x, cap, negate: capped(x, cap), capped, x, 0.0, negate=False, probe="params")
