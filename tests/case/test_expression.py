import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.case.expression import ExpressionError, evaluate, names_in

X = torch.zeros(3, 5).T
NAMES = {"n": 10, "in": 4, "batch": (2, 3), "x": X, "bias": None, "upstream.out": X, "dtype": "float16"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 + n * 3 - 1", 31),
        ("n // 4 + n % 4 + n / 4", 6.5),
        ("-2 ** 2", -4),
        ("1 << n", 1024),
        ("4_096", 4096),
        ("cdiv(n, 4)", 3),
        ("cdiv(8, 4)", 2),
        ("(next_pow2(0), next_pow2(1), next_pow2(16), next_pow2(17))", (1, 1, 16, 32)),
        ("max(1, min(n, 4), 2)", 4),
        ("1 / sqrt(in)", 0.5),
        ("prod(batch) * len(batch) + prod(n)", 22),
        ("(x.stride(0), x.stride(-1), x.shape[0], x.size(1), x.numel(), x.ndim)", (1, 5, 5, 3, 15, 2)),
        ("upstream.out.stride(1)", 5),
        ("bias.stride(0)", 0),
        ("bias is None and x != None", True),
        ("1 if bias is None else bias.shape[0]", 1),
        ("n > 0 or 1 / 0", True),
        ("1 < n <= 9", False),
        ("dtype == fp16 and dtype == torch.float16 and dtype != bfloat16", True),
        ("'in'", "in"),
        ("-inf", -math.inf),
    ],
)
def test_values(text, expected):
    assert evaluate(text, NAMES) == expected


def test_a_dtype_name_takes_what_is_bound_to_it():
    assert evaluate("bf16", {"bfloat16": torch.bfloat16}) is torch.bfloat16
    assert evaluate("int8", {"int8": False}) is False


def test_names_leave_out_functions_attributes_and_dtypes():
    text = "cdiv(x.shape[0], half) + grad.x.stride(in) if dtype == float16 else 0"
    assert names_in(text) == {"x", "half", "grad.x", "in", "dtype"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m + 1", "`m` is not defined"),
        ("n / 0", "division by zero"),
        ("cidv(n, 2)", "did you mean `cdiv`"),
        ("x.strides(0)", "did you mean `stride`"),
        ("x.zero_()", "unknown `zero_`"),
        ("x.__class__", "unknown `__class__`"),
        ("open('file')", "unknown `open`"),
        ("x.stride(7)", "out of range"),
        ("2 ^ 10", r"write `\*\*`"),
        ("batch * 2", "not a number"),
        ("'a' * 9", "not a number"),
        ("(-8) ** 0.5", "not a real number"),
        ("9 ** 9 ** 9", "too large"),
        ("1 << 10 ** 12", "too large"),
        ("1, 2", "not a number or an expression"),
        ("n +", "not a number or an expression"),
        ("", "not a number or an expression"),
        ("1+" * 600 + "1", "at most 1000 characters"),
        ("-" * 500 + "1", "nests at most"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ExpressionError, match=message):
        evaluate(text, NAMES)


ARITHMETIC = st.recursive(
    st.integers(0, 99).map(lambda number: (str(number), number)) | st.just(("n", 10)),
    lambda term: st.one_of(
        st.builds(lambda a, b: (f"({a[0]} + {b[0]})", a[1] + b[1]), term, term),
        st.builds(lambda a, b: (f"({a[0]}-{b[0]})", a[1] - b[1]), term, term),
        st.builds(lambda a, b: (f"{a[0]} * {b[0]}", a[1] * b[1]), term, term),
        st.builds(lambda a, b: (f"min({a[0]}, {b[0]})", min(a[1], b[1])), term, term),
        st.builds(lambda a: (f"cdiv({a[0]}, 7)", (a[1] + 6) // 7), term),
    ),
    max_leaves=12,
)


@given(ARITHMETIC)
def test_arithmetic_agrees_with_python(expression):
    text, expected = expression
    assert evaluate(text, NAMES) == expected


PIECES = "n in x batch bias 0 1 99 1e308 .5 + - * ** / // % << >> ( ) [ ] , . : ' if else not and is < == "
PIECES += "cdiv( sqrt( log2( int( prod( next_pow2( .shape .stride( lambda for inf \0 \\ é"


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_gives_a_value_or_an_error_that_quotes_it(text):
    try:
        evaluate(text, NAMES)
    except ExpressionError as error:
        assert text in str(error)
    else:
        assert names_in(text) <= set(NAMES) or any(word in text for word in ("if", "and", "or"))
