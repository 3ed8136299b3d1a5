import gc
import inspect
import mmap

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from support.launches import observed
from triton.tools.tensor_descriptor import TensorDescriptor

from harness.backends.observers import UndefinedLanes
from harness.backends.storage import mark_guarded
from harness.backends.triton import prepare
from harness.errors import OutOfBounds

prepare("cpu")


@triton.jit
def read(pointer, offsets, mask):
    return tl.load(
        pointer + offsets,
        mask=mask,
    )


@triton.jit
def copy(out, source, count, read_shift=0, write_shift=0):
    lanes = tl.arange(0, 8)
    values = read(source, lanes + read_shift, lanes < count)
    tl.store(out + lanes + write_shift, values, mask=lanes < count)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_a_masked_tail_is_in_bounds():
    out, source = torch.zeros(5), torch.arange(5.0)
    copy[(1,)](out, source, 5)
    assert torch.equal(out, source)


def test_a_load_past_the_end_names_the_argument_the_distance_and_the_line():
    with pytest.raises(OutOfBounds) as caught:
        copy[(1,)](torch.zeros(8), torch.zeros(5), 8)
    assert "load up to 3 elements past the end of `source`" in str(caught.value)
    assert f"{__file__}:{line_of(read, 'tl.load')}: return tl.load( pointer + offsets," in str(caught.value)


def test_a_store_before_the_start_writes_nothing():
    out = torch.zeros(8)
    with pytest.raises(OutOfBounds, match="store up to 1 element before the start of `out`") as caught:
        copy[(1,)](out, torch.ones(8), 8, write_shift=-1)
    assert f":{line_of(copy, 'tl.store')}: tl.store(" in str(caught.value)
    assert not out.any()


def test_an_atomic_is_checked():
    @triton.jit
    def count(bins, index):
        tl.atomic_add(bins + index, 1)

    with pytest.raises(OutOfBounds, match="atomic up to 1 element past the end of `bins`"):
        count[(1,)](torch.zeros(4), 4)


