"""Combinations, the kernel's own numbers, and the budget."""

from itertools import combinations

import pytest
import torch
import triton
import triton.language as tl
from support.runs import case, results_in, run_here, write_project
from support.trials import failing, point_of, probe, trial_of

from harness.case.ids import family_of, probe_parts
from harness.probes.constants import constants_of
from harness.probes.neighbourhood import Probing
from harness.report.summary import Summary
from harness.trial.probing import derived_points

QUICK = {"backward": False, "unrounded": False}
SPLIT_ABOVE = 3 * 200


def planned(kernel, reference, probing=None, **keys):
    with point_of(kernel, reference, **keys) as point:
        trial, result = trial_of(point, unrounded=False)
        return {each.probe.name: each for each in derived_points(trial, result, probing)}, result.left_out


def shifted(x, shift=0):
    return x + shift


def test_a_fault_that_needs_a_layout_and_a_param_together():
    def kernel(x, shift=0):
        is_last = x.is_contiguous(memory_format=torch.channels_last) and not x.is_contiguous()
        return x + (0 if is_last else shift)

    keys = {"inputs": {"x": {"shape": [2, 3, 4, "n"]}}, "shape": {"n": 4}, "probes": ["params", "layout"]}
    found = failing(probe(kernel, shifted, **keys, **QUICK))
    assert found
    assert all(name.startswith("params:shift") and "x=channels_last" in name for name in found)


def test_every_pair_of_families_meets_in_few_points():
    names, _ = planned(shifted, shifted)
    rows = [[family_of(move) for move in probe_parts(name)] for name in names if probe_parts(name)[1:]]
    met = {frozenset(pair) for row in rows for pair in combinations(row, 2)}
    for last in ("values", "upstream", "requires_grad"):  # which could hide each other
        assert set(map(frozenset, combinations(("params", "size", "layout", "interleaved", last), 2))) <= met
    assert len(rows) <= 40


def test_known_failures_and_skipped_moves_stay_out_of_combinations():
    known = [{"probe": "layout:x=transposed", "reason": "dense only"}]
    names, _ = planned(shifted, shifted, known_failures=known, probes={"skip": ["params"]})
    assert [name for name in names if "x=transposed" in name or "params" in name] == ["layout:x=transposed"]
    assert all(
        len(probe_parts(name)) == 1 for name in planned(shifted, shifted, probes={"skip": "combined"})[0]
    )


def test_a_refused_combination_is_tried_without_its_layouts(tmp_path):
    code = """
        def shifted(x, shift=0): return x + shift
        def kernel(x, shift=0):
            assert x.is_contiguous() and not x.storage_offset() % 2
            return x + shift * (len(x) % 2 == 0)
    """
    keys = {"reference": "maths.py:shifted", "probes": ["params", "layout", "size:n=17"], "backward": False}
    run_here(write_project(tmp_path, [case("c", "maths.py:kernel", **keys)], {"maths.py": code}), probe=True)
    results = results_in(tmp_path)
    assert "params:shift=1+size:n=17" in {result.probe for result in results if result.status == "fail"}
    assert len({result.id for result in results}) == len(results)
    assert "refused by the kernel" in Summary(results).totals


def test_a_size_that_only_the_source_reveals():
    def kernel(x):
        return x * (2 if x.shape[1] != SPLIT_ABOVE else 3)

    assert set(failing(probe(kernel, lambda x: x * 2, probes=["size:cols=*"], **QUICK))) == {"size:cols=600"}


