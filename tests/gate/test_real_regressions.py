"""Regressions inside the tolerances, on real runs."""

import pytest
from support.runs import case, run_here, write_project

from harness.gate import accept, compare

MATHS = """
    import itertools, os, torch
    calls = itertools.count()

    def bad(): return bool(os.environ.get("BAD"))
    def double(x): return x * 2
    def twice(x): return x + x
    def wrong_at_17(x): return x * (2 + (len(x) == 17))
    def wrong_at_33(x): return x * (2 + (len(x) == 33))
    def pair(x): return x * 2, x * 3
    def also_pair(x): return x + x, x * 3

    def norm(x): return x.square().sum(-1).sqrt()
    def wide_norm(x): return norm(x.float()).to(x.dtype) * (torch.nan if bad() else 1)
    def loss(x): return x.square().mean()
    def off(x): return loss(x) * (1 + float(os.environ["ERROR"]))

    def total(x): return x.sum()
    def shuffled(x):
        order = torch.randperm(len(x), generator=torch.Generator().manual_seed(next(calls)))
        return sum(x[order].view(16, -1).float().sum(1).to(x.dtype))
"""


@pytest.fixture
def gate(tmp_path):
    def gate(*cases, **options):
        run_here(write_project(tmp_path, list(cases), {"maths.py": MATHS}), **options)
        if not (tmp_path / "baseline.csv").exists():
            accept(tmp_path / "out", tmp_path / "baseline.csv")
        return compare(tmp_path / "out", tmp_path / "baseline.csv")

    return gate


def told(changes):
    return {(change.kind, change.against) for change in changes.items}


def test_turning_to_nan_where_eager_overflows(gate, monkeypatch):
    keys = {"inputs": {"x": {"shape": [8, "n"], "std": 10}}, "dtypes": ["float16"], "backward": False}
    norm = case("norm", "maths.py:wide_norm", [1024], reference="maths.py:norm", **keys)
    assert gate(norm).held
    monkeypatch.setenv("BAD", "1")
    assert ("worse", "0 non-finite", "8 of 8") in {(c.kind, c.before, c.after) for c in gate(norm).items}


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        (1e-4, 15e-4, {"tolerances": [{"max_rel_rms": "1%"}]}),
        (1e-4, 3e-4, {"tolerances": [{"max_rel_rms": "1%"}]}),
        (0.01, 999, {"known_failures": [{"reason": "1% off"}]}),
    ],
)
def test_a_scalar_and_a_known_failure_that_get_worse(gate, monkeypatch, before, after, keys):
    loss = case("loss", "maths.py:off", [256], reference="maths.py:loss", backward=False, **keys)
    monkeypatch.setenv("ERROR", str(before))
    assert gate(loss).held
    monkeypatch.setenv("ERROR", str(1.5 * before))
    assert gate(loss).held
    monkeypatch.setenv("ERROR", str(after))
    assert told(gate(loss)) == {("worse", "host")}


def test_a_scalar_that_is_summed_in_any_order_stays_quiet(gate):
    keys = {"dtypes": ["float32", "float16"], "seeds": 3, "backward": False, "tolerances": [{"atol": 1}]}
    total = case("total", "maths.py:shuffled", [256], reference="maths.py:total", **keys)
    assert all(gate(total, unrounded="off").held for _ in range(6))


X = {"shape": ["n"]}
# The keys of a case, and those of one that checks less.
LOOSER = {
    "mutates": ({}, {"mutates": ["x"]}),
    "compare": ({}, {"outputs": {"out0": {}, "out1": {"compare": False}}}),
    "ignored": ({}, {"outputs": ["out0", None]}),
    "backward": ({}, {"backward": False}),
    "requires_grad": ({}, {"inputs": {"x": X | {"requires_grad": False}}}),
    "exact": ({}, {"inputs": {"x": X | {"exact": True}}}),
    "approximates": ({}, {"approximates": {"max_rel_rms": "1%", "reason": "a table"}}),
    "approximates more": tuple(
        {"approximates": {"max_rel_rms": size, "reason": "r"}} for size in (0.01, 0.02)
    ),
    "deterministic": ({"deterministic": True}, {}),
    "skip": ({}, {"probes": {"skip": ["layout:x=*"]}}),
    "skip more": ({"probes": {"skip": ["layout:x=padded"]}}, {"probes": {"skip": ["layout"]}}),
    "only": ({}, {"probes": ["layout"]}),
    "only fewer": ({"probes": ["layout", "size"]}, {"probes": ["layout"]}),
    "no probes": ({"probes": ["layout"]}, {"probes": False}),
    "sizes": ({"dims": {"n": {"multiple_of": 2}}}, {"dims": {"n": {"multiple_of": 4}}}),
    "its own reference": ({}, {"reference": "maths.py:also_pair"}),
}


@pytest.mark.parametrize("name", LOOSER)
def test_a_key_that_checks_less_is_loosened_and_its_removal_is_not(gate, tmp_path, name):
    strict, loose = (
        case("c", "maths.py:also_pair", **{"reference": "maths.py:pair"} | k) for k in LOOSER[name]
    )
    assert gate(strict).items == []
    assert {change.kind for change in gate(loose).items} - {"case changed"} == {"loosened"}
    accept(tmp_path / "out", tmp_path / "baseline.csv")
    assert gate(loose).items == []
    assert {change.kind for change in gate(strict).items} - {"case changed", "new"} == {"tightened"}


def test_the_points_of_a_probe_that_is_now_skipped_are_loosened(gate):
    gate(case("c", "maths.py:twice", probes=["layout"]), probe=True)
    changes = gate(case("c", "maths.py:twice", probes=False), probe=True)
    assert {change.kind for change in changes.items} == {"loosened"}
    assert any("@layout" in change.id for change in changes.items)


def test_accepting_fewer_layouts_is_loosening(gate):
    assert gate(case("double", "maths.py:twice", accepts=["contiguous", "strided"])).held
    assert gate(case("double", "maths.py:twice")).held
    assert told(gate(case("double", "maths.py:twice", accepts=["contiguous"]))) == {("loosened", "")}


@pytest.mark.parametrize(
    ("before", "after", "holds"),
    [("twice", "twice", True), ("twice", "wrong_at_33", False), ("wrong_at_17", "wrong_at_33", True)],
)
def test_probes_of_an_earlier_plan_trip_only_by_a_first_failure(gate, monkeypatch, before, after, holds):
    with monkeypatch.context() as earlier:
        earlier.setattr("harness.session.run.PLAN_VERSION", 1)
        gate(
            case("double", f"maths.py:{before}"),
            probe=True,
            keyword="size:n=17 or size:n=33 or layout:x=offset",
        )
    monkeypatch.setattr("harness.probes.sizes.EDGES", {33: 0, 34: 0})
    assert (
        gate(
            case("double", f"maths.py:{after}"),
            probe=True,
            keyword="size:n=33 or size:n=34 or layout:x=padded",
        ).held
        == holds
    )


def test_a_probe_may_leave_the_plan_but_not_be_excluded(gate, monkeypatch):
    options = {"probe": True, "keyword": "not layout and not values and not size:n=1"}
    keys = {"backward": False, "probes": ["size"], "dims": {"n": {"max": 40}}}
    assert gate(case("double", "maths.py:twice", **keys), **options).held
    assert told(gate(case("double", "maths.py:twice", exclude=[{"n": 33}], **keys), **options)) == {
        ("gone", "")
    }
    monkeypatch.setattr("harness.probes.sizes.EDGES", {33: 0})
    assert gate(case("double", "maths.py:twice", **keys), **options).held
