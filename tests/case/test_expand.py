import pickle
import tracemalloc
from collections import deque
from dataclasses import replace
from itertools import islice, product

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.case.changes import Probe
from harness.case.expand import expand
from harness.case.expression import ExpressionError


def test_lists_multiply_and_rows_add(folder):
    shapes = "[{rows: [1, 7], hidden: 33}, {hidden: 8, rows: 2, dtype: bf16}]"
    assert folder.ids(shapes=shapes, dtypes="[float32, float16]") == [
        "case[float32-rows=1-hidden=33]",
        "case[float32-rows=7-hidden=33]",
        "case[float16-rows=1-hidden=33]",
        "case[float16-rows=7-hidden=33]",
        "case[bfloat16-hidden=8-rows=2]",
    ]


def test_a_row_that_sets_a_param_leaves_other_ids_alone(folder):
    points = folder.points(shapes="[{rows: 1, hidden: 1}, {rows: 1, hidden: 1, eps: 0.5}]")
    assert [(point.id, point.params) for point in points] == [
        ("case[float32-rows=1-hidden=1]", {"eps": 1e-5}),
        ("case[float32-rows=1-hidden=1-eps=0.5]", {"eps": 0.5}),
    ]


def test_values_that_differ_have_ids_that_differ(folder):
    values = """[1, 1.0, $'1', true, $'True', null, none, a b, a_b, "a]", {value: [1]}, {value: [1, 2]}]"""
    ids = folder.ids(params=f"{{eps: {values}}}", name="my [case]")
    assert len(set(ids)) == 12
    assert all(" " not in point_id and point_id.count("]") == 1 for point_id in ids)


def test_input_settings_multiply_and_are_labelled_only_where_they_vary(folder):
    inputs = "{x: {layout: [contiguous, {order: [1, 0]}]}, weight: {layout: offset, optional: true}}"
    points = folder.points(inputs=inputs)
    assert [(tuple(map("=".join, point.labels)), point.layouts, set(point.absent)) for point in points] == [
        (("x=contiguous",), {"weight": "offset"}, set()),
        (("x=contiguous", "weight=None"), {}, {"weight"}),
        (("x=order1.0",), {"x": (1, 0), "weight": "offset"}, set()),
        (("x=order1.0", "weight=None"), {"x": (1, 0)}, {"weight"}),
    ]
    points = folder.points(inputs="{x: {requires_grad: [true, false]}, weight: {absent: true}}")
    assert [
        (tuple(map("=".join, point.labels)), point.requires_grad, set(point.absent)) for point in points
    ] == [
        (("x=grad",), {"x": True}, {"weight"}),
        (("x=nograd",), {"x": False}, {"weight"}),
    ]


def test_seeds_count_up_and_stay_out_of_the_id(folder):
    [loaded] = folder.load(seeds=3)
    points = list(expand(loaded, seed=10))
    assert [point.seed for point in points] == [10, 11, 12]
    assert len({point.id for point in points}) == 1


def test_sizes_and_params_may_be_expressions_in_any_order(folder):
    points = folder.points(
        shapes="{hidden: rows * n, rows: [n / 2, 1], n: [2, 6]}", params="{eps: 1 / hidden}"
    )
    assert [(*point.dims.values(), point.params["eps"]) for point in points] == [
        (2, 1, 2, 1 / 2),
        (18, 3, 6, 1 / 18),
        (6, 1, 6, 1 / 6),
    ]


def test_a_dimension_of_several_axes_is_spliced(folder):
    points = folder.points(shapes="{rows: [{value: [2, hidden]}, {value: []}], hidden: 5}")
    assert [(point.shape, point.sizes(["rows", "hidden"])) for point in points] == [
        ("rows=2x5-hidden=5", (2, 5, 5)),
        ("rows=()-hidden=5", (5,)),
    ]


def test_exclude_leaves_tensors_and_probes_to_the_runner(folder):
    exclude = "[{rows: [1, 2], dtype: fp16}, {rows: 3, tensor: out}, {probe: layout}]"
    points = folder.points(shapes="{rows: [1, 3], hidden: 1}", dtypes="[fp32, fp16]", exclude=exclude)
    assert [(point.dtype, point.dims["rows"]) for point in points] == [
        ("float32", 1),
        ("float32", 3),
        ("float16", 3),
    ]