@triton.autotune([triton.Config({"BLOCK": 48}, num_warps=16)], key=[])
@triton.jit
def softplus(x, out, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    tl.store(out + tl.arange(0, BLOCK), tl.where(values > 20.0, values, tl.log(1 + tl.exp(values))))


class Softplus(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        if x.shape[1] > 65536 // x.element_size() or x.ndim > 4:
            raise ValueError(f"at most {99} columns")
        softplus[(1,)](x, x)


def test_numbers_are_read_from_wrappers_tuners_and_device_code():
    constants = constants_of([Softplus.apply], itemsize=4)
    assert [*map(list, (constants.thresholds, constants.tiles, constants.values))] == [[16384], [48], [20.0]]
    cuda = "__global__ void k(float* x, int n) { /* 77 */ if (n > 1 << 11) x[96] = x[0] < -30.f; }"
    constants = constants_of([cuda], itemsize=4)
    assert [*map(list, (constants.thresholds, constants.tiles, constants.values))] == [[2048], [96], [30.0]]


def test_sizes_keep_to_the_multiple_that_the_reference_needs():
    def reference(x, groups):
        return x.view(len(x), groups, -1).mean(-1)

    def kernel(x, groups):
        return x.view(len(x), groups, -1).sum(-1) / triton.next_power_of_2(x.shape[1] // groups)

    results = probe(kernel, reference, params={"groups": 4}, probes=["size:cols=*"], **QUICK)
    assert "size:cols=12" in failing(results)
    assert results["size:cols=33"].rows[0].cause == "reference"


def test_a_smaller_budget_keeps_the_most_promising_and_names_the_rest():
    everything, _ = planned(torch.sin, torch.sin)
    few, left_out = planned(torch.sin, torch.sin, Probing(share=0.005))
    assert 12 <= len(few) < len(everything) / 2
    assert list(few) == list(everything)[: len(few)]
    assert everything.keys() - few.keys() <= set(left_out.dropped)
    assert "size:cols=33" in few


@pytest.mark.parametrize("name", ["values:x*300", "size:rows=2+layout:x=broadcast"])
def test_a_probe_that_is_spelt_out_runs_whatever_the_budget(name):
    assert name not in planned(torch.sin, torch.sin, Probing(share=0.005))[0]
    assert name in planned(torch.sin, torch.sin, Probing(share=0.005, named=(name,)))[0]
    assert list(planned(torch.sin, torch.sin, probes=[name])[0]) == [name]


def test_a_size_that_a_stepwise_reference_cannot_afford_is_dropped():
    def stepwise(x):
        return torch.stack([column * 2 for column in x.T], 1)

    names, left_out = planned(lambda x: x * 2, stepwise, shape={"rows": 4, "cols": 8}, backward=False)
    assert ("size:rows=65537" in names, "size:cols=65537" in left_out.dropped) == (True, True)


def test_a_layout_fault_that_torch_shares_still_fails():
    def dense_only(x):
        return x * (2 if x.is_contiguous() else 3)

    assert set(failing(probe(dense_only, dense_only, probes=["layout:x=padded"]))) == {"layout:x=padded"}


def test_a_finding_of_combinations_names_the_moves_that_they_share():
    def kernel(x, shift=0):
        return x + shift * (x.is_contiguous() or shift != 1)

    results = probe(kernel, shifted, probes=["params", "layout:x=*"], **QUICK).values()
    [finding] = Summary(results).findings
    assert finding.condition.endswith("combinations with params:shift=1")


@pytest.mark.parametrize("is_guarded", [True, False])
def test_the_path_past_a_threshold_meets_extreme_values(is_guarded):
    def softmax(x):
        if x.shape[1] > 5000:
            terms = (x - x.amax(1, keepdim=True) * is_guarded).exp()
            return terms / terms.sum(1, keepdim=True)
        return x.softmax(1)

    only = ["size:cols=5001", "values:x*30", "values:x-200"]
    with point_of(softmax, lambda x: x.softmax(1), backward=False, probes=only) as point:
        points = derived_points(*trial_of(point, unrounded=False))
        found = failing({each.probe.name: trial_of(each, unrounded=False)[1] for each in points})
    assert set(found) == (set() if is_guarded else {f"{only[0]}+{values}" for values in only[1:]})


@torch.no_grad()
def decorated(x):
    return x + (x.shape[1] > SPLIT_ABOVE)


@triton.jit
def copy_row(x, out, width, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * width + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(x + offsets, tl.arange(0, BLOCK) < width), tl.arange(0, BLOCK) < width)


def registered(x):
    x, out = x.contiguous(), x.new_zeros(x.shape)
    copy_row[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(min(x.shape[1], 777)))
    return out


REGISTRY = {"copy": registered}


@pytest.mark.parametrize(
    ("kernel", "size"),
    [(decorated, 601), (lambda x: REGISTRY["copy"](x), 778)],
    ids=["decorator", "registry"],
)
def test_a_threshold_is_found_behind_indirection(kernel, size):
    assert f"size:cols={size}" in planned(kernel, shifted, backward=False, probes=["size"])[0]


def test_the_other_dimensions_shrink_to_one_for_a_size_that_needs_it():
    def kernel(x):
        return x + (x[0].numel() > 65536)

    keys = {"inputs": {"x": {"shape": ["a", "b", "c"]}}, "shape": {"a": 4, "b": 4, "c": 4}, "backward": False}
    points, _ = planned(kernel, shifted, probes=["size"], **keys)
    assert points["size:c=65537"].dims == {"a": 1, "b": 1, "c": 65537}
    assert points["size:c=1025"].dims == {"a": 3, "b": 3, "c": 1025}


def test_a_feature_meets_a_tail_and_the_path_past_a_threshold():
    def reference(x, gain=None, shift=0):
        return (x if gain is None else x * gain) + shift

    def kernel(x, gain=None, shift=0):
        return reference(x, gain, 0 if gain is None and x.shape[1] > 5000 else shift)

    inputs = {"x": {"shape": ["rows", "cols"]}, "gain": {"shape": ["cols"]}}
    probes = ["params", "size:cols=5001"]
    found = failing(probe(kernel, reference, inputs=inputs, probes=probes, **QUICK))
    assert "params:gain=None+params:shift=1+size:cols=5001" in found
    assert all("cols=5001" in name for name in found)


def test_each_mode_meets_the_path_past_a_threshold():
    def reference(x, mode):
        return x if mode == "plain" else -x

    def kernel(x, mode):
        return reference(x, "plain" if x.shape[1] > 5000 else mode)

    keys = {"params": {"mode": "plain"}, "domains": {"mode": ["plain", "negated"]}}
    found = failing(probe(kernel, reference, probes=["params", "size:cols=5001"], **keys, **QUICK))
    assert set(found) == {"params:mode=negated+size:cols=5001"}
