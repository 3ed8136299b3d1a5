"""Triton 3.6 compiles some sums of broadcast products to TF32, and later releases keep float32."""

import pytest
import torch
import triton
import triton.language as tl
from support.trials import causes, run

from harness.backends.triton import prepare

prepare("cpu")
MAKES_TF32 = triton.__version__.startswith("3.6")
LOW_BIT = 1 + 2.0**-12  # TF32 drops it


@triton.jit
def contract(out, a, b, FORM: tl.constexpr, SIDE: tl.constexpr, INNER: tl.constexpr):
    side, inner = tl.arange(0, SIDE), tl.arange(0, INNER)
    left = tl.load(a + side[:, None] * INNER + inner[None, :])
    right = tl.load(b + inner[:, None] * SIDE + side[None, :])
    if FORM == "plain":
        total = tl.sum(
            left[:, :, None] * right[None, :, :],
            axis=1,
        )
    elif FORM == "named":
        terms = tl.expand_dims(left, 2) * tl.expand_dims(right, 0)
        total = terms.sum(1)
    else:
        total = tl.sum(right[None, :, :] * left[:, :, None], 1)
    tl.store(out + side[:, None] * SIDE + side[None, :], total)


def contracted(a, b, form="plain"):
    out = a.new_empty(len(a), len(a))
    contract[(1,)](out, a, b, form, *a.shape)
    return out


@pytest.mark.parametrize(
    ("form", "side", "inner", "is_a_product"),
    [
        ("plain", 32, 32, True),
        ("named", 16, 16, True),
        ("plain", 16, 8, True),
        ("swapped", 32, 32, False),
        ("plain", 8, 32, False),
    ],
)
def test_the_sum_has_the_precision_that_the_compiler_gives_it(device, form, side, inner, is_a_product):
    a, b = torch.full((side, inner), LOW_BIT, device=device), torch.ones(inner, side, device=device)
    expected = inner * (1 if MAKES_TF32 and is_a_product else LOW_BIT)
    assert contracted(a, b, form).unique().tolist() == [expected]


def test_fewer_than_eight_terms_are_repeated(device):
    a, b = torch.ones(16, 2, device=device), torch.ones(2, 16, device=device)
    assert contracted(a, b).unique().tolist() == [8 if MAKES_TF32 else 2]


def test_a_case_fails_for_it_unless_it_declares_tf32(device):
    square = {"shape": ["n", "n"]}
    case = contracted, torch.matmul, {"a": square, "b": square}, {"n": 32}
    assert causes(run(*case, backward=False, device=device)) == ({"precision"} if MAKES_TF32 else set())
    assert run(*case, backward=False, device=device, arithmetic="tf32").status == "pass"