def test_landing_in_another_argument_is_out_of_bounds():
    out, source = torch.zeros(8), torch.zeros(8)
    with pytest.raises(OutOfBounds, match="`source`"):
        copy[(1,)](out, source, 8, read_shift=(out.data_ptr() - source.data_ptr()) // 4)


def test_guard_bands_are_out_of_bounds():
    whole = torch.zeros(24)
    mark_guarded(whole.untyped_storage(), 8 * 4, 16 * 4)
    copy[(1,)](whole[8:16], torch.ones(8), 8)
    with pytest.raises(OutOfBounds, match="2 elements past the end of `out`"):
        copy[(1,)](whole[8:16], torch.ones(8), 8, write_shift=2)


@pytest.mark.parametrize("shift", [2**40, -(2**48), 2**58])
def test_a_wild_offset_is_reported(shift):
    with pytest.raises(OutOfBounds):
        copy[(1,)](torch.zeros(8), torch.zeros(8), 8, read_shift=shift)


def test_an_offset_that_wraps_at_32_bits_is_caught_over_sparse_memory():
    @triton.jit
    def first_column(out, source, stride, INDEX: tl.constexpr):
        row = tl.program_id(0).to(INDEX)
        tl.store(out + row, tl.load(source + row * stride))

    rows = torch.frombuffer(mmap.mmap(-1, 2**31 + 1), dtype=torch.int8).as_strided((3,), (2**30,))
    rows.copy_(torch.tensor([1, 2, 3]))
    out = torch.zeros(3)
    first_column[(3,)](out, rows, 2**30, tl.int64)
    assert out.tolist() == [1, 2, 3]
    with pytest.raises(OutOfBounds, match=r"2,147,483,648 elements before the start.*program \(2, 0, 0\)"):
        first_column[(3,)](out, rows, 2**30, tl.int32)


def test_a_pointer_table_may_point_at_any_tensor_but_not_at_nothing():
    @triton.jit
    def follow(out, table):
        lanes = tl.arange(0, 2)
        tl.store(out + lanes, tl.load(tl.load(table + lanes).to(tl.pointer_type(tl.float32))))

    out, a, b = torch.zeros(2), torch.tensor([3.0]), torch.tensor([4.0])
    follow[(1,)](out, torch.tensor([a.data_ptr(), b.data_ptr()]))
    assert out.tolist() == [3, 4]
    with pytest.raises(OutOfBounds, match="0x10, which is in no tensor"):
        follow[(1,)](out, torch.tensor([a.data_ptr(), 16]))


@triton.jit
def fill_through(table, offset, bytes_on):
    target = (tl.load(table) + bytes_on).to(tl.pointer_type(tl.float32))
    tl.store(target + offset, 1.0)


@pytest.mark.parametrize("is_old", [False, True], ids=["new", "old"])
def test_a_pointer_from_a_table_is_held_to_its_own_tensor(is_old):
    out, other = torch.zeros(4), torch.zeros(4)
    table = torch.tensor([out.data_ptr()])
    if is_old:
        gc.collect(1)
    fill_through[(1,)](table, -2, 12)
    for offset in (4, (other.data_ptr() - out.data_ptr()) // 4):
        with pytest.raises(OutOfBounds, match=r"of the tensor that its pointer was made for \(shape \[4\]"):
            fill_through[(1,)](table, offset, 0)
    assert (out.tolist(), other.tolist()) == ([0, 1, 0, 0], [0] * 4)


def test_a_table_may_not_name_memory_that_is_no_tensors():
    memory = np.zeros(4, np.float32)
    with pytest.raises(OutOfBounds, match="in no tensor"):
        fill_through[(1,)](torch.tensor([memory.ctypes.data]), 0, 0)
    assert not memory.any()


def test_a_kernel_sees_true_addresses():
    @triton.jit
    def address(out):
        tl.store(out, out.to(tl.int64))

    out = torch.zeros(1, dtype=torch.int64)
    address[(1,)](out)
    assert out.item() == out.data_ptr()


def test_each_lane_is_held_to_its_own_tensor_of_a_tuple():
    @triton.jit
    def interleave(out, pair):
        lanes = tl.arange(0, 4)
        tl.store(out + lanes, tl.load(tl.where(lanes % 2 == 0, pair[0], pair[1]) + lanes // 2))

    out = torch.zeros(4)
    interleave[(1,)](out, (torch.tensor([1.0, 2]), torch.tensor([3.0, 4])))
    assert out.tolist() == [1, 3, 2, 4]
    with pytest.raises(OutOfBounds, match=r"`pair\[1\]`"):
        interleave[(1,)](out, (torch.zeros(2), torch.zeros(1)))


def test_descriptors_pad_accumulate_and_are_checked(allocations):
    @triton.jit
    def add_tile(out, source):
        target = tl.make_tensor_descriptor(out, [4, 8], [8, 1], [4, 8])
        target.atomic_add([0, 0], source.load([0, 0]))

    out, source = torch.ones(4, 8, dtype=torch.bfloat16), torch.full((3, 8), 1.5, dtype=torch.bfloat16)
    add_tile[(1,)](out, TensorDescriptor.from_tensor(source, [4, 8]))
    assert out[:, 0].tolist() == [2.5, 2.5, 2.5, 1]
    add_tile[(1,)](out, TensorDescriptor.from_tensor(source, [4, 8], padding="nan"))
    assert out[:, 0].isnan().tolist() == [False, False, False, True]
    with pytest.raises(OutOfBounds, match="8 elements past the end of `source`"):
        add_tile[(1,)](out, TensorDescriptor(source, [4, 8], [8, 1], [4, 8]))


@pytest.mark.skipif(not triton.__version__.startswith("3.6"), reason="later releases drop block pointers")
def test_block_pointers_pad_and_are_checked():
    @triton.jit
    def second_block(out, source, CHECKED: tl.constexpr):
        block = tl.advance(tl.make_block_ptr(source, (6,), (1,), (0,), (4,), (0,)), (4,))
        values = tl.load(block, boundary_check=(0,), padding_option="zero") if CHECKED else tl.load(block)
        tl.store(tl.make_block_ptr(out, (4,), (1,), (0,), (4,), (0,)), values)

    out, source = torch.ones(4, dtype=torch.bfloat16), torch.arange(6, dtype=torch.bfloat16)
    second_block[(1,)](out, source, True)
    assert out.tolist() == [4, 5, 0, 0]
    with pytest.raises(OutOfBounds, match="2 elements past the end of `source`"):
        second_block[(1,)](out, source, False)


def test_a_lock_is_taken_and_released():
    @triton.jit
    def append_digit(number, lock):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(number, tl.load(number) * 10 + tl.program_id(0) + 1)
        tl.atomic_xchg(lock, 0)

    number, lock = torch.zeros(1), torch.zeros(1, dtype=torch.int32)
    append_digit[(3,)](number, lock)
    assert (number.item(), lock.item()) == (123, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_undefined_lanes_are_zero_unless_poisoned(dtype):
    @triton.jit
    def total(out, source, OTHER: tl.constexpr):
        lanes = tl.arange(0, 4)
        tl.store(out, tl.sum(tl.load(source + lanes, mask=lanes < 3, other=OTHER)))

    out, source = torch.zeros(1), torch.ones(3, dtype=dtype)
    with observed(UndefinedLanes()) as loads:
        total[(1,)](out, source, 0.0)
        assert (out.item(), loads.lines) == (3, {})
        total[(1,)](out, source, None)
    assert out.isnan().item()
    assert f":{line_of(total, 'tl.load')}: " in next(iter(loads.lines)).quoted
    total[(1,)](out, source, None)
    assert out.item() == 3
