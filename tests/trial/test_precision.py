"""Right maths with too much rounding: the cause, and the line that is blamed."""

import csv
import io
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from support.cuda_sources import kernel_from, on_both_devices
from support.trials import causes, maths_of, reasons, row_of, run, verdict_of

from harness.report.table import write_csv

ROWS, COLS = 32, 256
SUM = {"inputs": {"x": {"shape": ["rows", "cols"], "init": "uniform"}}, "dtype": "bfloat16"}
VARIANCE = {"inputs": {"x": {"shape": ["rows", "cols"], "mean": 300}}, "dtype": "float32"}


def judged(kernel, reference, device, keys, **more):
    shape = {"rows": ROWS, "cols": COLS}
    return run(kernel, reference, shape=shape, device=device, backward=False, **keys, **more)


def assert_blames(result, file, mark):
    """`mark` is the comment that ends the guilty lines of `file`."""
    assert (verdict_of(result), maths_of(result)) == (("fail", "precision"), ("pass", "")), reasons(result)
    row = row_of(result)
    name, number = row.source.rsplit(":", 1)
    assert Path(name).name == Path(file).name
    assert Path(file).read_text().splitlines()[int(number) - 1].endswith(mark), row.source
    assert f"rounding at {row.source}" in row.reason


def total(x):
    return x.float().sum(-1).to(x.dtype)


def variance(x):
    return x.var(-1, correction=0)


@triton.jit
def _total(x, out, ROWS: tl.constexpr, COLS: tl.constexpr, SUM: tl.constexpr):
    rows = tl.arange(0, ROWS)
    running = tl.zeros((ROWS,), SUM)
    for column in range(COLS):
        term = tl.load(x + rows * COLS + column).to(tl.float32)
        running = (running + term).to(SUM)  # Triton's accumulator
    tl.store(out + rows, running)


@triton.jit
def _variance(x, out, ROWS: tl.constexpr, COLS: tl.constexpr, ONE_PASS: tl.constexpr):
    rows = tl.arange(0, ROWS)
    values = tl.load(x + rows[:, None] * COLS + tl.arange(0, COLS))
    mean = tl.sum(values, 1) / COLS  # Triton's moments
    if ONE_PASS:
        result = tl.sum(values * values, 1) / COLS - mean * mean  # Triton's moments
    else:
        centred = values - mean[:, None]
        result = tl.sum(centred * centred, 1) / COLS
    tl.store(out + rows, result)


def by_rows(jitted, choice):
    def kernel(x):
        out = x.new_empty(ROWS)
        jitted[(1,)](x, out, ROWS, COLS, choice)
        return out

    return kernel


def torch_total(dtype):
    def kernel(x):
        running = x.new_zeros(ROWS, dtype=dtype)
        for column in x.unbind(1):
            running += column  # torch's accumulator
        return running.to(x.dtype)

    return kernel


def torch_one_pass(x):
    x = x * 2
    result = x.square().mean(-1) - x.mean(-1).square()  # torch's moments
    return result / 4


def torch_two_pass(x):
    return (x - x.mean(-1, keepdim=True)).square().mean(-1)


@on_both_devices
@pytest.mark.parametrize(
    ("right", "wrong", "reference", "keys", "mark"),
    [
        (by_rows(_total, tl.float32), by_rows(_total, tl.bfloat16), total, SUM, "Triton's accumulator"),
        (by_rows(_variance, False), by_rows(_variance, True), variance, VARIANCE, "Triton's moments"),
        (torch_total(torch.float32), torch_total(torch.bfloat16), total, SUM, "torch's accumulator"),
        (torch_two_pass, torch_one_pass, variance, VARIANCE, "torch's moments"),
    ],
    ids=["triton-accumulator", "triton-variance", "torch-accumulator", "torch-variance"],
)
def test_the_line_that_loses_precision_is_named(right, wrong, reference, keys, mark, device):
    sound = judged(right, reference, device, keys)
    assert (sound.status, {row.source for row in sound.rows}) == ("pass", {""}), reasons(sound)
    assert_blames(judged(wrong, reference, device, keys), __file__, mark)


