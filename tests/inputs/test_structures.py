"""Structured inits keep their promises at a declared point and at each of its probes."""

import pytest
import torch
from support.case_files import Folder
from support.trials import point_of, trial_of

from harness.inputs.assemble import assemble
from harness.trial.probing import derived_points


def drawn_everywhere(spec, shape, **keys):
    """The input `s` and its point, as declared and under each probe."""

    def same(x, s):
        return x * 2

    with point_of(same, same, {"x": {"shape": [4]}, "s": spec}, shape, backward=False, **keys) as declared:
        points = [declared, *derived_points(*trial_of(declared, unrounded=False))]
    return {
        point.probe.name if point.probe else "": (assemble(point, torch.device("cpu")).names["s"], point.dims)
        for point in points
    }


def test_offsets_run_from_0_to_their_total():
    spec = {"shape": ["seqs + 1"], "init": "offsets", "total": "tokens", "min_length": 1, "max_length": 70}
    drawn = drawn_everywhere(spec, {"seqs": 3, "tokens": 100})
    for offsets, dims in drawn.values():
        assert (offsets.dtype, offsets[0], offsets[-1]) == (torch.int32, 0, dims["tokens"])
        assert all(1 <= length <= 70 for length in offsets.diff())
    for place, index in {"first": 0, "middle": 1, "last": 2}.items():
        for length in (1, 16, 17, 64, 65):
            assert drawn[f"lengths:s.{place}={length}"][0].diff()[index] == length
    assert "lengths:s.first=0" not in drawn


def test_lengths_add_up_or_stay_in_range():
    groups = drawn_everywhere({"shape": [2, "n"], "init": "lengths", "total": 40}, {"n": 4})
    assert all(sizes.sum(-1).tolist() == [40, 40] and sizes.min() >= 0 for sizes, _ in groups.values())
    assert groups["lengths:s.last=0"][0][:, -1].tolist() == [0, 0]
    ranged = drawn_everywhere({"shape": ["n"], "init": "lengths", "low": 2, "high": 20}, {"n": 4})
    assert all(2 <= length < 20 for lengths, _ in ranged.values() for length in lengths)
    assert ranged["lengths:s.all=19"][0].tolist() == [19] * 4


@pytest.mark.parametrize("per_row", [False, True])
def test_distinct_indices_never_repeat(per_row):
    spec = {"shape": ["rows", "k"], "init": "distinct", "high": 70, "per_row": per_row}
    drawn = drawn_everywhere(spec, {"rows": 30 if per_row else 3, "k": 4})
    for indices, _ in drawn.values():
        for group in indices.tolist() if per_row else [indices.flatten().tolist()]:
            assert len(set(group) & set(range(70))) == len(group)
    assert drawn["indices:s=highest"][0].max() == 69


@pytest.mark.parametrize(
    ("spec", "holds", "probe", "shows"),
    [
        ({"init": "sorted", "high": 50}, lambda s: s.diff() >= 0, "indices:s=highest", lambda s: s == 49),
        ({"init": "log_sigmoid"}, lambda s: s <= 0, "values:s=no-decay", lambda s: s > -1e-6),
        ({"init": "log_uniform"}, lambda s: (s >= 1e-3) & (s <= 1), "values:s=lowest", lambda s: s < 3e-3),
        ({"init": "softmax"}, lambda s: (s.sum(-1) - 1).abs() < 1e-4, "values:s=flat", lambda s: s > 0.12),
        (
            {"init": "mask"},
            lambda s: torch.tensor(s.dtype == torch.bool),
            "values:s=full-rows",
            lambda s: s[0],
        ),
        (
            {"init": "mask"},
            lambda s: torch.tensor(s.dtype == torch.bool),
            "values:s=empty-rows",
            lambda s: ~s[0],
        ),
    ],
)
def test_values_stay_in_their_domain(spec, holds, probe, shows):
    drawn = drawn_everywhere({"shape": [3, "n"], **spec}, {"n": 8}, dims={"n": {"min": 1, "max": 64}})
    assert all(holds(values).all() for values, _ in drawn.values())
    assert shows(drawn[probe][0]).all()
    assert not shows(drawn[""][0]).all()


def test_some_none_and_all_are_sentinels():
    spec = {"shape": ["n"], "dtype": "int64", "init": "randint", "high": 9, "sentinel": -100}
    drawn = drawn_everywhere(spec, {"n": 8})
    names = ("", "indices:s=no-sentinels", "indices:s=all-sentinels")
    assert [int((drawn[name][0] == -100).sum()) for name in names] == [2, 0, 8]


def test_one_dimension_follows_another():
    limits = {"heads": {"multiple_of": "groups"}, "groups": {"min": 1, "max": "heads"}}
    drawn = drawn_everywhere({"shape": ["heads", "groups"]}, {"heads": 8, "groups": 4}, dims=limits)
    pairs = {(dims["heads"], dims["groups"]) for _, dims in drawn.values()}
    assert all(heads % groups == 0 and groups <= heads for heads, groups in pairs)
    assert {(9, 3), (20, 4)} <= pairs


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            "init: distinct, high: 4",
            "6 distinct indices do not fit from 0 up to high 4; if only those of a row",
        ),
        ("init: offsets, total: 3, min_length: 2", "2 lengths of 2 or more cannot add up to 3"),
        ("init: offsets, total: 30, max_length: hidden", "2 lengths of 3 or less cannot add up to 30"),
        ("init: offsets", "needs `total`"),
        ("init: lengths", "needs `high` or `total`"),
        ("init: offsets, total: 300, dtype: int8", "int8 cannot hold 300"),
        ("init: sorted, dtype: float32", "needs an integer `dtype`"),
        ("init: randint, dtype: uint8, sentinel: -1", "uint8 cannot hold -1"),
        ("sentinel: -1", "`sentinel` needs an integer `dtype`"),
        ("init: log_uniform, low: 0", "a finite range above 0"),
        ("init: mask, fraction: 50", "at most 1, not 50"),
    ],
)
def test_an_impossible_structure_is_a_case_error_with_its_place(tmp_path, spec, message):
    inputs = f"{{extra: {{shape: [rows, hidden], {spec}}}}}"
    error = Folder(tmp_path).error(kernel="code.py:anything", inputs=inputs)
    assert message in error
    assert ":4:" in error.partition("error")[0]
