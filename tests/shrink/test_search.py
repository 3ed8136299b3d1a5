import numpy as np
import pytest
from support.shrinking import Project

from harness.case.inits import Ones, Uniform
from harness.errors import UsageError

CASE = """
kernel: user_code.py:kernel
reference: user_code.py:reference
inputs: {{x: {x}}}
shapes: [{shape}]
{more}
"""


def project(folder, wrong_when, shape="{rows: 6, cols: 4097}", x="{shape: [rows, cols]}", more="", first=""):
    code = f"""
    def reference(x):
        return 2 * x

    def kernel(x, rows, cols):
        {first}
        return (3 if {wrong_when} else 2) * x
    """
    return Project(folder, code, CASE.format(x=x, shape=shape, more=more))


@pytest.mark.parametrize(
    ("wrong_when", "rows", "cols"),
    [
        ("cols % 4 == 1 and cols > 1", 1, 5),
        ("cols % 64 == 1 and cols > 1", 1, 65),
        ("cols > 1000", 1, 1001),
        ("cols % 2 and rows > 4", 5, 1),
    ],
)
def test_sizes_come_down_though_failing_is_not_monotonic(tmp_path, wrong_when, rows, cols):
    assert project(tmp_path, wrong_when).shrink().dims == {"rows": rows, "cols": cols}


def test_dims_and_computed_sizes_are_respected(tmp_path):
    shape, limits = "{rows: 2 * cols, cols: 96}", "dims: {cols: {multiple_of: 8, min: 16}}"
    assert project(tmp_path, "True", shape, more=limits).shrink().dims == {"rows": 32, "cols": 16}


def test_sizes_that_must_stay_equal_move_together(tmp_path):
    point = project(tmp_path, "rows == cols > 6", "{rows: 40, cols: 40}").shrink()
    assert point.dims == {"rows": 7, "cols": 7}


def test_another_kind_of_failure_is_not_followed(tmp_path):
    assert project(tmp_path, "True", first="assert cols >= 4").shrink().dims["cols"] == 4


def test_what_the_failure_does_not_need_is_dropped(tmp_path):
    found = project(tmp_path, "True", x="{shape: [rows, cols], layout: padded}", more="dtypes: [bfloat16]")
    point = found.shrink()
    assert (point.dtype, point.layouts, point.requires_grad) == ("float32", {}, {"x": False})
    assert point.case.inputs["x"].init == Ones()


def test_values_stay_in_their_domain(tmp_path):
    x = "{shape: [rows, cols], init: uniform, low: 4, high: 6}"
    spec = project(tmp_path, "True", x=x).shrink().case.inputs["x"]
    assert spec.init == Uniform(low=5, high=5)


def test_an_input_from_a_file_is_cropped(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1.0, 61).reshape(6, 10))
    found = project(
        tmp_path, "(x == 12).any()", "{rows: 6, cols: 10}", "{shape: [rows, cols], init: file, path: x.npy}"
    )
    assert found.shrink().dims == {"rows": 2, "cols": 2}
    assert "[[1.0, 2.0], [11.0, 12.0]]" in found.export().script
    assert found.written_case_fails()


def test_the_budget_bounds_the_runs(tmp_path):
    found = project(tmp_path, "cols > 1000")
    found.shrink(runs=3)
    assert (found.search.runs, found.search.cut_short) == (3, True)


def test_a_known_failure_can_be_shrunk(tmp_path):
    found = project(tmp_path, "True", more="known_failures: [{cols: 4097, reason: reported}]")
    assert found.shrink().dims == {"rows": 1, "cols": 1}


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ("cols=2", "does not fail"),
        ("cols=9", "matches no point"),
        ("rows=1", r"several points fail(.|\n)*cols=4"),
    ],
)
def test_anything_but_one_failing_point_is_refused(tmp_path, keyword, message):
    with pytest.raises(UsageError, match=message):
        project(tmp_path, "cols > 2", "{rows: 1, cols: [2, 3, 4]}").shrink(keyword)