TOTAL_CU = """
#include <cuda_bf16.h>
__global__ void kernel(const __nv_bfloat16* x, __nv_bfloat16* out, int cols, int is_careless) {
    float running = 0;
    for (int column = 0; column < cols; ++column) {
        running += __bfloat162float(x[threadIdx.x * cols + column]);
        if (is_careless) running = __bfloat162float(__float2bfloat16(running));  // guilty
    }
    out[threadIdx.x] = __float2bfloat16(running);
}
"""
VARIANCE_CU = """
__global__ void kernel(const float* x, float* out, int cols, int is_careless) {
    const float* row = x + threadIdx.x * cols;
    float shift = is_careless ? 0.0f : row[0], sum = 0, squares = 0;
    for (int column = 0; column < cols; ++column) {
        float value = row[column] - shift;
        sum += value;  // guilty
        squares += value * value;  // guilty
    }
    out[threadIdx.x] = squares / cols - (sum / cols) * (sum / cols);
}
"""


@on_both_devices
@pytest.mark.parametrize(
    ("text", "reference", "keys"),
    [(TOTAL_CU, total, SUM), (VARIANCE_CU, variance, VARIANCE)],
    ids=["accumulator", "variance"],
)
def test_a_line_of_cuda_is_named(text, reference, keys, device, tmp_path):
    cuda = kernel_from(tmp_path, text)

    def result(is_careless):
        def kernel(x):
            out = x.new_empty(ROWS)
            cuda.launch(1, ROWS, [x, out, COLS, is_careless])
            return out

        return judged(kernel, reference, device, keys)

    assert (sound := result(0)).status == "pass", reasons(sound)
    assert_blames(result(1), tmp_path / "source.cu", "guilty")


def test_the_csv_has_the_source():
    result = judged(torch_one_pass, variance, "cpu", VARIANCE)
    write_csv(file := io.StringIO(), [result], 1)
    sources = {row["against"]: row["source"] for row in csv.DictReader(file.getvalue().splitlines())}
    assert sources["host"] == row_of(result).source
    assert ("test_precision.py:" in sources["host"], sources["unrounded"]) == (True, "")


def test_without_the_unrounded_run_no_cause_is_claimed():
    result = judged(torch_one_pass, variance, "cpu", VARIANCE, unrounded=False)
    assert (causes(result), row_of(result).source) == ({"bound"}, "")


def test_wrong_maths_is_named_before_lost_precision():
    assert causes(judged(lambda x: torch_one_pass(x) * 1.001, variance, "cpu", VARIANCE)) == {"maths"}


@triton.jit
def _double(x, out, BLOCK: tl.constexpr, COUNTS_ON_ORDER: tl.constexpr):
    """The second program writes the result, and the first may write over it."""
    at = tl.arange(0, BLOCK)
    values = tl.load(x + at)
    if tl.program_id(0) == 1:
        tl.store(out + at, values * 2)
    elif COUNTS_ON_ORDER:
        for _ in range(2000):  # so that on a GPU this program ends last
            values = tl.sin(values) + 1
        tl.store(out + at, values)


@pytest.mark.gpu
def test_a_result_that_is_wrong_on_the_gpu_alone_is_the_devices():
    def result(counts_on_order):
        def kernel(x):
            out = torch.empty_like(x)
            _double[(2,)](x, out, x.numel(), counts_on_order)
            return out

        return run(kernel, lambda x: x * 2, device="cuda", backward=False)

    assert result(False).status == "pass"
    racing = result(True)
    assert (verdict_of(racing), maths_of(racing)) == (("fail", "device"), ("pass", "")), reasons(racing)


def test_a_residue_where_the_truth_is_all_zeros_is_inconclusive_only_if_rounding_made_it():
    def causes_of(factor):
        result = run(lambda x: x * 3 * 7 - x * 21 * factor, torch.zeros_like, backward=False)
        return {(row.status, row.cause) for row in result.rows if row.against == "host"}

    assert causes_of(1) == {("skip", "inconclusive")}
    assert causes_of(1.001) == {("fail", "maths")}


def test_a_gradient_may_be_a_saved_input_that_was_written_over():
    def tripled(factor):
        class Triple(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.x = x
                return x * 3

            @staticmethod
            def backward(ctx, upstream):
                ctx.x.data.copy_(upstream * factor)
                return ctx.x

        return run(Triple.apply, lambda x: x * 3, mutates=["x"]).status

    assert (tripled(3), tripled(3.01)) == ("pass", "fail")
