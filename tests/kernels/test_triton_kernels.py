"""What the shipped cases leave out: refusals, empty inputs, ties, and exact quantisation."""

import pytest
import torch
from harness_kernels.triton.bmm import bmm
from harness_kernels.triton.llm_int8 import llm_int8
from harness_kernels.triton.matmul_int8 import matmul_int8
from harness_kernels.triton.moe_swiglu import moe_swiglu
from harness_kernels.triton.product import LONGEST_INT8_SUM, product
from harness_kernels.triton.quantize import quantize_rows
from harness_kernels.triton.rms_norm import rms_norm
from harness_kernels.triton.rope import rope
from harness_kernels.triton.routing import route
from harness_kernels.triton.swiglu import swiglu, swiglu_
from torch import ones

from harness.backends.triton import prepare


@pytest.fixture(autouse=True)
def interpreter():
    prepare("cpu")


def long_int8_sum():
    codes = ones(1, 1, dtype=torch.int8).expand(1, LONGEST_INT8_SUM + 1)
    return product(codes, codes.T, torch.float32, (ones(1), ones(1)))


@pytest.mark.parametrize(
    ("bad_call", "message"),
    [
        (lambda: rms_norm(ones(2, 4), ones(3)), r"weight has shape \(3,\)"),
        (lambda: rms_norm(ones(2, 4).double(), ones(4).double()), "float64"),
        (lambda: rope(ones(1, 1, 2, 3), ones(2, 3), ones(2, 3)), "even"),
        (lambda: rope(ones(1, 1, 2, 4), ones(2, 4, requires_grad=True), ones(2, 4)), "no gradient"),
        (lambda: swiglu(ones(2, 4), ones(2, 4).half()), "float16"),
        (lambda: swiglu_(ones(1, 4).expand(2, 4), ones(2, 4)), "in place"),
        (lambda: swiglu_(ones(3, 2, 4).transpose(0, 1), ones(2, 3, 4)), "in place"),
        (lambda: swiglu_(ones(4, requires_grad=True), ones(4)), "no gradient"),
        (lambda: bmm(ones(2, 3, 4), ones(3, 4, 5)), "cannot multiply"),
        (lambda: matmul_int8(ones(3, 4), ones(5, 4)), "cannot multiply"),
        (lambda: llm_int8(ones(3, 4), ones(4, 5), -1.0), "threshold is -1"),
        (lambda: route(ones(4, 2), 3), "top_k"),
        (long_int8_sum, "overflow"),
    ],
)
def test_refusals(bad_call, message):
    with pytest.raises(ValueError, match=message):
        bad_call()


@pytest.mark.parametrize(
    ("kernel", "empty", "weights"),
    [
        (rms_norm, [(0, 5)], [(5,)]),
        (bmm, [(0, 3, 4)], [(1, 4, 2)]),
        (matmul_int8, [(0, 4)], [(4, 2)]),
        (llm_int8, [(0, 4)], [(4, 2)]),
        (moe_swiglu, [(0, 5), (0, 3)], [(3, 7, 5), (3, 7, 5), (3, 5, 7)]),
    ],
)
def test_weights_get_zero_gradients_from_an_empty_batch(kernel, empty, weights):
    weights = [ones(shape, requires_grad=True) for shape in weights]
    kernel(*map(ones, empty), *weights).sum().backward()
    assert all(torch.equal(weight.grad, torch.zeros_like(weight)) for weight in weights)


def test_quantisation_rounds_ties_to_even_and_keeps_zero_rows():
    codes, scales = quantize_rows(torch.tensor([[254.0, 1.0, 3.0, -5.0], [0.0] * 4]))
    assert codes.tolist() == [[127, 0, 2, -2], [0] * 4]
    assert scales.tolist() == [2.0, 0.0]


def test_outlier_columns_are_not_quantised():
    a, b = torch.tensor([[1000.0, 1.0]]), torch.tensor([[0.0], [1.0]])
    assert llm_int8(a, b, threshold=1000.0).item() == pytest.approx(1.0)
    assert llm_int8(a, b, threshold=0.0).item() == 0


def test_routing_gives_ties_to_the_first_expert_and_never_picks_padding():
    routing = route(torch.tensor([[1.0, 1.0, 1.0], [-torch.inf, -torch.inf, 0.0]]), 2)
    assert routing.chosen.tolist() == [[0, 1], [2, 0]]
    assert routing.shares.tolist() == [[0.5, 0.5], [1.0, 0.0]]
    assert routing.counts.tolist() == [2, 1, 1]
    assert routing.slots[0].tolist() == [0, 3]
