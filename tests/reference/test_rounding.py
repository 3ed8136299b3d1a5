import numpy as np
import pytest
import torch

import harness


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_it_rounds_as_a_cast_from_float32_does(dtype):
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(20_000, generator=generator) * torch.logspace(-9, 1.5, 20_000)
    assert torch.equal(harness.round_to(values, dtype), values.to(dtype).float())


def test_it_rounds_once():
    just_above_a_tie = np.float64(1 + 2**-8 + 2**-40)
    assert harness.round_to(just_above_a_tie, "bfloat16") == 1 + 2**-7


def test_float16_overflows_and_float8_saturates():
    values = np.array([1e6, -1e6, np.nan, 0.0])
    np.testing.assert_array_equal(harness.round_to(values, torch.float16), [np.inf, -np.inf, np.nan, 0])
    np.testing.assert_array_equal(harness.round_to(values, torch.float8_e4m3fn), [448, -448, np.nan, 0])


def test_the_gradient_passes_straight_through():
    x = torch.tensor([0.3], requires_grad=True)
    (3 * harness.round_to(x, torch.bfloat16)).backward()
    assert x.grad == 3


def test_an_integer_dtype_is_refused():
    with pytest.raises(ValueError, match="int8"):
        harness.round_to(np.ones(1), torch.int8)
