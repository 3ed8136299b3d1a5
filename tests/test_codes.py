import math

import pytest
import torch

import harness
from harness.codes import E8M0, FP4, as_numbers, from_numbers

BYTES = torch.arange(256, dtype=torch.uint8)


def test_fp4_is_two_e2m1_numbers_with_the_low_nibble_first():
    def e2m1(code):
        exponent, mantissa = code >> 1 & 3, code & 1
        return (-1) ** (code >> 3) * (
            2.0 ** (exponent - 1) * (1 + mantissa / 2) if exponent else mantissa / 2
        )

    expected = [e2m1(code) for byte in range(256) for code in (byte & 15, byte >> 4)]
    assert as_numbers(BYTES.view(FP4)).tolist() == expected
    assert as_numbers(from_numbers(torch.tensor(expected), FP4)).tolist() == expected


def test_fp4_rounds_ties_to_even_and_saturates():
    values = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0, -100.0])
    expected = [0, 1, 1, 2, 2, 4, 4, -6]
    assert as_numbers(from_numbers(values, FP4)).tolist() == expected
    assert harness.round_to(values, FP4).tolist() == expected


def test_e8m0_is_a_power_of_two_or_nan():
    *powers, last = as_numbers(BYTES.view(E8M0)).tolist()
    assert powers == [2.0 ** (byte - 127) for byte in range(255)] and math.isnan(last)


@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((3, 64), (1, 32)),
        ((3, 100), (1, 32)),
        ((2, 17), (1, 16)),
        ((130, 256), (128, 128)),
        ((0, 32), (1, 32)),
    ],
)
def test_dequantize_finds_the_blocks(shape, block):
    counts = [math.ceil(size / length) for size, length in zip(shape, block, strict=True)]
    scales = torch.arange(1.0, 1 + math.prod(counts)).view(counts)
    rows, columns = (torch.arange(size) // length for size, length in zip(shape, block, strict=True))
    values = harness.dequantize(torch.full(shape, 2.0).to(torch.float8_e4m3fn), scales)
    assert values.dtype == torch.float32 and values.equal(2 * scales[rows][:, columns])


@pytest.mark.parametrize("scales", [(4, 3), (8,), (4, 0), (5, 2)])
def test_dequantize_refuses_scales_that_fit_no_blocks(scales):
    with pytest.raises(harness.UsageError, match=r"do not cut values of shape \[4, 64\]"):
        harness.dequantize(torch.ones(4, 64), torch.ones(scales))
