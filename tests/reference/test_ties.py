import pytest
import torch
from support.trials import failing, probe, reasons, run

SHAPE = {"rows": 8, "cols": 64}


def best_three(x):
    return x.topk(3)


def taking(indices_of):
    def kernel(x):
        indices = indices_of(x.detach())
        return x.gather(-1, indices), indices

    return kernel


def first_of_equals(x):
    return x.argsort(dim=-1, descending=True, stable=True)[:, :3]


def last_of_equals(x):
    return x.shape[-1] - 1 - first_of_equals(x.flip(-1))


def first_match(x):
    """Finds each value again, so equal values share an index."""
    return (x[:, None] == x.topk(3).values[..., None]).int().argmax(-1)


@pytest.mark.parametrize("indices_of", [first_of_equals, last_of_equals])
def test_top_k_may_take_any_of_equal_values_and_its_gradient_follows(indices_of):
    results = probe(taking(indices_of), best_three, shape=SHAPE, dtype="bfloat16", probes=["values"])
    assert {"values:x=zero-rows", "values:x+1000"} <= results.keys()
    assert not failing(results)


def test_top_k_may_not_take_one_element_twice():
    results = probe(taking(first_match), best_three, shape=SHAPE, probes=["values:x=zero-rows"])
    assert "must be equal" in failing(results)["values:x=zero-rows"]


@pytest.mark.parametrize(("picks", "status"), [([3, 0, 5], "pass"), ([0, 3, 5], "fail"), ([3, 0, 4], "fail")])
def test_ties_excuse_no_other_value_and_no_other_order(picks, status):
    inputs = {"x": {"shape": ["rows", "cols"], "init": lambda: torch.tensor([[0.0, 0, 0, 1, -1, 0]])}}
    kernel = taking(lambda x: torch.tensor([picks]))
    result = run(kernel, best_three, inputs, {"rows": 1, "cols": 6})
    assert result.status == status, reasons(result)


def test_ties_are_followed_through_canonicalize():
    results = probe(
        lambda x: last_of_equals(x),
        lambda x: x.topk(3).indices,
        dtype="bfloat16",
        canonicalize=lambda out: {"out": out.sort().values},
        probes=["values:x+1000", "values:x=zero-rows"],
    )
    assert [result.status for result in results.values()] == ["pass", "pass"]


@pytest.mark.parametrize(("stable", "status"), [(False, "pass"), (True, "fail")])
def test_only_a_stable_sort_fixes_the_order_of_equal_keys(stable, status):
    def backwards(x):
        return x.shape[-1] - 1 - x.flip(-1).argsort(stable=True)

    inputs = {"x": {"shape": ["rows", "cols"], "dtype": "int32", "init": "randint", "high": 4}}
    assert run(backwards, lambda x: x.argsort(stable=stable), inputs).status == status
