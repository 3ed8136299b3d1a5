"""Faults that only some lengths, sentinels or draws show."""

import torch
from support.trials import failing, probe

PACKED = {"x": {"shape": ["tokens"]}, "cu": {"shape": ["seqs + 1"], "init": "offsets", "total": "tokens"}}
FORWARD = {"backward": False, "unrounded": False}


def segment_sums(x, cu):
    return torch.stack([part.sum() for part in x[: cu[-1]].split(cu.diff().tolist())])


def dropping_a_lone_tail(x, cu):
    parts = x[: cu[-1]].split(cu.diff().tolist())
    return torch.stack([part[: len(part) - (len(part) % 16 == 1)].sum() for part in parts])


def test_a_length_just_past_a_tile():
    keys = {"inputs": PACKED, "shape": {"seqs": 3, "tokens": 50}, "probes": ["lengths"], **FORWARD}
    assert "lengths:cu.middle=17" in failing(probe(dropping_a_lone_tail, segment_sums, **keys))
    assert not failing(probe(segment_sums, segment_sums, **keys))


def test_a_setup_draws_other_values_at_each_probe():
    def setup():
        return {"cu": torch.randint(0, 47, (4,)).mul(torch.arange(4) > 0).cumsum(0)}

    keys = {"inputs": {"x": {"shape": [144]}}, "shape": {}, "setup": setup, **FORWARD}
    assert failing(probe(dropping_a_lone_tail, segment_sums, **keys))
    assert not failing(probe(segment_sums, segment_sums, **keys))


def test_a_mean_over_no_target():
    def mean(x, target, least=1):
        return (x * (target >= 0)).sum() / (target >= 0).sum().clamp(min=least)

    target = {"shape": ["n"], "dtype": "int64", "init": "randint", "sentinel": -100}
    keys = {"inputs": {"x": {"shape": ["n"]}, "target": target}, "shape": {"n": 16}, "probes": ["indices"]}
    results = probe(lambda x, target: mean(x, target, 0), mean, **keys)
    assert set(failing(results)) == {"indices:target=all-sentinels"}


def test_only_accepted_layouts_are_tried():
    inputs = {"x": {"shape": ["rows", "cols"]}, "y": {"shape": ["rows", "cols"], "accepts": ["padded"]}}
    results = probe(
        torch.add, torch.add, inputs, accepts=["contiguous", "offset"], probes=["layout", "offsets"]
    )
    assert set(results) == {"layout:x=offset", "layout:upstream.out=offset"}
