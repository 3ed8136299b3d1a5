import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.comparisons import EMPTY_SHAPES, LAYOUTS, SHAPES, laid_out

from harness.errors import UsageError
from harness.measure import measure, row_blocks, ulp
from harness.measure.measurement import Comparison


@given(st.sampled_from(SHAPES + EMPTY_SHAPES), st.sampled_from(LAYOUTS), st.integers(2, 300))
def test_blocks_tile_the_matrix_once(shape, layout, limit):
    positions = torch.arange(math.prod(shape)).reshape(shape)
    other = laid_out(positions.half(), layout, np.random.default_rng(0))
    columns, seen = shape[-1] if shape else 1, []
    for row, column, (block, other_block) in row_blocks(positions, other, limit=limit):
        assert block.numel() <= limit
        assert block.shape[1] == columns or columns > limit
        assert block[0, 0] == row * columns + column
        assert torch.equal(other_block, other.flatten()[block])
        seen += block.flatten().tolist()
    assert seen == list(range(positions.numel()))


def test_blocks_never_copy_the_whole_tensor():
    huge = torch.zeros(3, 1, 5).expand(2**10, 3, 2**32, 5)
    _, _, (block,) = next(row_blocks(huge, limit=100))
    assert block.shape == (20, 5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_ulp_is_the_gap_to_the_next_number(dtype):
    values = torch.tensor([0.0, 1e-7, 1e-42, 1e-310, 0.999, 1.0, 1.5, 4096.0], dtype=torch.float64).to(dtype)
    gaps = torch.from_numpy(np.spacing(values.numpy())).double()
    assert torch.equal(ulp(values.double(), dtype), gaps)
    assert torch.equal(ulp(-values.double(), dtype), gaps)


def test_ulp_of_an_integer_is_one():
    assert ulp(torch.tensor([0.0, 1e18], dtype=torch.float64), torch.int64).tolist() == [1.0, 1.0]


def test_an_unknown_dtype_is_refused_by_name():
    values = torch.zeros(2, dtype=torch.complex64)
    with pytest.raises(UsageError, match="complex64"):
        measure([Comparison(values, values)])


def test_different_shapes_are_refused_rather_than_broadcast():
    with pytest.raises(ValueError, match=r"\[2, 3\] on cpu with \[3\]"):
        measure([Comparison(torch.zeros(2, 3), torch.zeros(3))])


def test_tensors_that_require_grad_are_measured_and_left_alone():
    got = torch.tensor([1.0, math.nan], dtype=torch.float64, requires_grad=True)
    float64 = torch.tensor([3.0, 4.0], dtype=torch.float64)
    assert measure([Comparison(got, float64)])[0].float64.stats.max_abs == 2.0
    assert float64.tolist() == [3.0, 4.0]
