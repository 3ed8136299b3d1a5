import warnings

import pytest
import torch
import triton
import triton.language as tl

from harness.backends.triton import prepare
from harness.errors import KernelFault

prepare("cpu")


@triton.jit
def touch_a_word(memory, offset, ACCESS: tl.constexpr):
    word = (memory + offset).to(tl.pointer_type(tl.int32))
    if ACCESS == "load":
        tl.store(memory, tl.load(word) + 1)
    elif ACCESS == "store":
        tl.store(word, 1)
    else:
        tl.atomic_add(word, 1)


@pytest.mark.parametrize("access", ["load", "store", "atomic"])
def test_an_access_must_be_aligned_to_its_size(access):
    memory = torch.zeros(16, dtype=torch.uint8)
    touch_a_word[(1,)](memory, 4, access)
    with pytest.raises(KernelFault, match=rf"misaligned {access} of 4 bytes.*test_alignment.py:\d+"):
        touch_a_word[(1,)](memory, 6, access)
    assert memory.sum() == 1


@triton.jit
def promise(x, start, stride, WHAT: tl.constexpr):
    run = start + tl.arange(0, 8)
    if WHAT == "a scalar":
        tl.multiple_of(start, 4)
    elif WHAT == "a run":
        tl.multiple_of(run, 4)
    elif WHAT == "pointers":
        tl.multiple_of(x + run, 16)
    else:
        tl.multiple_of(x + tl.arange(0, 2)[:, None] * stride + run[None, :], [16, 16])


@pytest.mark.parametrize(
    ("what", "start", "stride"), [("a scalar", 6, 8), ("a run", 6, 8), ("pointers", 2, 8), ("rows", 4, 10)]
)
def test_a_false_promise_of_alignment_warns(what, start, stride):
    with warnings.catch_warnings(action="error"):
        promise[(1,)](torch.zeros(32), 4, 8, what)
    with pytest.warns(RuntimeWarning, match=r"no multiple of \d+.*: tl.multiple_of"):
        promise[(1,)](torch.zeros(32), start, stride, what)


@triton.jit
def copy_a_tile(out, x, shift, stride, column):
    tile = tl.make_tensor_descriptor(x + shift, [2, 8], [stride, 1], [2, 4]).load([0, column])
    tl.store(out + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :], tile)


@pytest.mark.parametrize(
    ("part", "arguments"), [("base", (2, 8, 0)), ("stride", (0, 10, 0)), ("block offset", (0, 8, 2))]
)
def test_a_descriptor_is_aligned_to_16_bytes(allocations, part, arguments):
    out, x = torch.zeros(8), torch.arange(32.0)
    copy_a_tile[(1,)](out, x, 4, 12, 4)
    assert out.tolist() == [8, 9, 10, 11, 20, 21, 22, 23]
    with pytest.raises(KernelFault, match=f"descriptor's {part}.*16-byte aligned, at"):
        copy_a_tile[(1,)](out, x, *arguments)