def test_exclude_keeps_an_expression_from_values_where_it_fails(folder):
    ids = folder.ids(shapes="{rows: [3, 4], hidden: rows / 2}", exclude="{rows: 3}")
    assert ids == ["case[float32-rows=4-hidden=2]"]


def test_a_shared_point_belongs_to_the_row_that_requires_less(folder):
    shapes = "[{rows: [1, 2], hidden: 4, requires: sm_90}, {rows: 2, hidden: rows * 2}]"
    points = folder.points(shapes=shapes, requires="triton >= 3.6")
    assert [(point.dims["rows"], point.requires.as_written()) for point in points] == [
        (1, ["sm_90", "triton>=3.6"]),
        (2, ["triton>=3.6"]),
    ]


SIZES = st.lists(st.integers(1, 4), min_size=1, max_size=3)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(SIZES, SIZES | st.just("rows")), min_size=1, max_size=4))
def test_points_are_the_union_of_the_rows_each_once(folder, rows):
    shapes = ", ".join(f"{{rows: {heights}, hidden: {widths}}}" for heights, widths in rows)
    expected = set()
    for heights, widths in rows:
        expected |= {(size, size) for size in heights} if widths == "rows" else set(product(heights, widths))
    points = folder.points(shapes=f"[{shapes}]")
    assert sorted(tuple(point.dims.values()) for point in points) == sorted(expected)


def test_memory_does_not_grow_with_the_points(folder):
    sizes = list(range(100))
    [loaded] = folder.load(shapes=f"[{{rows: {sizes}, hidden: {sizes}}}, {{rows: 999, hidden: 1}}]")
    points = expand(loaded)
    tracemalloc.start()
    deque(islice(points, 5000), maxlen=0)  # fills the interpreter's free lists
    halfway = tracemalloc.get_traced_memory()[0]
    deque(islice(points, 5000), maxlen=0)
    grown = tracemalloc.get_traced_memory()[0] - halfway
    tracemalloc.stop()
    assert next(points).dims["rows"] == 999
    assert grown < 8 * 5000  # less than a pointer for each point


def test_a_derived_point_has_its_own_id_and_pickles(folder):
    [point] = folder.points(kernel="{build: code.py:anything}")
    derived = replace(point, dims={"rows": 1, "hidden": 3}, probe=Probe(name="size:rows=1"))
    assert derived.id == "case[float32-rows=1-hidden=3]@size:rows=1"
    assert pickle.loads(pickle.dumps(derived)) == derived


@pytest.mark.parametrize(
    ("match", "tensor", "expected"),
    [
        ({}, None, True),
        ({"rows": [1, 2], "dtype": ["float32"], "eps": [1e-5]}, None, True),
        ({"rows": [2], "hidden": [4]}, None, False),
        ({"probe": ["layout"]}, None, True),
        ({"probe": ["layout:x=*"]}, None, True),
        ({"probe": ["layout:weight=*", "size"]}, None, False),
        ({"tensor": ["forward"]}, None, False),
        ({"tensor": ["forward"]}, "out", True),
        ({"tensor": ["forward"]}, "grad.x", False),
        ({"tensor": ["backward"]}, "grad.x", True),
        ({"tensor": ["grad.weight"]}, "grad.x", False),
    ],
)
def test_matches(folder, match, tensor, expected):
    [point] = folder.points()
    assert replace(point, probe=Probe(name="layout:x=padded")).matches(match, tensor) is expected


def test_a_declared_point_matches_no_probe(folder):
    assert not folder.points()[0].matches({"probe": ["*"]})


def test_numbers_sizes_and_dtypes_at_a_point(folder):
    [point] = folder.points(inputs="{x: {dtype: storage}}", params="{storage: BF16}", dtypes="half")
    assert [point.dtype_of(name) for name in (None, "storage", "int8")] == ["float16", "bfloat16", "int8"]
    assert point.number("rows / 4") == 0.5
    with pytest.raises(ExpressionError, match="whole number"):
        point.sizes(["hidden / 2"])
