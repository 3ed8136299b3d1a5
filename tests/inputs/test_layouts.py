import pytest
import torch

from harness.case.schema import Strides
from harness.inputs.copies import copy_tensors
from harness.inputs.layouts import lay_out, spread_past_int32
from harness.inputs.value_edits import resized

VALUES = torch.arange(24.0).view(2, 3, 4)


@pytest.mark.parametrize(
    ("layout", "strides", "offset"),
    [
        ("contiguous", (12, 4, 1), 0),
        ("transposed", (12, 1, 3), 0),
        ("strided", (24, 8, 2), 0),
        ("padded", (36, 12, 1), 0),
        ("offset", (12, 4, 1), 1),
        ((1, 0, 2), (4, 8, 1), 0),
    ],
)
def test_layouts_keep_values_and_copies_keep_layouts(layout, strides, offset):
    copy = copy_tensors({"x": lay_out(VALUES, layout)})["x"]
    assert torch.equal(copy, VALUES)
    assert (copy.stride(), copy.storage_offset()) == (strides, offset)


def test_gaps_hold_nan():
    assert lay_out(VALUES, "strided").as_strided((2,), (1,))[1].isnan()


def test_broadcast_has_a_zero_stride():
    assert lay_out(VALUES, "broadcast").stride() == (0, 4, 1)


def test_views_of_one_buffer_stay_views_of_one_copy():
    buffer = torch.zeros(8)
    copies = copy_tensors({"all": buffer, "half": buffer[4:]})
    copies["half"] += 1
    assert (copies["all"].sum(), buffer.sum()) == (4, 0)


def test_spreading_passes_int32_with_strides_that_fit_it():
    spread = spread_past_int32(VALUES.half())
    assert torch.equal(spread, VALUES.half())
    assert max(spread.stride()) < 2**31 < 2 * spread.stride(1)


def test_spreading_many_slices_spans_no_more_than_spreading_a_few():
    values = torch.arange(2 * 2048 * 1024).view(2, 2048, 1024).to(torch.uint8)
    spread = spread_past_int32(values)
    assert torch.equal(spread, values)
    assert 2**31 < spread.untyped_storage().nbytes() < 1.01 * 2**32


def test_resizing_crops_and_repeats():
    result = resized(VALUES, (1, 5, 4))
    assert torch.equal(result[:, :3], VALUES[:1])
    assert torch.isin(result, VALUES[:1]).all()


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((4, 8), (24, 1), (24, 1)),
        ((4, 30), (24, 1), (30, 1)),
        ((2, 3, 4), (4, 16, 1), (4, 16, 1)),
        ((3, 4), (0, 2), (0, 2)),
    ],
)
def test_strides_are_kept_unless_elements_would_overlap(shape, given, expected):
    values = torch.randn(shape)
    placed = lay_out(values, Strides(strides=given, offset=3))
    assert (placed.stride(), placed.storage_offset()) == (expected, 3)
    assert torch.equal(placed, values if all(given) else values[:1].expand(shape))
