import pytest

from harness.case.select import keyword_filter
from harness.errors import UsageError

IDS = [
    "norm[float16-rows=1-hidden=3]",
    "norm[float16-rows=1-hidden=3]@layout:x=transposed",
    "norm[bfloat16-rows=1-hidden=33]",
    "rms_norm[float16-rows=1-hidden=3]",
    "matmul_int8[float32-n=3-N=4-axes=(1,2)]",
    "cast[uint8-n=4-to=float16]@values:x*(-1)",
]


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("", [0, 1, 2, 3, 4, 5]),
        ("NORM", [0, 1, 2, 3]),
        ("float16", [0, 1, 3]),
        ("bf16", [2]),
        ("int8", [4]),
        ("float", [0, 1, 2, 3, 4, 5]),
        ("hidden=3", [0, 1, 3]),
        ("hidden=", [0, 1, 2, 3]),
        ("n=3", [4]),
        ("n=4", [5]),
        ("axes=(1,2)", [4]),
        ("layout", [1]),
        ("norm and not (rms or bfloat16)", [0, 1]),
        ("cast or norm and hidden=33", [2, 5]),
        ("not not cast", [5]),
        (IDS[0], [0, 1]),
        (IDS[1], [1]),
        (IDS[5], [5]),
        (f"({IDS[2]}) or {IDS[4]}", [2, 4]),
        (f"({IDS[1]})", [1]),
    ],
)
def test_selection(expr, expected):
    selected = keyword_filter(expr)
    assert [index for index, point_id in enumerate(IDS) if selected(point_id)] == expected


@pytest.mark.parametrize("expr", ["a and", "(a", "a)", "a b", "or a", "not", "()", "(" * 999 + "a"])
def test_bad_syntax(expr):
    with pytest.raises(UsageError, match="-k"):
        keyword_filter(expr)
