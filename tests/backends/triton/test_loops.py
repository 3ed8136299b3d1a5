import pytest
import torch
import triton
import triton.language as tl
from support.trials import causes, reasons, run

from harness.backends.triton import prepare
from harness.errors import KernelFault

prepare("cpu")


@triton.jit
def mark(out, start, end, step):
    for index in range(start, end, step):
        tl.store(out + index, 1)


@triton.jit
def mark_by_a_constant(out, start, end, STEP: tl.constexpr):
    for index in tl.range(start, end, STEP):
        tl.store(out + index, 1)


@triton.jit
def mark_by_a_variable(out, start, end, STEP: tl.constexpr):
    step = STEP
    for index in range(start, end, step):
        tl.store(out + index, 1)


def marked(kernel, *bounds, device="cpu"):
    out = torch.zeros(4, device=device)
    kernel[(1,)](out, *bounds)
    return out.tolist()


@pytest.mark.filterwarnings("error")
def test_a_step_may_be_a_negative_constant_or_any_positive_number(device):
    assert marked(mark_by_a_constant, 3, -1, -2, device=device) == [0, 1, 0, 1]
    assert marked(mark, 0, 4, 2, device=device) == [1, 0, 1, 0]


@pytest.mark.filterwarnings("ignore:a loop's step")
@pytest.mark.parametrize("kernel", [mark, mark_by_a_variable], ids=["argument", "variable"])
def test_a_negative_step_at_run_time_skips_the_loop(device, kernel):
    assert marked(kernel, 3, -1, -1, device=device) == [0] * 4


def test_the_skipped_loop_is_named():
    with pytest.warns(RuntimeWarning, match=r"skips the loop, at .*test_loops.py:\d+: for index in range"):
        marked(mark, 3, -1, -1)


@pytest.mark.parametrize("step", [0, -1])
def test_a_loop_that_never_reaches_its_end_is_a_fault(step):
    with pytest.raises(KernelFault, match=f"from 0 to 4 by {step} runs away"):
        marked(mark, 0, 4, step)


@triton.jit
def double_all_then_the_last(out, x, count, TAIL: tl.constexpr):
    index = 0
    last = -1
    for index in range(count - 1):
        tl.store(out + index, 2 * tl.load(x + index))
        last = index
    if TAIL == "by the index":
        last = index
    if TAIL == "by an unrolled index":
        for unrolled in tl.static_range(7):  # noqa: B007
            pass
        last = last * 0 + unrolled
    for index in range(last + 1, last + 2):
        tl.store(out + index, 2 * tl.load(x + index))


def doubled(tail, device="cpu"):
    def kernel(x):
        out = torch.zeros_like(x)
        double_all_then_the_last[(1,)](out, x, len(x), tail)
        return out

    return run(kernel, lambda x: 2 * x, {"x": {"shape": ["n"]}}, {"n": 8}, backward=False, device=device)


@pytest.mark.parametrize("tail", ["by a copy", "by an unrolled index"])
def test_an_index_may_be_copied_out_unrolled_or_used_for_another_loop(device, tail):
    assert doubled(tail, device).status == "pass"


def test_an_index_is_undefined_after_its_loop():
    result = doubled("by the index")
    assert result.status == "fail"
    assert "undefined" in causes(result)
    assert "undefined after the loop" in reasons(result)


@pytest.mark.gpu
def test_a_gpu_does_not_keep_the_index_either():
    @triton.jit
    def last_index(out, count):
        index = 0
        for index in range(count):
            tl.store(out + 1, index)
        tl.store(out, index)

    first, second, *_ = marked(last_index, 8, device="cuda")
    assert first != second == 7
