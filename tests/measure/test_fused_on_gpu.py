"""What the interpreter cannot show: that the kernels compile, and how they behave at size."""

import math

import pytest
import torch
import triton
import triton.language as tl
from support.naive_statistics import assert_measured
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from harness.measure import measure
from harness.measure.fused import launch
from harness.measure.fused.fast import fast_pass
from harness.measure.fused.general import general_pass
from harness.measure.fused.partials import reduce_partials
from harness.measure.measurement import Comparison, Threshold
from harness.measure.totals import summarize

FAST = {"DTYPES": (tl.bfloat16, tl.float64, tl.bfloat16), "THRESHOLDS": 1, "FLOORS": True, "ON_GPU": True}


@pytest.mark.parametrize(
    ("kernel", "constants"),
    [
        (fast_pass, {**FAST, "SLOTS": 4, "LANES": 32, "WIDTH": 4, "UNROLL": 1}),
        (general_pass, {"SLOTS": 4, "LANES": 32}),
        (reduce_partials, {"SLOTS": 4, "LANES": 512}),
    ],
    ids=["fast", "general", "reduce"],
)
def test_compiles_for_an_h100(kernel, constants):
    types = {"memory": "*fp64", "sheet_words": "i32", **dict.fromkeys(constants, "constexpr")}
    signature = {name: types.get(name, "*i64") for name in kernel.arg_names}
    source, target = ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32)
    compiled = triton.compile(source, target=target, options={"enable_fp_fusion": False, "num_warps": 1})
    assert ".target sm_90" in compiled.asm["ptx"]
    assert compiled.asm["cubin"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(1031, 2053), (2_100_001,), (300_007, 7), (3, 700_001), (1031, 2048), (7, 300_032)], ids=str
)
@pytest.mark.parametrize("fast_from", [0, 2**62], ids=["fast", "general"])
def test_many_programs(shape, fast_from):
    generator = torch.Generator("cuda").manual_seed(0)
    float64 = torch.randn(shape, dtype=torch.float64, device="cuda", generator=generator)
    thresholds = Threshold(1e-3, 1e-3), Threshold(0.0, 2.0**-8)
    comparison = Comparison(float64.bfloat16(), float64, (float64 * 1.003).bfloat16(), thresholds)
    comparison.got.view(-1)[123_456] = 100.0 if fast_from == 0 else math.nan
    (totals,) = launch.total([comparison], launch.Tuning(fast_from=fast_from))
    assert_measured(summarize(comparison, totals), comparison, peak_tolerance=1e-5, exact_worst=1)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8], ids=str)
def test_counts_are_exact_beyond_32_bits(dtype):
    elements = 2**32 + 3
    if torch.cuda.mem_get_info()[0] < 1.1 * elements * dtype.itemsize:
        pytest.skip("needs more free GPU memory")
    got = torch.full([elements], 2, dtype=dtype, device="cuda")
    got[-2], got[2**31 + 1] = 10, 1
    float64 = torch.ones((), dtype=torch.float64, device="cuda").expand(elements)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()

    errors = measure([Comparison(got, float64, got, (Threshold(0.5, 0), Threshold(2, 0)))])[0].float64
    assert torch.cuda.max_memory_allocated() - before < 64 * 2**20
    assert errors.mismatches == (elements - 1, 1)
    assert errors.squared_error == elements - 2 + 81
    assert errors.stats.worst[0].index == [elements - 2]
    assert errors.stats.error_map.cells == [[1.0] * 31 + [9.0]]


@pytest.mark.gpu
def test_a_batch_waits_for_the_gpu_once():
    values = torch.arange(300.0, device="cuda")
    batch = [Comparison(values, values + shift) for shift in range(3)]
    measure(batch)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            measurements = measure(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1
    assert [each.float64.stats.max_abs for each in measurements] == [0, 1, 2]


@pytest.mark.gpu
def test_sizes_strides_and_dtypes_share_one_compilation():
    values = torch.arange(4096.0, device="cuda")
    measure([Comparison(values, values)])
    compiled = len(launch._compiled)
    for got in (values[1:2], values[3:].half(), values.view(4, 8, -1).permute(2, 0, 1).long()):
        comparison = Comparison(got, got.double() + 1, got, (Threshold(0.5, 0.0, "max"),))
        assert_measured(measure([comparison] * 2)[1], comparison, exact_worst=1)
    assert len(launch._compiled) == compiled
